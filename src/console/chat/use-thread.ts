import { useRef } from "react";
import useSWR, { mutate, type SWRResponse } from "swr";
import type { RunStatus } from "../../core/events.ts";
import type { StoredMessage } from "../../core/message.ts";
import type { ThreadDetail } from "../../host/threads.ts";
import { get, path } from "../api/client.ts";

type RunMessage = StoredMessage & { runId: string };

export interface ThreadRun {
  id: string;
  messages: StoredMessage[];
  /** Given while the run is open. */
  status?: RunStatus;
  /** What the user wrote, while that has not entered the thread. */
  waiting?: string;
}

export interface Thread extends ThreadDetail {
  runs: ThreadRun[];
}

/** A thread only grows, so the pages before `cursor`, which hold the first `settled` messages, are not read again. */
interface History {
  version?: string;
  messages: RunMessage[];
  settled: number;
  cursor: string;
}

const NO_HISTORY: History = { messages: [], settled: 0, cursor: "0" };

export function useThread(id: string): SWRResponse<Thread> {
  const history = useRef(NO_HISTORY);
  return useSWR(["thread", id], () => readThread(id, history));
}

/** Reads a thread ahead, so that its page has its box from the first moment. If that fails, the page says so. */
export async function preloadThread(id: string): Promise<void> {
  await mutate(["thread", id], readThread(id, { current: NO_HISTORY }), { throwOnError: false });
}

async function readThread(id: string, history: { current: History }): Promise<Thread> {
  const route = path`/threads/${id}`;
  // In this order, a run that is no longer open has all of its messages in the list.
  const thread = await get<ThreadDetail>(route);
  const version = JSON.stringify([thread.updatedAt, thread.openRuns]);
  if (version !== history.current.version) history.current = { ...(await readOn(route, history.current)), version };
  return { ...thread, runs: runsOf(thread, history.current.messages) };
}

async function readOn(route: string, { messages: known, settled, cursor }: History): Promise<History> {
  const page = await get<{ messages: RunMessage[]; nextCursor?: string }>(
    `${route}/messages?limit=200&cursor=${cursor}`,
  );
  const messages = [...known.slice(0, settled), ...page.messages];
  if (!page.nextCursor) return { messages, settled, cursor };
  return readOn(route, { messages, settled: messages.length, cursor: page.nextCursor });
}

function runsOf({ openRuns }: ThreadDetail, messages: RunMessage[]): ThreadRun[] {
  const runs = new Map<string, ThreadRun>();
  const runOf = (id: string): ThreadRun => {
    const run = runs.get(id) ?? { id, messages: [] };
    runs.set(id, run);
    return run;
  };
  for (const message of messages) runOf(message.runId).messages.push(message);
  for (const { id, status, messages: input } of openRuns) {
    const waiting = Array.isArray(input) ? input.findLast(({ role }) => role === "user")?.content : undefined;
    Object.assign(runOf(id), { status, waiting });
  }
  return [...runs.values()];
}
