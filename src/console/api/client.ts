import type { ErrorCode } from "../../core/errors.ts";
import type { Problem } from "../../server/problem.ts";
import { decodeJson, encodeJson } from "../../util/json-text.ts";
import { pageKey } from "./session.ts";
import { subscribeTo } from "./subscribe.ts";

/** A request that has no reply after this long is taken to be lost. */
const TIMEOUT_MS = 20_000;

/** The service's refusal of a request, or `unreachable` if it gave no answer. */
export class ApiError extends Error {
  constructor(
    readonly code: ErrorCode | "unreachable",
    message: string,
    readonly status = 0,
  ) {
    super(message);
  }
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export function hasCode(error: unknown, code: ApiError["code"]): error is ApiError {
  return error instanceof ApiError && error.code === code;
}

/** Whether a request may have taken effect although it failed with this error. */
export function isInDoubt(error: unknown): boolean {
  return error instanceof ApiError && (error.status === 0 || error.status >= 500);
}

/** Whether the same request may succeed later. */
export function isTransient(error: unknown): boolean {
  return !(error instanceof ApiError) || isInDoubt(error) || error.status === 429;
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

/** A template tag that escapes the values in a path. */
export function path(parts: TemplateStringsArray, ...values: string[]): string {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

interface Options {
  body?: unknown;
  headers?: Record<string, string>;
  /** Replaces the usual time limit. */
  signal?: AbortSignal;
  /** Replaces the page's API key. */
  key?: string;
}

/** Sends a request to `/api/v1`, and gives its response if that is a success. */
export async function request(method: string, route: string, options: Options = {}): Promise<Response> {
  const { body, signal = AbortSignal.timeout(TIMEOUT_MS), key = pageKey } = options;
  const headers = {
    ...(key && { authorization: `Bearer ${key}` }),
    ...(body !== undefined && { "content-type": "application/json" }),
    ...options.headers,
  };
  const response = await fetch(`api/v1${route}`, { method, headers, signal, body: encodeJson(body) }).catch(() => {
    throw signal.reason?.name === "AbortError" ? signal.reason : unanswered();
  });
  if (response.ok) {
    setConnection("up");
    return response;
  }
  const { status } = response;
  const problem: Partial<Problem> | null = await response.json().catch(() => null);
  // An error that is not in Belay's form comes from a proxy in front of it.
  setConnection(status === 401 ? "signed-out" : !problem?.code && status >= 500 ? "down" : "up");
  throw new ApiError(problem?.code ?? "unreachable", problem?.detail ?? `A proxy answered with ${status}.`, status);
}

function unanswered(): ApiError {
  setConnection("down");
  return new ApiError("unreachable", "Belay did not answer.");
}

async function bodyOf<T>(response: Response): Promise<T> {
  try {
    // The service's own types say what each route gives.
    return decodeJson(await response.text()) as T;
  } catch {
    throw unanswered();
  }
}

export async function get<T>(route: string): Promise<T> {
  return bodyOf(await request("GET", route));
}

export async function post<T>(route: string, body: object = {}, signal?: AbortSignal): Promise<T> {
  return bodyOf(await request("POST", route, { body, signal }));
}

export interface Chat {
  expert: string;
  message: string;
  threadId: string;
  existingThread: boolean;
  shared?: true;
  /** However often a chat is sent with the same key, it starts one run. */
  key: string;
}

/** Starts a run, and returns once that is on disk. Its events are read with `followRun`. */
export async function startRun({ expert, key, ...chat }: Chat): Promise<void> {
  const options = { body: { ...chat, background: true }, headers: { "idempotency-key": key } };
  const response = await request("POST", path`/experts/${expert}/chat`, options);
  // The status has confirmed it, so a body that is cut off is no failure.
  await response.body?.cancel().catch(() => {});
}
