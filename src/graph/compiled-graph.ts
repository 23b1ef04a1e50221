import { type Identity, LOCAL_IDENTITY, type RunContext } from "../core/context.ts";
import { type Command, Instruction } from "../core/control.ts";
import { BelayError } from "../core/errors.ts";
import type { Interrupt, Reply, RunEvent } from "../core/events.ts";
import { isObject, type JsonObject } from "../core/json.ts";
import type { ThreadKey, ThreadLog } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import type { Entry, Subgraph } from "../core/runtime.ts";
import type { AnyState } from "../core/state.ts";
import { refuseUnknownKeys } from "../core/suggest.ts";
import type { ToolSource } from "../core/tool.ts";
import type { Answers } from "../runs/answers.ts";
import { Dispatcher } from "../runs/dispatcher.ts";
import type { Attachment } from "../runs/execution.ts";
import { MemoryLog } from "../runs/memory-log.ts";
import type { Subscription } from "../runs/subscription.ts";
import type { ThreadState } from "../runs/thread-state.ts";
import type { Channels, StateOf, UpdateOf } from "./channels.ts";
import type { GraphProgram } from "./graph-program.ts";
import { toMermaid } from "./mermaid.ts";

export interface InvokeOptions {
  /** Goes on with this thread, or begins it. Without one, the run gets a new thread. */
  threadId?: string;
  tenant?: string;
  user?: string;
  roles?: readonly string[];
  context?: JsonObject;
  /** Cancels the run. */
  signal?: AbortSignal;
  /** Offered beside the graph's own. They are not stored, so give them again with a resume. */
  tools?: ToolSource;
  /** Makes `stream` yield a `state.snapshot` after each step. */
  snapshots?: boolean;
}

/** An update starts a run, `Command({ resume })` answers a pause, and `null` finishes a run that a crash left open. */
export type GraphInput<C extends Channels> = UpdateOf<C> | Command | null;

export type GraphResult<C extends Channels> = Reply & { state: StateOf<C> };

const INVOKE_OPTIONS = "threadId tenant user roles context signal tools snapshots".split(" ");
const STORE_PATIENCE_MS = 30_000;
const DRAIN_MS = 10_000;

/** Graphs that share a store share its threads, and so must take turns through one dispatcher. */
const dispatchers = new WeakMap<ThreadLog, Dispatcher>();

/** A graph that runs, with or without a service around it. */
export class CompiledGraph<C extends Channels = Channels> implements Subgraph {
  readonly #log: ThreadLog;
  readonly #name: string;
  readonly #logger: Logger | undefined;

  constructor(
    /** @internal */
    readonly program: GraphProgram,
    options: { store?: ThreadLog; logger?: Logger; name?: string },
  ) {
    this.#log = options.store ?? new MemoryLog();
    this.#name = options.name ?? "graph";
    this.#logger = options.logger;
  }

