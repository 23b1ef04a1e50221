import { untilAborted } from "../core/abort.ts";
import { isUnwinding, Paused, type Question, type RunContext, Stopped } from "../core/context.ts";
import { BelayError, coded } from "../core/errors.ts";
import type { Gap, Interrupt, LiveEvent } from "../core/events.ts";
import { asStored } from "../core/json.ts";
import type { Draft, Fact } from "../core/log.ts";
import type { Middleware } from "../core/middleware.ts";
import { type Attempt, type Calls, RUNTIME, type Runtime, type Services } from "../core/runtime.ts";
import type { Infer, Schema } from "../core/schema.ts";
import type { AnyState, StateUpdate } from "../core/state.ts";
import type { ToolSource } from "../core/tool.ts";
import { abandon } from "./ending.ts";
import type { Execution } from "./execution.ts";
import { lookUpQuestion, QuestionKeys } from "./questions.ts";
import { callGaps } from "./reply.ts";
import type { AskedQuestion, Branch } from "./run-record.ts";
import { callsWithin, writesAmong } from "./unfinished.ts";

/** One graph at work in a run: what all of its tasks and calls have in common. */
export interface Frame {
  readonly execution: Execution;
  readonly branch: Branch;
  readonly expert: string;
  readonly signal: AbortSignal;
  readonly services: Services;
  /** Its own and that of the graphs around it, for model and tool calls. */
  readonly middleware: readonly Middleware[];
  readonly extraTools: ToolSource;
  /** How many graphs are around this one. */
  readonly depth: number;
  /** Whether this graph has the node, or one that it is a node of. */
  hasNode(node: string): boolean;
  /** Throws if the graph has no such keys. */
  checkUpdate(update: StateUpdate): void;
}

/**
 * One place in a run: a graph, a task of one of its steps, or a call within that. Its `path` is the same each time the
 * run gets here, and differs from that of any other place; the keys of `interrupt` and `once` are stored under it.
 */
export class Scope implements Runtime {
  readonly ctx: RunContext;
  readonly updates: StateUpdate[] = [];
  /** Set where several tasks run side by side, whose text would come as one jumble. */
  isMuted = false;
  readonly outages: Gap[] = [];
  #keys: QuestionKeys | undefined;
  #attempt: "live" | "over" | undefined;
  /** The work of `once` that has begun here and is not logged yet, by key. */
  #onceAtWork: Map<string, Promise<void>> | undefined;
  #asking: Promise<unknown> | undefined;

