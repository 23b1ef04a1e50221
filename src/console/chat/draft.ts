import type { Requests } from "../../client.ts";
import { randomId } from "../../util/random-id.ts";
import { type Chat, client, isInDoubt, startRun } from "../api/client.ts";
import { type TabState, tabState } from "../api/tab-state.ts";

/** The text in a thread's box. A thread that has not begun has no id. */
export const draftOf = (threadId = ""): TabState<string> => tabState(`draft.${threadId}`, "");

export interface DraftFile {
  /** It is the same whenever the same file is chosen. */
  id: string;
  size: number;
  upload: NonNullable<Requests["Chat"]["attachments"]>[number];
}

/** The files in a thread's box. */
export const filesOf = (threadId = ""): TabState<DraftFile[]> => tabState(`files.${threadId}`, [], { inMemory: true });

/** A message that was sent. Of its files, only the ids are kept. */
export type SentChat = Chat & { fileIds?: string[] };

/** The messages from a thread's box that the service has not confirmed, oldest first. */
export const unconfirmedOf = (threadId = ""): TabState<SentChat[]> => tabState(`unconfirmed.${threadId}`, []);

/** Puts `text` in a thread's box, ahead of what is there already. */
export function addToDraft(threadId: string | undefined, text: string): void {
  const draft = draftOf(threadId);
  draft.set([text, draft.get()].filter(Boolean).join("\n\n"));
}

export function moveDraft(from: string | undefined, to: string | undefined): void {
  addToDraft(to, draftOf(from).get());
  draftOf(from).set("");
  filesOf(to).set([...filesOf(from).get(), ...filesOf(to).get()]);
  filesOf(from).set([]);
}

export function isRepeatOf(chat: SentChat, expert: string | undefined, message: string, files: DraftFile[]): boolean {
  const hasSameFiles = (chat.fileIds ?? []).join() === files.map(({ id }) => id).join();
  return hasSameFiles && chat.expert === expert && chat.message.trim() === message.trim();
}

/**
 * Sends a message with the files in the box, takes them out of the box, and gives the id of its thread. Its key is stored before it goes out, so
 * that sending it again starts no second run, even after a reload.
 */
export async function sendMessage(
  { expert, message, shared }: Pick<Chat, "expert" | "message" | "shared">,
  threadId: string | undefined,
): Promise<string> {
  const [draft, unconfirmed] = [draftOf(threadId), unconfirmedOf(threadId)];
  const box = filesOf(threadId);
  const files = box.get();
  const earlier = unconfirmed.get().find((chat) => isRepeatOf(chat, expert, message, files));
  const key = randomId();
  const chat = earlier ?? {
    expert,
    message,
    shared,
    key,
    fileIds: files.map(({ id }) => id),
    threadId: threadId ?? `thread_${key}`,
    existingThread: !!threadId,
  };
  const others = (): SentChat[] => unconfirmed.get().filter((other) => other.key !== chat.key);
  unconfirmed.set([...others(), chat]);
  try {
    const { fileIds: _fileIds, ...request } = chat;
    await startRun({ ...request, ...(files.length > 0 && { attachments: files.map(({ upload }) => upload) }) });
  } catch (error) {
    if (!earlier && !isInDoubt(error)) unconfirmed.set(others());
    throw error;
  }
  takeOut(draft, message);
  box.set(box.get().filter((file) => !files.includes(file)));
  unconfirmed.set(others().filter((other) => isRepeatOf(other, expert, draft.get(), box.get())));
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
