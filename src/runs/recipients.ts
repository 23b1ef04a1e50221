import type { FactOf, NewEntry } from "../core/log.ts";
import type { Recipient } from "../core/notices.ts";
import type { ThreadState } from "./thread-state.ts";

type Event = NewEntry & FactOf<"run.finished" | "answer">;

/** Gives the notifiers that hear of the questions for some roles, in any thread of the tenant. */
export type RoleRecipients = () => readonly Recipient[];

/** Names in the entry the notifiers that must hear of it, so that their notices are stored in the same transaction. */
export function withRecipients(entry: NewEntry, thread: ThreadState, byRole: RoleRecipients): NewEntry {
  if (entry.type !== "run.finished" && entry.type !== "answer") return entry;
  const asked = rolesAskedBy(entry, thread);
  const isAsked = ({ notifier, roles = [] }: Recipient): boolean =>
    roles.some((role) => asked.includes(role)) && !thread.recipients.some((known) => known.notifier === notifier);
  const all = asked.length > 0 ? [...thread.recipients, ...byRole().filter(isAsked)] : thread.recipients;
  const notify = all.filter((recipient) => hears(recipient, entry));
  return notify.length > 0 ? { ...entry, notify } : entry;
}

function hears({ tracksAnswers, roles }: Recipient, event: Event): boolean {
  return tracksAnswers || (event.type === "run.finished" && (!roles || event.status === "interrupted"));
}

/** The roles of the questions that the event is about: the one that it answers, those that it waits for, or all that it ends. */
function rolesAskedBy(event: Event, thread: ThreadState): string[] {
  if (event.type === "answer") return [thread.interrupts.get(event.interruptId) ?? []].flat();
  const run = thread.openRuns.find(({ id }) => id === event.runId);
  const questions = event.status === "interrupted" ? run?.unanswered : run?.questions;
  return [...(questions?.values() ?? [])].flatMap(({ interrupt }) => interrupt.role ?? []);
}
