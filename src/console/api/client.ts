import { ApiError, type Client, createClient, type Fetch, type Requests } from "../../client.ts";
import { pageKey } from "./session.ts";
import { subscribeTo } from "./subscribe.ts";

export { hasCode, messageOf } from "../../core/errors.ts";

/** A request that has no reply after this long is taken to be lost. */
const TIMEOUT_MS = 20_000;

/** Whether a request may have taken effect although it failed with this error. */
export function isInDoubt(error: unknown): boolean {
  return error instanceof ApiError && error.inDoubt;
}

/** Whether the same request may succeed later. */
export function isTransient(error: unknown): boolean {
  return !(error instanceof ApiError) || error.retryable;
}

/** The whole page's connection to the service, as the latest request found it. */
type Connection = "up" | "down" | "signed-out";

let connection: Connection = "up";
const changes = new EventTarget();

export const currentConnection = (): Connection => connection;
export const watchConnection = subscribeTo(changes, "change");

function setConnection(next: Connection): void {
  // The page stays signed out until a sign-in reloads it.
  if (connection === "signed-out") return;
  connection = next;
  changes.dispatchEvent(new Event("change"));
}

const watchedFetch: Fetch = async (url, request) => {
  const response = await fetch(url, request);
  if (response.ok) setConnection("up");
  return response;
};

function onError({ code, status, inDoubt }: ApiError): void {
  const isUnreachable = code === "unreachable";
  setConnection(status === 401 ? "signed-out" : isUnreachable && inDoubt ? "down" : "up");
  if (!isUnreachable) return;
  // An error that is not in Belay's form comes from a proxy in front of it.
  if (status >= 300) throw new ApiError(code, `A proxy answered with ${status}.`, { status });
  throw new ApiError(code, "Belay did not answer.");
}

/** It repeats no request by itself: the page polls what it shows, and a person decides whether to try an action again. */
export function clientWith(apiKey: string | undefined): Client {
  const limits = { timeoutMs: TIMEOUT_MS, retries: 0, reconnectMs: Number.POSITIVE_INFINITY };
  return createClient({ url: ".", apiKey, fetch: watchedFetch, onError, ...limits });
}

export const client: Client = clientWith(pageKey);

type ChatRequest = Requests["Chat"];

export interface Chat extends ChatRequest {
  expert: string;
  threadId: string;
  existingThread: boolean;
  shared?: true;
  /** However often a chat is sent with the same key, it starts one run. */
  key: string;
}

/** Starts a run, and returns once that is on disk. */
export async function startRun({ expert, key, ...chat }: Chat): Promise<void> {
  await client.start(expert, chat, { idempotencyKey: key });
}
