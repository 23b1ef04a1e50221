import type { Identity, Question, RunContext } from "./context.ts";
import type { Gap, Interrupt, LiveEvent, RunEvent } from "./events.ts";
import type { CallFacts, Fact, FactOf, LargeField } from "./log.ts";
import type { MemoryStore } from "./memory.ts";
import type { Message, ToolCall } from "./message.ts";
import type { Middleware } from "./middleware.ts";
import type { Infer, Schema } from "./schema.ts";
import type { AnyState, Effects, StateUpdate } from "./state.ts";
import type { ToolSource } from "./tool.ts";

/** The key under which a context carries the engine's side of the run. Not exported from the package. */
export const RUNTIME: unique symbol = Symbol("belay.runtime");

/** What the log knows about a call whose intent it holds. */
export interface SentCall extends CallFacts {
  /** `sent` may have run. A call that is held on a `question`, or was `not_run`, may be entered again. */
  state: "sent" | "question" | "not_run";
  safe: boolean;
  resumable: boolean;
  attempts: number;
  /** Whether it has ever paused on a question of its own. */
  asked: boolean;
  branch: string;
  /** The `seq` and the time of its first intent. */
  seq: number;
  time: string;
}

/** Whether the call may have changed something. */
export function mayHaveWritten(call: SentCall | undefined): boolean {
  return call !== undefined && !call.safe && call.state !== "not_run";
}

/** Whether the call must never be entered again. */
export function isSpent({ state, safe, resumable }: SentCall): boolean {
  return state === "sent" && !safe && !resumable;
}

export type CallResult = FactOf<"tool.finished">;

/** What the log knows about a run's calls. */
export interface Calls {
  sent(callId: string): SentCall | undefined;
  result(callId: string): CallResult | undefined;
  /** Whether the thread has an earlier call of this tool, with these arguments, whose outcome is still `unknown`. */
  isInDoubt(call: Pick<ToolCall, "name" | "arguments">): boolean;
  /** Whether the log holds a call with this id, so that it is the same call when its node is entered again. */
  isLogged(callId: string, state: Readonly<AnyState>): boolean;
  /**
   * For a call that is not logged: the id under which this step sent the same write before it was paused or crashed.
   * Each such id is given out once.
   */
  earlierId(call: ToolCall, branch: string): string | undefined;
  /** `messages`, with the results that the log will give their open calls if no tools node does. */
  closedIn(messages: readonly Message[]): readonly Message[];
  /** A result of this run, or one that the model saw only the start of in an earlier run, with these fields whole. */
  wholeResult(callId: string, large: readonly LargeField[]): Promise<CallResult | undefined>;
  readonly hasCutResults: boolean;
}

/** How a graph is entered from inside a run. */
export type Entry = { name: string; expert?: string } & (
  | /** As a node: it starts from the state around it. */ { shares: Readonly<AnyState> }
  | /** As a sub-agent: it starts from nothing but this. */ { input: StateUpdate; watch?(event: RunEvent): void }
);

/** A graph, as far as one that contains it is concerned. */
export interface Subgraph {
  enter(entry: Entry, ctx: RunContext): Promise<Effects & { state: AnyState }>;
}

/** The experts that a run can hand over to. */
export interface ExpertDirectory {
  /** Throws `not_found` if there is no such expert that `caller` may use. */
  graphOf(name: string, caller: Identity): Promise<Subgraph>;
}

/** What a run gets from whatever hosts it. A graph that is invoked on its own has none of it. */
export interface Services {
  experts?: ExpertDirectory;
  memory?: MemoryStore;
  /** For graphs that set none of their own. */
  stepLimit?: number;
}

/** The part of a tool's context that is each attempt's own. */
export type Attempt = Pick<RunContext, "signal" | "update" | "emit" | "interrupt" | "once" | typeof RUNTIME>;

/** What Belay's own nodes and tools need from the engine, for one task or one call. */
export interface Runtime {
  /** The caller's bearer token, for servers with `forward` authentication. */
  readonly callerToken: string | undefined;
  readonly services: Services;
  readonly calls: Calls;
  /** For model and tool calls. */
  readonly middleware: readonly Middleware[];
  /** The tools that came with this one `invoke`. */
  readonly extraTools: ToolSource;
  /** What `ctx.update` has been given here. */
  readonly updates: StateUpdate[];
  /** The servers found down here. */
  readonly outages: readonly Gap[];
  /** `ctx.reportGap` for a server that is down. The reply lists it, but a later step finds out for itself. */
  reportOutage(gap: Gap): void;
  /** The outages, and the run's other gaps. */
  gaps(): Gap[];
  /** Whether a jump from here to `node` would stay among the graphs at work. */
  hasNode(node: string): boolean;

  /** Resolves once the facts are on disk. Throws `Stopped` if the run has ended or is no longer ours. */
  record(facts: Fact | readonly Fact[]): Promise<void>;
  /** Logs `fact` along with the next `record`. */
  note(fact: Fact): void;
  publish(event: LiveEvent): void;
  /** Throws `Stopped` if no new work may begin, because the run has ended or the process is about to. */
  throwIfStopping(): void;

  /** `ctx.interrupt`, for a question that is about a call. */
  ask<S extends Schema>(key: string, question: Question<S>, about?: Interrupt["toolCall"]): Promise<Infer<S>>;
  asked(key: string): Interrupt | undefined;
  /** Whether a question asked here, or anywhere below, has no answer yet. */
  isWaiting(): boolean;

  /** Gives `work` a context whose keys and updates belong to one call. Throws if another has taken that call. */
  inCall<T>(callId: string, work: (ctx: RunContext) => Promise<T>): Promise<T>;
  /**
   * Runs one attempt of this call. Only a question that it asks lets the call be entered again, its updates count only
   * if it returns, and once it has ended it has no say.
   */
  inAttempt<T>(signal: AbortSignal, work: (own: Attempt) => Promise<T>): Promise<T>;
  /** Gives up what this call's sub-agent has left open, and says which of its calls may have changed something. */
  closeSubAgent(): Promise<{ writes: Set<string>; isInDoubt: boolean }>;
}
