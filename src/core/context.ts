import type { JsonObject } from "../util/json.ts";
import type { Infer, Schema } from "../util/schema.ts";
import type { ReportedGap } from "./gap.ts";
import type { Logger } from "./logger.ts";
import type { AnyState, StateUpdate } from "./state.ts";

/** Who is asking. It comes from authentication, never from a model or a request's body. */
export interface Identity {
  readonly tenant: string;
  readonly user: string;
  readonly roles: readonly string[];
}

/** The one caller of a service that has no authentication, and the default in library use. */
export const LOCAL_IDENTITY: Identity = { tenant: "local", user: "local", roles: ["admin", "operator"] };

/** Limits an expert or a server to some tenants, to some roles, or both. */
export interface Audience {
  tenants?: readonly string[];
  roles?: readonly string[];
}

/** Whether the caller is in the audience. Experts are not type-checked, so a single name is accepted for a list. */
export function admits({ tenants, roles }: Audience, { tenant, roles: held }: Identity): boolean {
  const has = (names: readonly string[], name: string): boolean => [names].flat().includes(name);
  return has(tenants ?? [tenant], tenant) && (roles == null || held.some((role) => has(roles, role)));
}

export interface Question<S extends Schema = Schema> {
  text: string;
  /** An answer that does not fit is refused, and the question stays open. */
  schema?: S;
  /** Only someone with this role may answer. */
  role?: string;
  /** What counts as the answer if nobody has given one in time. */
  expiry?: { afterMs: number; answer: unknown };
}

/** Work that goes on beside a run, and may outlast it. It is not logged, so a crash ends it. */
export interface Background {
  /** A failure or a time-out is logged, and fails no run. */
  (name: string, work: (signal: AbortSignal) => unknown, options?: { timeoutMs?: number }): void;
  /** How many of this run's tasks have not ended. */
  readonly count: number;
  waitForAll(): Promise<void>;
  cancelAll(): void;
}

/** What is known of a run before it is accepted. */
export interface CallerContext extends Identity {
  /** What the caller sent along with the message. It cannot set the tenant or the user. */
  readonly context: Readonly<JsonObject>;
  readonly expert: string;
  readonly threadId: string;
  readonly runId: string;
  /** A logger whose lines carry the thread and run ids. */
  readonly log: Logger;
}

/** The only carrier of request state. Nodes, tools, prompts and middleware all get one. */
export interface RunContext extends CallerContext {
  /** `main`, or a path below it inside a sub-agent or a nested graph. */
  readonly branch: string;
  readonly signal: AbortSignal;
  /** The state as it was when this step began. */
  readonly state: Readonly<AnyState>;
  /** Changes the state once this node or tool call has finished. */
  update(update: StateUpdate): void;
  /**
   * The value of a variable of the environment or of the project's `.env`. It throws if that is not set. From then on
   * the value is hidden in the log, and in what a run stores, such as a tool's result.
   */
  secret(name: string): string;
  /** Logs a `custom` event, and sends it to the run's listeners. */
  emit(name: string, data?: unknown): void;
  /** Notes something that the answer will lack. The reply lists it, and the model is told. */
  reportGap(gap: ReportedGap): void;
  /**
   * Returns the logged answer, or logs the question and pauses the run by throwing. On resume the node or tool starts
   * again from its top, so keep work that must not be repeated in `once`. A question whose text has
   * changed by then is asked anew. With no question, the key is the text.
   */
  interrupt<S extends Schema>(key: string, question?: Question<S> | string): Promise<Infer<S>>;
  /** Runs `work` and logs its JSON result; each later use of `key` in this task or call gives that result instead. */
  once<T>(key: string, work: () => T | Promise<T>): Promise<T>;
  readonly background: Background;
}

/** Unwinds a node or a tool that waits for a person. Code that catches errors must let it pass. */
export class Paused extends Error {
  override readonly name = "Paused";

  constructor() {
    super("the run is paused until a person answers");
  }
}

/** Unwinds work that is no longer wanted here: its run was cancelled, or goes on in another process. */
export class Stopped extends Error {
  override readonly name = "AbortError";

  constructor() {
    super("the run was stopped");
  }
}

/** Whether `error` is the engine's way of leaving a run, and not a failure. */
export function isUnwinding(error: unknown): error is Paused | Stopped {
  return error instanceof Paused || error instanceof Stopped;
}
