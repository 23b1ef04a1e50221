import type { CallJournal, CallResult } from "./calls.ts";
import type { Identity, RunContext } from "./context.ts";
import { BelayError } from "./errors.ts";
import type { LiveEvent, RunEvent } from "./events.ts";
import type { Gap } from "./gap.ts";
import type { LargeField } from "./log.ts";
import type { MemoryStore } from "./memory.ts";
import type { Image, Message } from "./message.ts";
import type { Middleware } from "./middleware.ts";
import type { RequestJournal } from "./requests.ts";
import type { Budgets, SpendJournal } from "./spend.ts";
import type { AnyState, Effects, StateUpdate } from "./state.ts";
import type { ToolSource } from "./tool.ts";
import type { Usage } from "./usage.ts";

/** A context carries its ports under this symbol, so that they survive `{ ...ctx }`. */
export const PORTS: unique symbol = Symbol("belay.ports");

/** Gives what one context has for a port, if anything. */
export type PortLookup = (port: Port<unknown>) => unknown;

const lookupOf = (ctx: object | undefined): PortLookup | undefined => ctx && Reflect.get(ctx, PORTS);

/** One thing that Belay's own nodes and tools need from a run, beyond its public context. */
export class Port<T> {
  find(ctx: object | undefined): T | undefined {
    return lookupOf(ctx)?.(this) as T | undefined;
  }

  /** A copy of the context that has `value` for this port. */
  addTo<Context extends object>(ctx: Context, value: T): Context {
    const lookup: PortLookup = (port) => (port === this ? value : port.find(ctx));
    return { ...ctx, [PORTS]: lookup };
  }

  of(ctx: RunContext): T {
    const found = this.find(ctx);
    if (found !== undefined) return found;
    throw new BelayError("invalid_graph", "this needs the context that a running graph gave to its node or tool");
  }
}

/** Reads the results of a thread's calls. */
export interface ResultReader {
  /** Whether any result was too long for a model to be shown whole. */
  hasCutResults(): boolean;
  /** Reads a result of this run, or one in the thread's messages, with these large fields complete. */
  read(callId: string, large: readonly LargeField[]): Promise<CallResult | undefined>;
}

/** Reads the files that came with a thread's messages, by their ids. */
export interface AttachmentReader {
  /** As much of a text as a model may be shown, and its whole length. */
  text(id: string): { start: string; chars: number } | undefined;
  wholeText(id: string): Promise<string | undefined>;
  /** Gives an image once `loadImages` has resolved, unless it is too old to be shown. */
  image(id: string): Image | undefined;
  loadImages(): Promise<void>;
}

/** What a call of a model needs from the log. */
export interface ModelJournal {
  /** Gives `messages` with a result for each open call, as the log will have it if no tools node runs that call. */
  withResults(messages: readonly Message[]): readonly Message[];
  /** Shows text to the run's listeners, or takes it back. */
  stream(event: Extract<LiveEvent, { type: "text.delta" | "text.reset" }>): void;
  /** Logs the usage with the run's next write. */
  logUsage(model: string, usage: Usage): void;
}

/** How a graph is entered from inside a run. */
export type GraphCall = { name: string; expert?: string } & (
  | /** As a node: it starts from the state around it. */ { shares: Readonly<AnyState> }
  | /** As a sub-agent: it starts from nothing but this. */ { input: StateUpdate; watch?(event: RunEvent): void }
);

/** A graph that can be run from inside another. */
export interface Subgraph {
  enter(entry: GraphCall, ctx: RunContext): Promise<Effects & { state: AnyState }>;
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
  /** Missing if there is no budget. */
  budgets?: Budgets;
  /** What `ctx.secret` reads, in place of `process.env`. */
  env?: Readonly<Record<string, string | undefined>>;
}

/** The position of a node or a tool among the nested graphs of its run. */
export interface GraphPosition {
  readonly experts: ExpertDirectory | undefined;
  /** How many sub-agents it is inside. */
  readonly subAgentDepth: number;
  /** Whether this graph, or one that has it as a node, has `node`. */
  hasNode(node: string): boolean;
  /** Gives up what this call's sub-agent has left open, and says which of its calls may have changed something. */
  abandonSubAgent(): Promise<{ writes: Set<string>; hasUnknownOutcome: boolean }>;
}

export const CALLS: Port<CallJournal> = new Port();
export const RESULTS: Port<ResultReader> = new Port();
export const ATTACHMENTS: Port<AttachmentReader> = new Port();
export const MODEL_CALLS: Port<ModelJournal> = new Port();
export const REQUESTS: Port<RequestJournal> = new Port();
export const GRAPHS: Port<GraphPosition> = new Port();
export const MEMORY: Port<MemoryStore> = new Port();
export const BUDGETS: Port<Budgets> = new Port();
/** It is a function so that a run with no price and no budget never loads the journal. */
export const SPEND: Port<() => Promise<SpendJournal>> = new Port();
/** Gives the caller's bearer token, for servers with `forward` authentication. It is a function so that no log shows it. */
export const CREDENTIAL: Port<() => string | undefined> = new Port();
/** Gives the servers that this task has found down, and the run's other gaps. */
export const GAPS: Port<() => Gap[]> = new Port();
/** The middleware for model and tool calls: this graph's own, and that of the graphs around it. */
export const MIDDLEWARE: Port<readonly Middleware[]> = new Port();
/** The tools that came with this one `invoke`. */
export const EXTRA_TOOLS: Port<ToolSource> = new Port();
