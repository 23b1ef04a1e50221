import { useRef } from "react";
import useSWR, { mutate, type SWRResponse } from "swr";
import type { RunStatus } from "../../core/events.ts";
import type { Attachment, StoredMessage, UserMessage } from "../../core/message.ts";
import type { ThreadDetail } from "../../core/thread.ts";
import { client } from "../api/client.ts";

/** A note has no `runId`. */
type RunMessage = StoredMessage & { runId?: string };
type Note = StoredMessage & UserMessage;

export interface ThreadRun {
  id: string;
  messages: StoredMessage[];
  /** Who sent its message. */
  user?: string;
  /** Set only while the run is open. */
  status?: RunStatus;
  /** The user's message, while it is queued and not yet part of the thread. */
  waiting?: string;
  /** The files that came with its message. */
  attachments?: Attachment[];
}

export interface Thread extends ThreadDetail {
  runs: ThreadRun[];
  /** The runs and the notes, in order. */
  items: (ThreadRun | Note)[];
}

/** A thread only grows, so the pages before `cursor`, which hold the first `complete` messages, are not read again. */
interface History {
  version?: string;
  messages: RunMessage[];
  complete: number;
  cursor: string;
}

const NO_HISTORY: History = { messages: [], complete: 0, cursor: "0" };

export function useThread(id: string): SWRResponse<Thread> {
  const history = useRef(NO_HISTORY);
  return useSWR(["thread", id], () => readThread(id, history));
}

/** Loads a thread before its page opens, so that no key press misses the message box. The page reports any failure. */
export async function preloadThread(id: string): Promise<void> {
  await mutate(["thread", id], readThread(id, { current: NO_HISTORY }), { throwOnError: false });
}

async function readThread(id: string, history: { current: History }): Promise<Thread> {
  // In this order, a run that is no longer open has all of its messages in the list.
  const thread = await client.threads.get(id);
  const version = JSON.stringify([thread.updatedAt, thread.openRuns]);
  if (version !== history.current.version)
    history.current = { ...(await readNewMessages(id, history.current)), version };
  return { ...thread, ...contentsOf(thread, history.current.messages) };
}

async function readNewMessages(id: string, { messages: known, complete, cursor }: History): Promise<History> {
  const page = await client.threads.messages(id, { limit: 200, cursor });
  const messages = [...known.slice(0, complete), ...page.messages];
  if (!page.nextCursor) return { messages, complete, cursor };
  return readNewMessages(id, { messages, complete: messages.length, cursor: page.nextCursor });
}

function contentsOf({ openRuns }: ThreadDetail, messages: RunMessage[]): Pick<Thread, "runs" | "items"> {
  const runs = new Map<string, ThreadRun>();
  const items: Thread["items"] = [];
  const runOf = (id: string): ThreadRun => {
    const run = runs.get(id) ?? { id, messages: [] };
    if (!runs.has(id)) items.push(run);
    runs.set(id, run);
    return run;
  };
  for (const message of messages) {
    const run = message.runId === undefined ? undefined : runOf(message.runId);
    run?.messages.push(message);
    if (message.role !== "user") continue;
    if (run) run.user ??= message.author;
    else items.push(message);
    if (run && message.attachments) run.attachments = [...(run.attachments ?? []), ...message.attachments];
  }
  for (const { id, user, status, messages: input } of openRuns) {
    const asked = Array.isArray(input) ? input.findLast(({ role }) => role === "user") : undefined;
    const run = runOf(id);
    Object.assign(run, { user, status, waiting: asked?.content, attachments: run.attachments ?? asked?.attachments });
  }
  return { runs: [...runs.values()], items };
}
