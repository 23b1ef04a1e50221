import { z } from "zod";
import { Backend } from "../backend.ts";
import type { Env } from "../http-api.ts";
import { paging } from "../page.ts";
import { duration } from "../time.ts";
import { type OpsTool, opsTool } from "../tool.ts";
import { ALERT_STATES, listAlerts, readAlerts } from "./alerts.ts";
import { matcherTexts } from "./matchers.ts";
import { createSilence, expireSilence, listSilences, MAX_SILENCE } from "./silences.ts";
import { readStatus } from "./status.ts";

const MATCHERS = 'An alert must match all of these, such as ["alertname=\\"DiskFull\\"", "instance=~\\"db-.*\\""].';

/** The tools of the `alertmanager` server. Throws `invalid_config` if the `ALERTMANAGER_*` variables are wrong. */
export function alertmanagerTools(env: Env): OpsTool[] {
  const backend = new Backend("Alertmanager", "http://alertmanager.internal:9093", env);
  return [
    opsTool({
      name: "alerts.list",
      description:
        "Lists the alerts that are firing in Alertmanager, also silenced and inhibited ones, with each one's labels, " +
        "start and PromQL expression.",
      input: {
        matchers: matcherTexts.optional().describe(MATCHERS),
        state: z.enum(ALERT_STATES).optional(),
        ...paging(20),
      },
      run: async (input, signal, toolName) =>
        listAlerts(await readAlerts(backend, input.matchers, signal), input, toolName),
    }),
    opsTool({
      name: "alerts.silences",
      description: "Lists the silences in Alertmanager: what each matches, who made it and why, and when it ends.",
      input: {
        state: z.enum(["active", "pending", "expired"]).optional().describe("By default, all that have not expired."),
        ...paging(20),
      },
      run: (input, signal) => listSilences(backend, input, signal),
    }),
    opsTool({
      name: "alerts.status",
      description:
        "Checks Alertmanager itself, for when nobody was paged: failed notifications and a failed config reload.",
      input: {},
      run: (_input, signal) => readStatus(backend, signal),
    }),
    opsTool({
      name: "alerts.silence",
      description: "Silences the alerts that match, for a time. It stops their notifications, and fixes nothing.",
      input: {
        matchers: matcherTexts.min(1).describe(MATCHERS),
        duration: duration.describe(`How long, such as "2h". At most ${MAX_SILENCE}.`),
        comment: z.string().max(2000).regex(/\S/, "must say why").describe("Why, for whoever finds the silence."),
      },
      effects: { destructiveHint: true, idempotentHint: false },
      run: (input, signal, toolName) => createSilence(backend, input, signal, toolName),
    }),
    opsTool({
      name: "alerts.expire_silence",
      description: "Ends a silence now, so that its alerts notify people again.",
      input: { id: z.string().regex(/^[\w-]{1,64}$/, "must be a silence's id") },
      effects: { destructiveHint: true, idempotentHint: true },
      run: ({ id }, signal) => expireSilence(backend, id, signal),
    }),
  ];
}
