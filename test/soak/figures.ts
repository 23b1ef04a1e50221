import { isWrite, type Tally } from "./tally.ts";

const count = <T>(items: T[], test: (item: T) => unknown): number => items.filter(test).length;

/** How much a soak has put to the test. A pass means little if these are low. */
export function figuresOf({
  kills,
  faults,
  effects,
  votes,
  deliveries,
  threads,
  writes,
  ...tally
}: Tally): [string, number][] {
  const jobs = Object.values(tally.jobs).filter(({ acks }) => acks.length > 0);
  const replies = threads.flatMap((thread) => thread.replies);
  const calls = replies.flatMap(({ toolCalls }) => toolCalls);
  const ran = new Set(effects.filter(({ tool }) => isWrite(tool)).map(({ key }) => key));
  const unknown = writes.filter(({ outcome }) => outcome === "unknown");
  const taken = deliveries.filter(({ isTaken }) => isTaken);
  const notices = new Set(taken.map(({ id }) => id)).size;
  return [
    ["Kills", kills.length],
    ["  before the process listened", count(kills, ({ moment }) => moment === "start-up")],
    ["  just after, while it recovered", count(kills, ({ moment }) => moment === "recovery")],
    ["  with work in flight", count(kills, ({ inFlight }) => inFlight.length > 0)],
    ["  with a write in flight", count(kills, ({ inFlight }) => inFlight.includes("write"))],
    ["  with a notice in flight", count(kills, ({ inFlight }) => inFlight.includes("notice"))],
    ["Faults of the MCP server", faults.length],
    ["Messages acknowledged", count(jobs, ({ kind }) => kind === "chat")],
    ["Alerts acknowledged", count(jobs, ({ kind }) => kind === "alert")],
    ["Runs", replies.length],
    ["  cancelled", count(replies, ({ status }) => status === "cancelled")],
    ["  failed with crash_loop", count(replies, ({ error }) => error?.code === "crash_loop")],
    ["Calls", calls.length],
    ["  unavailable", count(calls, ({ outcome }) => outcome === "unavailable")],
    ["Approvals given", count(votes, ({ approved }) => approved)],
    ["Denials given", count(votes, ({ approved }) => !approved)],
    ["Writes that the server ran", ran.size],
    ["Writes that ended unknown", unknown.length],
    ["  of the tool that never replies", count(unknown, ({ name }) => name === "ops__lossy_write")],
    ["  that had not run", count(unknown, (write) => !ran.has(String(write.arguments.key)))],
    ["Notices taken", notices],
    ["  further copies of them", taken.length - notices],
  ];
}
