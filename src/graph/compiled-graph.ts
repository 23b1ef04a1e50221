import { type Identity, LOCAL_IDENTITY, type RunContext } from "../core/context.ts";
import { type Command, Instruction } from "../core/control.ts";
import { BelayError } from "../core/errors.ts";
import type { Interrupt, Reply, RunEvent } from "../core/events.ts";
import type { ThreadKey, ThreadLog } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import type { GraphCall, Subgraph } from "../core/ports.ts";
import type { AnyState } from "../core/state.ts";
import type { ToolSource } from "../core/tool.ts";
import type { Answers } from "../runs/answers.ts";
import { MemoryLog } from "../runs/memory-log.ts";
import type { Subscription } from "../runs/subscription.ts";
import type { ThreadState } from "../runs/thread-state.ts";
import { newId } from "../util/ids.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { refuseUnknownKeys } from "../util/suggest.ts";
import type { Channels, StateOf, UpdateOf } from "./channels.ts";
import type { GraphProgram } from "./graph-program.ts";
import { type Invocation, Invocations } from "./invocations.ts";
import { outlineOf, toMermaid } from "./outline.ts";

export interface InvokeOptions {
  /** Goes on with this thread, or begins it. Without one, the run gets a new thread. */
  threadId?: string;
  tenant?: string;
  user?: string;
  roles?: readonly string[];
  context?: JsonObject;
  /** Cancels the run. */
  signal?: AbortSignal;
  /** Tools in addition to the graph's own. They are not stored, so give them again with a resume. */
  tools?: ToolSource;
  /** Makes `stream` yield a `state.snapshot` after each step. */
  snapshots?: boolean;
}

/** An update starts a run, `Command({ resume })` answers a pause, and `null` finishes a run that a crash left open. */
export type GraphInput<C extends Channels> = UpdateOf<C> | Command | null;

export type GraphResult<C extends Channels> = Reply & { state: StateOf<C> };

const INVOKE_OPTIONS = "threadId tenant user roles context signal tools snapshots".split(" ");
const DRAIN_MS = 10_000;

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
    let state: AnyState | undefined;
    let cause: unknown;
    const { subscription, release } = await this.#begin(input, options, {
      onStop: (history) => {
        state = this.program.plan.schema.of(history);
      },
      onFailure: (failure) => {
        cause = failure.cause;
      },
    });
    const reply = await subscription.reply().finally(() => release(true));
    if (!reply.error) return { ...reply, state: state ?? (await this.getState({ ...options, ...reply })) };
    const { code, message } = reply.error;
    const details = { threadId: reply.threadId, runId: reply.runId };
    throw new BelayError(code, message, { cause, details });
  }

  /** The run's events. The last is `run.finished`, which also reports a failure. Leaving early does not cancel. */
  async *stream(input: GraphInput<C>, options: InvokeOptions = {}): AsyncGenerator<RunEvent> {
    const { subscription, release } = await this.#begin(input, options);
    let hasStopped = false;
    try {
      for await (const events of subscription) yield* events;
      hasStopped = true;
    } finally {
      release(hasStopped);
    }
  }

  getState(thread: { threadId: string; tenant?: string }): Promise<StateOf<C>>;
  getState(options: InvokeOptions): Promise<AnyState> {
    return this.#invocations.runs.read(keyOf(options), (thread) => {
      thread.throwIfTooLarge();
      return this.program.plan.schema.of(thread.history);
    });
  }

  toMermaid(): string {
    return toMermaid(outlineOf(this.program.plan.definition));
  }

  /** Lets runs and background tasks on this graph's store finish, for up to `drainMs`. The store stays open. */
  async close({ drainMs = DRAIN_MS }: { drainMs?: number } = {}): Promise<void> {
    await Invocations.close(this.#log, drainMs);
  }

  /** @internal How another graph runs this one, as a node or a sub-agent. */
  enter(entry: GraphCall, ctx: RunContext): ReturnType<Subgraph["enter"]> {
    return this.program.enter(entry, ctx);
  }

  get #invocations(): Invocations {
    return Invocations.on(this.#log, this.#logger);
  }

  async #begin(
    input: GraphInput<C>,
    options: InvokeOptions,
    callbacks: Pick<Invocation, "onStop" | "onFailure"> = {},
  ): Promise<{ subscription: Subscription; release(hasStopped: boolean): void }> {
    const { signal, tools, snapshots } = options;
    refuseUnknownKeys(options, INVOKE_OPTIONS, "invoke()", "invalid_request");
    signal?.throwIfAborted();
    const invocations = this.#invocations;
    const isNew = input !== null && !(input instanceof Instruction);
    const key = keyOf({ ...options, threadId: options.threadId ?? (isNew ? newId("thread") : undefined) });
    const runId = isNew ? newId("run") : undefined;
    const invocation = { name: this.#name, program: this.program, runId, tools, snapshots, ...callbacks };
    const subscription = await invocations.begin(key, invocation, () => this.#dispatch(input, options, key, runId));
    const cancel = (): void => {
      invocations.runs.cancel(key, { runId: subscription.runId }).catch((error: unknown) => subscription.close(error));
    };
    if (signal?.aborted) cancel();
    signal?.addEventListener("abort", cancel, { once: true });
    const release = (hasStopped: boolean): void => {
      signal?.removeEventListener("abort", cancel);
      if (hasStopped) invocations.end(key, invocation);
    };
    return { subscription, release };
  }

  #dispatch(input: GraphInput<C>, options: InvokeOptions, key: ThreadKey, runId?: string): Promise<Subscription> {
    const { runs } = this.#invocations;
    const caller = identityOf(options);
    if (input === null) return runs.rejoin(key);
    if (!(input instanceof Instruction)) {
      const { context } = options;
      return runs.submit({ ...key, runId, caller, expert: this.#name, program: this.program, input, context });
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
    return runs.answer(key, choose);
  }
}

/** The local user's roles apply only when neither a tenant nor a user is named. */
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
