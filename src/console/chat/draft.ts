import { randomId } from "../../util/random-id.ts";
import { type Chat, client, isInDoubt, startRun } from "../api/client.ts";
import { type TabState, tabState } from "../api/tab-state.ts";

/** The text in a thread's box. A thread that has not begun has no id. */
export const draftOf = (threadId = ""): TabState<string> => tabState(`draft.${threadId}`, "");

/** The messages from a thread's box that the service has not confirmed, oldest first. */
export const unconfirmedOf = (threadId = ""): TabState<Chat[]> => tabState(`unconfirmed.${threadId}`, []);

/** Puts `text` in a thread's box, ahead of what is there already. */
export function addToDraft(threadId: string | undefined, text: string): void {
  const draft = draftOf(threadId);
  draft.set([text, draft.get()].filter(Boolean).join("\n\n"));
}

export function moveDraft(from: string | undefined, to: string | undefined): void {
  addToDraft(to, draftOf(from).get());
  draftOf(from).set("");
}

export function isRepeatOf(chat: Chat, expert: string | undefined, message: string): boolean {
  return chat.expert === expert && chat.message.trim() === message.trim();
}

/**
 * Sends a message, takes it out of the box, and gives the id of its thread. Its key is stored before it goes out, so
 * that sending it again starts no second run, even after a reload.
 */
export async function sendMessage(
  { expert, message, shared }: Pick<Chat, "expert" | "message" | "shared">,
  threadId: string | undefined,
): Promise<string> {
  const [draft, unconfirmed] = [draftOf(threadId), unconfirmedOf(threadId)];
  const earlier = unconfirmed.get().find((chat) => isRepeatOf(chat, expert, message));
  const key = randomId();
  const chat = earlier ?? {
    expert,
    message,
    shared,
    key,
    threadId: threadId ?? `thread_${key}`,
    existingThread: !!threadId,
  };
  const others = (): Chat[] => unconfirmed.get().filter((other) => other.key !== chat.key);
  unconfirmed.set([...others(), chat]);
  try {
    await startRun(chat);
  } catch (error) {
    if (!earlier && !isInDoubt(error)) unconfirmed.set(others());
    throw error;
  }
  takeOut(draft, message);
  unconfirmed.set(others().filter((other) => isRepeatOf(other, expert, draft.get())));
  return chat.threadId;
}

export async function sendNote(threadId: string, text: string): Promise<void> {
  await client.threads.addNote(threadId, { text });
  takeOut(draftOf(threadId), text);
}

/** Text that was typed during the request stays in the box. */
function takeOut(draft: TabState<string>, sent: string): void {
  if (draft.get().startsWith(sent)) draft.set(draft.get().slice(sent.length));
}
