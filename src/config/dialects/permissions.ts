import { isObject } from "../../util/json.ts";
import { didYouMean, isSlipOf } from "../../util/suggest.ts";
import { formatPath, type Locator, type Path, type Problem, problemAt } from "../problem.ts";
import type { WrittenEntry } from "./layouts.ts";
import { remainders, type ToolRule } from "./tool-rules.ts";
import { expectedAt, RULE_KEYS, type WrittenRule, writtenRules } from "./written-rules.ts";

/** What the settings beside a file's servers say about one server's tools. */
export interface Permissions {
  rules: ToolRule[];
  /** The rules that concern it and cannot be read. */
  faults: Problem[];
}

/** What stands among the rules and is about no server: opencode's own tools, and Gemini CLI's and Claude Code's settings. */
const CLIENTS_OWN = [
  "bash shell read write edit patch apply_patch multiedit glob grep list task subagent skill question lsp batch",
  "webfetch websearch codesearch todo* todoread todowrite external_directory doom_loop plan_enter plan_exit",
  "exclude core allowed sandbox autoAccept useRipgrep discoveryCommand callCommand",
  "allow ask deny defaultMode additionalDirectories disableBypassPermissionsMode",
].flatMap((line) => line.split(" "));

/**
 * Reads the settings with which other clients switch tools off, or make them ask, for each of a file's `entries`.
 * What seems to restrict and is not applied is added to `problems`.
 */
export function readPermissions(
  root: unknown,
  entries: WrittenEntry[],
  locate: Locator,
  problems: Problem[],
): (server: string) => Permissions {
  // In a bare map of servers, `tools` is a server's name.
  const settings = Object.fromEntries(
    Object.entries(isObject(root) ? root : {}).filter(([key]) => !entries.some(({ path }) => path[0] === key)),
  );
  const written = writtenRules(settings);
  const names = entries.map(({ name }) => name);
  for (const rule of written) {
    const isApplied = names.some((name) => patternsFor(rule, name).length > 0);
    if (isApplied || rule.effect === "allow" || CLIENTS_OWN.includes(rule.pattern)) continue;
    const message = `${formatPath(rule.path)} matches no server of this file, and does not apply to other files`;
    problems.push(problemAt(locate(rule.path), message, "warning"));
  }
  const unread = Object.keys(settings).filter((key) => !RULE_KEYS.includes(key.trim()));
  const slips = unread
    .filter((key) => RULE_KEYS.some((known) => isSlipOf(key, known)))
    .map((key) => problemAt(locate([key]), `is off: ${key} is not a known key${didYouMean(key, RULE_KEYS)}`));
  for (const key of unread) problems.push(...unapplied(settings[key], [key], names, locate));

  return (server) => {
    const own = written.filter((rule) => patternsFor(rule, server).length > 0);
    const unreadable = ({ path }: WrittenRule): Problem =>
      problemAt(locate(path), `is off: ${formatPath(path)} must be ${expectedAt(path)}`);
    return {
      rules: own.flatMap(({ effect, ...rule }) =>
        effect ? patternsFor(rule, server).map((pattern) => ({ pattern, effect })) : [],
      ),
      faults: [...slips, ...own.filter(({ effect }) => !effect).map(unreadable)],
    };
  };
}

/** A rule's patterns for one server. They match `server__tool`, which is spelt in the same characters as there. */
function patternsFor({ pattern, prefixOf }: Omit<WrittenRule, "effect">, server: string): string[] {
  if (!prefixOf) return [pattern];
  const rests = remainders(pattern.replace(/[^\w*?-]/g, "_"), prefixOf(safeName(server))).filter(Boolean);
  return rests.some((rest) => /^\*+$/.test(rest)) ? ["*"] : rests.map((rest) => `${safeName(server)}__${rest}`);
}

/** Warns of any other setting that names a server beside a word that restricts, such as one agent's permissions. */
function unapplied(value: unknown, path: Path, servers: string[], locate: Locator): Problem[] {
  const text = JSON.stringify(value) ?? "";
  const restricts = /deny|denied|"ask"|confirm|disable|exclude|block|false/i.test(`${formatPath(path)} ${text}`);
  const isReadElsewhere = /^(mcp|inputs)$|Servers$/.test(String(path[0]).trim());
  if (typeof value !== "object" || !restricts || isReadElsewhere) return [];
  const words = new Set(text.match(/[\w-]+/g));
  const isNamed = (server: string): boolean => [...words].some((word) => `_${word}_`.includes(`_${safeName(server)}_`));
  return servers.filter(isNamed).map((server) => {
    const remedy = 'to restrict its tools, use "tools" and "approval" in its entry';
    const message = `${formatPath(path)} seems to restrict server "${server}", and Belay does not apply it; ${remedy}`;
    return problemAt(locate(path), message, "warning");
  });
}

function safeName(name: string): string {
  return name.replace(/[^\w-]/gu, "_");
}