  /** Runs until the graph ends, pauses or is cancelled, as `status` then says. A failure is thrown. */
  invoke(input: GraphInput<C>, options?: InvokeOptions): Promise<GraphResult<C>>;
  async invoke(input: GraphInput<C>, options: InvokeOptions = {}): Promise<Reply & { state: AnyState }> {
    let stop: { state: AnyState; failure?: BelayError } | undefined;
    const { subscription, release } = await this.#begin(input, options, (history, failure) => {
      stop = { state: this.program.plan.schema.of(history), failure };
    });
    const reply = await subscription.reply().finally(release);
    if (!reply.error) return { ...reply, state: stop?.state ?? (await this.getState({ ...options, ...reply })) };
    const { code, message } = reply.error;
    const details = { threadId: reply.threadId, runId: reply.runId };
    throw new BelayError(code, message, { cause: stop?.failure?.cause, details });
  }

  /** The run's events. The last is `run.finished`, which also reports a failure. Leaving early does not cancel. */
  async *stream(input: GraphInput<C>, options: InvokeOptions = {}): AsyncGenerator<RunEvent> {
    const { subscription, release } = await this.#begin(input, options);
    try {
      for await (const events of subscription) yield* events;
    } finally {
      release();
    }
  }

  getState(thread: { threadId: string; tenant?: string }): Promise<StateOf<C>>;
  getState(options: InvokeOptions): Promise<AnyState> {
    return this.#dispatcher.scheduler.threads.use(keyOf(options), ({ state }) =>
      this.program.plan.schema.of(state.history),
    );
  }

  toMermaid(): string {
    return toMermaid(this.program.plan.definition);
  }

  /** Lets runs and background tasks on this graph's store finish, for up to `drainMs`. The store stays open. */
  async close({ drainMs = DRAIN_MS }: { drainMs?: number } = {}): Promise<void> {
    const dispatcher = dispatchers.get(this.#log);
    dispatchers.delete(this.#log);
    await dispatcher?.scheduler.close(drainMs);
  }

  /** @internal How another graph runs this one, as a node or a sub-agent. */
  enter(entry: Entry, ctx: RunContext): ReturnType<Subgraph["enter"]> {
    return this.program.enter(entry, ctx);
  }

  get #dispatcher(): Dispatcher {
    const dispatcher =
      dispatchers.get(this.#log) ??
      new Dispatcher({ log: this.#log, logger: this.#logger, shared: true, patienceMs: STORE_PATIENCE_MS });
    dispatchers.set(this.#log, dispatcher);
    return dispatcher;
  }

  async #begin(
    input: GraphInput<C>,
    options: InvokeOptions,
    onStop?: Attachment["onStop"],
  ): Promise<{ subscription: Subscription; release(): void }> {
    const { signal, tools, snapshots, tenant = LOCAL_IDENTITY.tenant } = options;
    refuseUnknownKeys(options, INVOKE_OPTIONS, "invoke()", "invalid_request");
    signal?.throwIfAborted();
    const dispatcher = this.#dispatcher;
    const subscription = await this.#dispatch(input, options, { load: () => this.program, tools, snapshots, onStop });
    const { threadId, runId } = subscription;
    const cancel = (): void => {
      dispatcher.cancel({ tenant, threadId }, { runId }).catch((error: unknown) => subscription.close(error));
    };
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel, { once: true });
    const release = (): void => {
      signal?.removeEventListener("abort", cancel);
    };
    return { subscription, release };
  }

  #dispatch(input: GraphInput<C>, options: InvokeOptions, attachment: Attachment): Promise<Subscription> {
    const { threadId, context } = options;
    const caller = identityOf(options);
    if (input === null) return this.#dispatcher.rejoin(keyOf(options), attachment);
    if (!(input instanceof Instruction)) {
      return this.#dispatcher.submit({ caller, expert: this.#name, input, threadId, context, attachment });
    }
    const { resume, goto, update } = input.options;
    if (resume === undefined || goto || update) {
      throw new BelayError("invalid_request", "a Command that is given to a graph takes `resume`, and nothing else");
    }
    const permit = ({ id, role }: Interrupt): void => {
      if (role === undefined || caller.roles.includes(role)) return;
      throw new BelayError(
        "forbidden",
        `only someone with the role "${role}" may answer ${id}: resume with their roles`,
      );
    };
    const choose = (thread: ThreadState): Answers => ({ answers: answersOf(resume, thread), by: caller.user, permit });
    return this.#dispatcher.answer(keyOf(options), choose, () => attachment);
  }
}

/** The local user's roles are not lent to anyone who is named. */
function identityOf({ tenant, user, roles }: InvokeOptions): Identity {
  const local = LOCAL_IDENTITY;
  return {
    tenant: tenant ?? local.tenant,
    user: user ?? local.user,
    roles: [roles ?? (tenant || user ? [] : local.roles)].flat(),
  };
}

function keyOf({ tenant = LOCAL_IDENTITY.tenant, threadId }: InvokeOptions): ThreadKey {
  if (threadId !== undefined) return { tenant, threadId };
  throw new BelayError("invalid_request", "give the threadId of the thread to go on with");
}

function answersOf(resume: unknown, { openRuns: [run], interrupts }: ThreadState): JsonObject {
  if (isObject(resume) && Object.keys(resume).some((id) => interrupts.has(id))) return resume;
  const [only, ...others] = run?.pending ?? [];
  if (!only) throw new BelayError("already_settled", "the thread has no open question");
  if (others.length === 0) return { [only.interrupt.id]: resume };
  throw new BelayError("invalid_request", "several questions are open: resume with { [interruptId]: answer }");
}
