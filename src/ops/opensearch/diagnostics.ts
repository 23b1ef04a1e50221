import { BelayError, messageOf } from "../../core/errors.ts";
import { abridge } from "../../util/text.ts";
import type { OpsResult, ToolNamer } from "../tool.ts";
import { checkBlocks, checkDisks } from "./checks/blocks.ts";
import { checkManager, checkNodesAnswer, checkPendingTasks, checkTasks, MANAGER_MISSING } from "./checks/cluster.ts";
import {
  checkAliases,
  checkFieldLimits,
  checkIndexCreation,
  checkPipelines,
  checkRefresh,
  checkShardLimit,
} from "./checks/indices.ts";
import {
  BREAKER_TRIPPED,
  checkBreakers,
  checkFailedWrites,
  checkHeap,
  checkRejections,
  checkSaturation,
} from "./checks/load.ts";
import { checkAllocation, checkShards } from "./checks/shards.ts";
import { type Check, type Finding, SEVERITIES, surveys } from "./checks/survey.ts";
import type { ClusterApi } from "./cluster.ts";
import { NO_MANAGER } from "./failures.ts";
import { resolveIndices } from "./patterns.ts";

/** Causes come before their effects, and findings of equal severity are shown in this order. */
const CHECKS: Record<string, Check> = {
  "cluster manager": checkManager,
  "circuit breakers": checkBreakers,
  "unresponsive nodes": checkNodesAnswer,
  "disk watermarks": checkDisks,
  blocks: checkBlocks,
  "unassigned shards": checkShards,
  "allocation setting": checkAllocation,
  "shard limit": checkShardLimit,
  "index creation": checkIndexCreation,
  "field limits": checkFieldLimits,
  "missing pipelines": checkPipelines,
  "write aliases": checkAliases,
  "refresh setting": checkRefresh,
  heap: checkHeap,
  "rejected work": checkRejections,
  "failed writes": checkFailedWrites,
  saturation: checkSaturation,
  "long-running tasks": checkTasks,
  "pending tasks": checkPendingTasks,
};

const NEVER_CHECKED =
  "Slow or wrong queries, why single documents are refused, templates, snapshots, lifecycle policies, " +
  "permissions, plugins, nodes that left without losing a shard, and whether clients reach the cluster.";

/** Some reasons why a check cannot be made are a finding in themselves. */
const TELLING_ERRORS: { check: string; says: RegExp; finding: Finding }[] = [
  { check: "cluster manager", says: NO_MANAGER, finding: MANAGER_MISSING },
  {
    check: "circuit breakers",
    says: /circuit_breaking_exception/,
    finding: { severity: "critical", problem: "A circuit breaker refuses even small requests", ...BREAKER_TRIPPED },
  },
];

const COLOURS: Record<string, string> = {
  green: "Every shard is assigned, which is all that green means.",
  yellow: "Every primary shard is running, but some data has fewer copies than it should.",
  red: "Some primary shards are not running, so their data can be neither searched nor written.",
};

const MAX_FINDINGS = 20;
const MAX_NOTES = 5;

type Outcome = { check: string; findings: Finding[]; skipped: Set<string> };
type Found = Finding & { check: string };

const bySeverity = (a: Finding, b: Finding): number => SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity);

/** The findings to show. The checks take turns, so that one with hundreds of findings does not crowd out the others. */
function choose(all: Found[], max: number): Found[] {
  const taken = new Map<string, number>();
  const ranked = all.map((finding) => {
    const turn = taken.get(finding.check) ?? 0;
    taken.set(finding.check, turn + 1);
    return { finding, turn };
  });
  const chosen = new Set(ranked.toSorted((a, b) => a.turn - b.turn).slice(0, max));
  return ranked.filter((each) => chosen.has(each)).map(({ finding }) => finding);
}

function findingsOf(outcomes: Outcome[]): Found[] {
  const found = outcomes.flatMap(({ check, findings }) => findings.map((finding) => ({ check, ...finding })));
  const reasons = outcomes.flatMap(({ skipped }) => [...skipped]);
  const told = TELLING_ERRORS.flatMap(({ check, says, finding }) => {
    const evidence = reasons.find((reason) => says.test(reason));
    const isKnown = found.some((each) => each.check === check && each.severity === "critical");
    return evidence && !isKnown ? [{ check, ...finding, evidence }] : [];
  });
  return [...told, ...found].sort(bySeverity);
}

