import type { ErrorCode } from "../../core/errors.ts";
import type { Problem } from "../../server/problem.ts";
import { storedKey } from "./storage.ts";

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

/** Whether the same request may fare better later. */
export function isPassing(error: unknown): boolean {
  return !(error instanceof ApiError) || error.status === 0 || error.status === 429 || error.status >= 500;
}

/** How the latest request fared. It is the whole page's state, whichever part of it asked. */
type Link = "up" | "down" | "signed-out";

let link: Link = "up";
const watchers = new Set<() => void>();

export const currentLink = (): Link => link;

export function watchLink(watcher: () => void): () => void {
  watchers.add(watcher);
  return () => watchers.delete(watcher);
}

function setLink(next: Link): void {
  // Only signing in, which loads the page anew, ends that state.
  if (link === next || link === "signed-out") return;
  link = next;
  for (const watcher of watchers) watcher();
}

/** A path whose values are escaped. */
export function path(parts: TemplateStringsArray, ...values: string[]): string {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

interface Options {
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  /** In place of the stored one. */
  key?: string;
}

/** Sends a request to `/api/v1`, and gives its response if that is a success. */
export async function request(method: string, route: string, options: Options = {}): Promise<Response> {
  const { body, signal, key = storedKey() } = options;
  const headers = {
    ...(key && { authorization: `Bearer ${key}` }),
    ...(body !== undefined && { "content-type": "application/json" }),
    ...options.headers,
  };
  const response = await fetch(`api/v1${route}`, { method, headers, signal, body: JSON.stringify(body) }).catch(() => {
    if (signal?.reason?.name === "AbortError") throw signal.reason;
    setLink("down");
    throw new ApiError("unreachable", "Belay did not answer.");
  });
  if (response.ok) {
    setLink("up");
    return response;
  }
  const { status } = response;
  const problem: Partial<Problem> | null = await response.json().catch(() => null);
  // An error that is not in Belay's form comes from a proxy in front of it.
  setLink(status === 401 ? "signed-out" : !problem?.code && status >= 500 ? "down" : "up");
  throw new ApiError(problem?.code ?? "unreachable", problem?.detail ?? `A proxy answered with ${status}.`, status);
}

export async function get<T>(route: string): Promise<T> {
  return (await request("GET", route, { signal: AbortSignal.timeout(30_000) })).json();
}

export async function post<T>(route: string, body: object = {}): Promise<T> {
  return (await request("POST", route, { body })).json();
}

/** Starts or resumes a run, and returns once that is on disk. Its events are read with `followRun`. */
export async function launch(route: string, body: object, headers?: Options["headers"]): Promise<void> {
  const response = await request("POST", route, { body: { ...body, stream: true }, headers });
  await response.body?.cancel();
}
