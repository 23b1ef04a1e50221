import { loadProject, type Project } from "../../config/project.ts";
import type { ScheduleSettings, TriggerSettings } from "../../config/trigger-settings.ts";
import { BelayError, hasCode } from "../../core/errors.ts";
import type { Acknowledgement, SkipReason } from "../../core/triggers.ts";
import { withSlash } from "../../server/public-url.ts";
import { encodeJson } from "../../util/json-text.ts";
import { didYouMean } from "../../util/suggest.ts";
import { quoted } from "../../util/text.ts";
import { type ServiceFlags, senderAt } from "../client.ts";
import { runningAddress } from "../service-address.ts";
import { aside, out } from "../terminal.ts";
import { SAMPLERS, sampleOf, sharesRealGroup } from "./samples.ts";
import { nextSlots } from "./slots.ts";

type Flags = ServiceFlags & { json?: boolean; resolve?: boolean; summary?: string };

const SLOTS_SHOWN = 5;
const OTHER_SETTINGS = `The service may have other settings than this project; "belay reload" makes it read its files again.`;

/** Why a sample got no run. The other reasons do not apply to a new alert. */
const SKIPS: Partial<Record<SkipReason, string>> = {
  no_match: `it does not fit the trigger's match. ${OTHER_SETTINGS}`,
  resolved: "it counts as a recovery. Check that some value in match is not also in resolvedWhen.",
  rate: "the trigger has reached its maxRunsPerHour. A person can start the run in the thread.",
  overflow: "the message of the run that waits in its thread is full.",
  input_refused: "the expert's middleware refused the message.",
  expert_unavailable: `the expert is not loaded, or is not open to the trigger. "belay doctor" says which.`,
};

/** `belay trigger test`. */
export async function testTrigger(name: string, flags: Flags): Promise<void> {
  const project = await loadProject({ dir: flags.dir, env: process.env });
  const settings = findTrigger(project, name);
  if (settings.type === "schedule") return printSlots(name, settings, flags);

  const sampler = SAMPLERS[settings.type];
  const body = encodeJson(sampler.body(settings, sampleOf(flags)));
  const headers = sampler.sign(settings, body);
  const client = senderAt(flags.url ?? runningAddress(project));
  if (sharesRealGroup(settings)) {
    const warning = "match fixes every path of groupBy, so the sample shares its incident with real alerts";
    aside.line(["yellow", "Warning: "], `${warning}, and its recovery ends theirs too.`);
  }
  const reply = await client.triggers.send(name, body, { headers }).catch(explainRefusal);
  const consoleUrl = withSlash((flags.url === undefined && project.config.publicUrl) || client.url);
  const url = reply.threadId && `${consoleUrl}#/threads/${encodeURIComponent(reply.threadId)}`;
  if (flags.json) return out.json({ ...reply, url });

  out.line(flags.resolve ? describeRecovery(reply) : describeFiring(reply, settings.expert));
  if (url) out.line(url);
  const canResolve = settings.type !== "webhook" || settings.resolvedWhen;
  if (url && canResolve && !flags.resolve) aside.line(["dim", "To end it, run the same command with --resolve."]);
}

function findTrigger({ config: { triggers } }: Project, name: string): TriggerSettings {
  const settings = Object.hasOwn(triggers, name) ? triggers[name] : undefined;
  if (settings) return settings;
  const names = Object.keys(triggers);
  const others = names.length > 0 ? `; there are ${quoted(names)}` : `; add one under "triggers" in belay.yaml`;
  throw new BelayError("not_found", `this project has no trigger "${name}"${didYouMean(name, names) || others}`);
}

function printSlots(name: string, schedule: ScheduleSettings, { json, resolve }: Flags): void {
  if (resolve) throw new BelayError("invalid_request", `"${name}" is a schedule, which has no alert to resolve`);
  const slots = nextSlots(schedule, SLOTS_SHOWN);
  if (json) {
    out.json({ cron: schedule.cron, timezone: schedule.timezone, nextSlots: slots.map(({ at }) => at) });
    return;
  }
  out.line(`"${name}" is a schedule, so it has no sender, and nothing was sent. Its next slots are:`);
  for (const { local } of slots) out.line(`  ${local}`);
}

function explainRefusal(error: unknown): never {
  if (!hasCode(error, "unauthenticated", "not_found")) throw error;
  throw new BelayError(error.code, `the sample was refused: ${error.message}. ${OTHER_SETTINGS}`);
}

function describeFiring({ skipped, runId }: Acknowledgement, expert: string): string {
  if (!skipped) return `The sample alert was taken, and ${expert} looks into it in the run ${runId}.`;
  return `The sample alert was taken, but got no run (${skipped}): ${SKIPS[skipped] ?? OTHER_SETTINGS}`;
}

function describeRecovery({ skipped, threadId }: Acknowledgement): string {
  if (skipped === "resolved" && threadId) return "The recovery was taken, and the sample's incident has resolved.";
  return skipped
    ? "The recovery was taken, but no sample was firing."
    : `The recovery was taken for a new alert. ${OTHER_SETTINGS}`;
}
