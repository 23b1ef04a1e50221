import type { Fact, LogEntry, ThreadKey } from "../../src/core/log.ts";
import type { Store } from "../../src/core/store.ts";

/** A time on one fixed day, `seconds` after its start. */
export const at = (seconds: number) => new Date(Date.UTC(2026, 0, 1, 0, 0, seconds)).toISOString();
export const key = (threadId: string, tenant = "acme"): ThreadKey => ({ tenant, threadId });

export const accepted = (more = {}, content = "Hello") => ({
  type: "run.accepted",
  expert: "sentinel",
  user: "ann",
  roles: [],
  context: {},
  input: { messages: [{ role: "user", content }] },
  ...more,
});
export const started = { type: "run.started", reason: "start" };
export const finished = (status = "completed", durationMs = 10) => ({
  type: "run.finished",
  status,
  usage: { inputTokens: 7, outputTokens: 3 },
  durationMs,
});
export const note = (data: unknown = null) => ({ type: "custom", name: "note", data });
export const question = (id: string, more = {}) => ({
  type: "interrupt",
  key: id,
  interrupt: { id, text: "Go on?", schema: { type: "boolean" }, ...more },
});
export const answer = (interruptId: string) => ({ type: "answer", interruptId, answer: true, by: "ann" });
export const toolCall = (more = {}) => ({
  type: "tool.finished",
  callId: "call",
  name: "logs__search",
  server: "logs",
  arguments: {},
  outcome: "ok",
  attempts: 1,
  durationMs: 5,
  text: "",
  ...more,
});

/** `facts` as entries, numbered from `seq`. */
export function numbered(seq: number, facts: object[], runId = "run", time = at(0)): LogEntry[] {
  return facts.map((fact, index) => ({ runId, branch: "main", time, seq: seq + index, ...(fact as Fact) }));
}

/** Appends `facts` after whatever the thread has. */
export async function log(store: Store, thread: ThreadKey, runId: string, facts: object[], time = at(0)) {
  const entries = numbered((await store.read(thread)).length + 1, facts, runId, time);
  await store.append(thread, entries);
  return entries;
}