function verdict(findings: Finding[], isComplete: boolean): string {
  const [worst] = findings;
  if (worst) return `Problems found: ${findings.length}. The worst (${worst.severity}): ${worst.problem}.`;
  return isComplete
    ? "These checks found no problem. That does not rule out what is under neverChecked."
    : "Some checks could not be made, so it is not known whether the cluster is healthy.";
}

/** Groups the checks by why they could not be made, since one fault often stops many. */
function notCheckedOf(outcomes: Outcome[]): { checks: string[]; reason: string }[] {
  const reasons = new Set(outcomes.flatMap(({ skipped }) => [...skipped].slice(0, 1)));
  return [...reasons].map((reason) => ({
    checks: outcomes.filter(({ skipped }) => skipped.has(reason)).map(({ check }) => check),
    reason,
  }));
}

async function scopeOf(api: ClusterApi, pattern: string | undefined): Promise<(index: string) => boolean> {
  if (pattern === undefined) return () => true;
  const matched = await resolveIndices(api, pattern);
  if (matched.size > 0) return (index) => matched.has(index);
  throw new BelayError(
    "not_found",
    `No index matches "${pattern}". Leave index out to see what may keep it from being created.`,
  );
}

/** Makes every check that it can, and says which it could not. A `pattern` leaves out the findings on other indices. */
export async function diagnose(api: ClusterApi, toolName: ToolNamer, pattern?: string): Promise<OpsResult> {
  const surveyFor = surveys(api, await scopeOf(api, pattern));
  const outcomes = await Promise.all(
    Object.entries(CHECKS).map(async ([check, run]): Promise<Outcome> => {
      const skipped = new Set<string>();
      const skip = (reason: unknown): undefined => void skipped.add(messageOf(reason));
      return { check, findings: (await run(surveyFor(skip)).catch(skip)) ?? [], skipped };
    }),
  );
  const all = findingsOf(outcomes);
  const checked = outcomes.filter(({ skipped }) => skipped.size === 0).map(({ check }) => check);
  const unchecked = Object.keys(CHECKS).filter((check) => !checked.includes(check));
  const notChecked = notCheckedOf(outcomes);
  if (checked.length === 0 && all.length === 0) throw new BelayError("tool_not_run", `${notChecked[0]?.reason}`);

  const renamed = (text: string): string => text.replace(/\bos\.[a-z_]+/g, toolName);
  const findings = all.filter(({ severity }) => severity !== "note");
  const notes = choose(
    all.filter(({ severity }) => severity === "note"),
    MAX_NOTES,
  );
  const health = await surveyFor(() => undefined)
    .health()
    .catch(() => undefined);
  // A node with no cluster manager calls itself red, whatever its shards are doing.
  const colour = findings.some(({ check }) => check === "cluster manager") ? undefined : COLOURS[health?.status ?? ""];
  return {
    partial:
      unchecked.length > 0
        ? `Not checked, or only in part: ${unchecked.join(", ")}. ${notChecked[0]?.reason}`
        : undefined,
    cluster: health?.cluster,
    status: health?.status ?? "unknown",
    meaning: [verdict(findings, unchecked.length === 0), colour].join(" ").trim(),
    dataNodes: health?.dataNodes,
    unassignedShards: health?.unassignedShards,
    findings: choose(findings, MAX_FINDINGS).map(({ fix, remedy, evidence, ...finding }) => ({
      ...finding,
      evidence: evidence && abridge(evidence, 1000),
      fix: renamed(fix),
      remedy: remedy && { ...remedy, tool: toolName(remedy.tool) },
    })),
    ...(findings.length > MAX_FINDINGS && { findingsLeftOut: findings.length - MAX_FINDINGS }),
    ...(notes.length > 0 && {
      notes: notes.map(
        ({ problem, node, evidence, cause, fix }) =>
          `${problem}${node ? ` on ${node}` : ""}: ${evidence} ${cause} ${renamed(fix)}`,
      ),
    }),
    checked,
    notChecked,
    neverChecked: NEVER_CHECKED,
  };
}