  constructor(
    readonly frame: Frame,
    readonly path: string,
    state: Readonly<AnyState>,
    readonly callId?: string,
  ) {
    const { execution } = frame;
    this.ctx = {
      ...execution.caller,
      expert: frame.expert,
      branch: frame.branch.id,
      signal: frame.signal,
      state,
      background: execution.background,
      update: (update) => {
        frame.checkUpdate(update);
        this.updates.push(asStored(update));
      },
      emit: (name, data) => {
        if (this.#isWanted()) execution.note(this.#draft({ type: "custom", name, data: asStored(data) }), true);
      },
      reportGap: (gap) => execution.noteGap({ type: "gap", gap }),
      interrupt: (key, question = key) =>
        this.#interrupt(key, typeof question === "string" ? { text: question } : question),
      once: (key, work) => this.#once(key, work),
      [RUNTIME]: this,
    };
  }

  static of(ctx: RunContext): Scope {
    const scope = ctx[RUNTIME];
    if (scope instanceof Scope) return scope;
    throw new BelayError("invalid_graph", "this needs the context that a running graph gave to its node or tool");
  }

  get callerToken(): string | undefined {
    return this.frame.execution.setup.callerToken;
  }

  get services(): Services {
    return this.frame.services;
  }

  get middleware(): readonly Middleware[] {
    return this.frame.middleware;
  }

  get extraTools(): ToolSource {
    return this.frame.extraTools;
  }

  get calls(): Calls {
    return this.frame.execution.calls;
  }

  gaps(): Gap[] {
    const { execution } = this.frame;
    const lasting = execution.gaps.flatMap(({ gap, isOutage }) => (isOutage ? [] : [gap]));
    return [...this.outages, ...lasting, ...callGaps(execution.run, false)];
  }

  reportOutage(gap: Gap): void {
    this.outages.push(gap);
    this.frame.execution.noteGap({ type: "gap", gap, isOutage: true });
  }

  hasNode(node: string): boolean {
    return this.frame.hasNode(node);
  }

  record(facts: Fact | readonly Fact[]): Promise<void> {
    return this.#write(() => [facts].flat().map((fact) => this.#draft(fact)));
  }

  note(fact: Fact): void {
    this.frame.execution.note(this.#draft(fact));
  }

  publish(event: LiveEvent): void {
    if (this.isMuted && event.type.startsWith("text.")) return;
    if (this.#isWanted()) this.frame.execution.publish(this.frame.branch.id, event);
  }

  throwIfStopping(): void {
    if (!this.#isWanted() || this.frame.execution.environment.isDraining) throw new Stopped();
  }

  ask<S extends Schema>(key: string, question: Question<S>, about?: Interrupt["toolCall"]): Promise<Infer<S>> {
    return this.#ask(this.path + key, question, about);
  }

  asked(key: string): Interrupt | undefined {
    return this.frame.execution.run.questions.get(this.path + key)?.interrupt;
  }

  isWaiting(): boolean {
    return this.#pendingBelow().length > 0;
  }

  /**
   * Runs a node. It is left behind if the run is stopped, and it has paused if it asked an open question, even if it
   * caught the error that said so. `what` names it in any other error.
   */
  async runNode<T>(what: string, work: () => Promise<T>): Promise<T> {
    try {
      const result = await untilAborted(work(), this.frame.signal);
      if (!this.isWaiting()) return result;
    } catch (error) {
      if (isUnwinding(error)) throw error;
      if (error instanceof BelayError || !this.isWaiting()) throw coded(error, "node_failed", `${what} failed`);
    }
    throw new Paused();
  }

  /** The branch of a graph that is entered here, begun in the log if this is the first time. */
  async openBranch(id: string): Promise<Branch> {
    const { execution, branch: parent } = this.frame;
    const known = execution.run.branches.get(id);
    if (known) return known;
    const started = this.#draft({ type: "branch.started", parent: parent.id, step: parent.step, callId: this.callId });
    await this.#write(() => [{ ...started, branch: id }]);
    return this.openBranch(id);
  }

  inCall<T>(callId: string, work: (ctx: RunContext) => Promise<T>): Promise<T> {
    const scope = new Scope(this.frame, `${this.path}${callId}/`, this.ctx.state, callId);
    scope.outages.push(...this.outages);
    return this.frame.execution.calls.claim(callId, this.path, () => work(scope.ctx));
  }

  async inAttempt<T>(signal: AbortSignal, work: (own: Attempt) => Promise<T>): Promise<T> {
    const scope = new Scope({ ...this.frame, signal }, `${this.path}tool/`, this.ctx.state, this.callId);
    const { update, emit, interrupt, once } = scope.ctx;
    scope.#attempt = "live";
    try {
      const result = await untilAborted(work({ signal, update, emit, interrupt, once, [RUNTIME]: scope }), signal);
      this.updates.push(...scope.updates);
      return result;
    } finally {
      // A question that is already on its way to the log must get there.
      await scope.#asking;
      scope.#attempt = "over";
    }
  }

  async closeSubAgent(): Promise<{ writes: Set<string>; isInDoubt: boolean }> {
    const { run } = this.frame.execution;
    const { callId = "" } = this;
    await this.#write(() => abandon(callId, this.#pendingBelow(), run));
    const below = callsWithin(callId, run);
    const isInDoubt = below.some((call) => run.results.get(call.callId)?.outcome === "unknown");
    return { writes: writesAmong(below), isInDoubt };
  }

  /** Work that goes on after its deadline or its run has no say any more. */
  #isWanted(): boolean {
    return !this.frame.signal.aborted && this.#attempt !== "over" && !(this.callId && this.calls.result(this.callId));
  }

  #write(decide: () => Draft[]): Promise<void> {
    return this.frame.execution.record(() => (this.#isWanted() ? decide() : undefined));
  }

  #pendingBelow(): AskedQuestion[] {
    return this.frame.execution.run.pending.filter(({ key }) => key.startsWith(this.path));
  }

  #ask<S extends Schema>(key: string, question: Question<S>, about?: Interrupt["toolCall"]): Promise<Infer<S>>;
  async #ask(key: string, question: Question, toolCall?: Interrupt["toolCall"]): Promise<unknown> {
    const standing = lookUpQuestion(this.frame.execution.run, key, question, { toolCall });
    if ("answer" in standing) return standing.answer;
    const { callId } = this;
    const held: Fact[] = callId && this.#attempt ? [{ type: "tool.held", callId, why: "question" }] : [];
    await this.record([...standing.toLog, ...held]);
    throw new Paused();
  }

  #interrupt<S extends Schema>(key: string, question: Question<S>): Promise<Infer<S>> {
    this.#keys ??= new QuestionKeys(this.frame.execution.run, this.path);
    const answer = this.#ask(this.#keys.next(key, question), question);
    // This also keeps a question that is never awaited from being an unhandled rejection.
    this.#asking = answer.catch(() => {});
    return answer;
  }

  #draft(fact: Fact): Draft {
    return { ...fact, runId: this.frame.execution.run.id, branch: this.frame.branch.id };
  }

  #once<T>(key: string, work: () => T | Promise<T>): Promise<T>;
  async #once(key: string, work: () => unknown): Promise<unknown> {
    const { once } = this.frame.execution.run;
    const scoped = `${this.path}:${key}`;
    if (!once.has(scoped)) {
      this.#onceAtWork ??= new Map();
      const atWork = this.#onceAtWork;
      const logging = atWork.get(key) ?? this.#logOnce(scoped, work).finally(() => atWork.delete(key));
      atWork.set(key, logging);
      await logging;
    }
    return asStored(once.get(scoped));
  }

  async #logOnce(key: string, work: () => unknown): Promise<void> {
    const before = this.#keys?.given.size;
    const value = await work();
    await this.record({ type: "once", key, value, questions: this.#keys && [...this.#keys.given].slice(before) });
  }
}
