import { z } from "zod";
import { BelayError, messageOf } from "../../core/errors.ts";
import type { JsonObject } from "../../util/json.ts";
import type { Backend } from "../backend.ts";
import { type Paging, page } from "../page.ts";
import { durationMs, isoTime } from "../time.ts";
import type { OpsResult, ToolNamer } from "../tool.ts";
import { commonest, readAlerts } from "./alerts.ts";
import { formatMatcher, matcher, parseMatcher } from "./matchers.ts";

export const MAX_SILENCE = "30d";

const silence = z.object({
  id: z.string(),
  status: z.object({ state: z.string() }),
  matchers: z.array(matcher),
  startsAt: z.string(),
  endsAt: z.string(),
  createdBy: z.string().optional(),
  comment: z.string().optional(),
});

function show({ id, status, matchers, ...rest }: z.infer<typeof silence>): JsonObject {
  return { id, state: status.state, matchers: matchers.map(formatMatcher), ...rest };
}

export async function listSilences(
  backend: Backend,
  filter: Paging & { state?: string },
  signal: AbortSignal,
): Promise<JsonObject> {
  const all = await backend.send({ path: "/api/v2/silences", reply: z.array(silence) }, signal);
  const items = all
    .filter(({ status: { state } }) => (filter.state ? state === filter.state : state !== "expired"))
    .sort((a, b) => Date.parse(b.startsAt) - Date.parse(a.startsAt));
  return page({ name: "silences", items, order: "newest first", show }, filter);
}

/** Alertmanager makes a new silence of every request, so this one is never repeated. */
export async function createSilence(
  backend: Backend,
  input: { matchers: string[]; duration: string; comment: string },
  signal: AbortSignal,
  toolName: ToolNamer,
): Promise<OpsResult> {
  const length = durationMs(input.duration);
  if (length < 1000 || length > durationMs(MAX_SILENCE))
    throw new BelayError("invalid_request", `duration must be from 1s to ${MAX_SILENCE}. Nothing was silenced.`);
  // The alerts are read first, so that nothing can fail or stall once the silence exists.
  const covered = await readAlerts(backend, input.matchers, signal).then(
    (alerts) => ({
      alertsSilenced: alerts.length,
      ...(alerts.length > 0 ? { commonest: commonest(alerts) } : { warning: "No alert matches it at present." }),
    }),
    (error: unknown) => ({ partial: `The alerts that it covers could not be read: ${messageOf(error)}` }),
  );
  const now = Date.now();
  const matchers = input.matchers.map(parseMatcher);
  const times = { startsAt: isoTime(now), endsAt: isoTime(now + length) };
  const body = { matchers, ...times, createdBy: "Belay", comment: input.comment };
  const reply = z.object({ silenceID: z.string() });
  const { silenceID: id } = await backend.send({ method: "POST", path: "/api/v2/silences", body, reply }, signal);
  const note = `This stops notifications, and fixes nothing. ${toolName("alerts.expire_silence")} ends it early.`;
  return { id, matchers: matchers.map(formatMatcher), ...times, ...covered, note };
}

export async function expireSilence(backend: Backend, id: string, signal: AbortSignal): Promise<JsonObject> {
  const path = `/api/v2/silence/${id}`;
  // Some versions answer 500 to the deletion of a silence that is unknown or over, which would leave the outcome in doubt.
  const before = await backend.send({ path, reply: silence }, signal).catch((error: unknown) => {
    throw new BelayError(
      "tool_not_run",
      `No silence with that id could be read, so none was ended. ${messageOf(error)}`,
    );
  });
  if (before.status.state === "expired") return { ...show(before), note: "It had already ended. Nothing was changed." };
  await backend.send({ method: "DELETE", path, reply: z.unknown() }, signal);
  return { ...show(before), state: "expired", endsAt: isoTime(Date.now()) };
}
