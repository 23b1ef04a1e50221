import { untilAborted } from "../core/abort.ts";
import { isUnwinding, Paused, type Question, type RunContext, Stopped } from "../core/context.ts";
import { BelayError, coded } from "../core/errors.ts";
import type { Gap, Interrupt, LiveEvent } from "../core/events.ts";
import { newId } from "../core/ids.ts";
import { asStored } from "../core/json.ts";
import type { Draft, Fact } from "../core/log.ts";
import { type Message, openCalls, type ToolCall } from "../core/message.ts";
import type { Middleware } from "../core/middleware.ts";
import { toolMessages } from "../core/results.ts";
import { type CallResult, RUNTIME, type Runtime, type SentCall, type Services } from "../core/runtime.ts";
import { compileSchema, type Infer, type Schema } from "../core/schema.ts";
import type { AnyState, StateUpdate } from "../core/state.ts";
import type { ToolSource } from "../core/tool.ts";
import type { Execution } from "./execution.ts";
import { callGaps } from "./reply.ts";
import type { Branch } from "./run-record.ts";
import { resultsOf } from "./transcript.ts";
import { writesWithin } from "./unfinished.ts";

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
  readonly #gaps: Gap[] = [];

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
      reportGap: (gap) => this.#reportGap(gap),
      interrupt: (key, question) => this.ask(`:${key}`, typeof question === "string" ? { text: question } : question),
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
    return this.frame.execution.attachment.callerToken;
  }

  get services(): Services {
    return this.frame.services;
  }

  get middleware(): readonly Middleware[] {
    return this.frame.middleware;
  }

  get depth(): number {
    return this.frame.depth;
  }

  get extraTools(): ToolSource {
    return this.frame.extraTools;
  }

  get hasCutResults(): boolean {
    return this.frame.execution.thread.state.history.cut.size + this.frame.execution.run.cut.size > 0;
  }

  gaps(): Gap[] {
    return [...this.#gaps, ...callGaps(this.frame.execution.run, false)];
  }

  record(...facts: Fact[]): Promise<void> {
    return this.recordAll(facts);
  }

  recordAll(facts: readonly Fact[]): Promise<void> {
    return this.frame.execution.record(
      facts.map((fact) => this.#draft(fact)),
      () => this.#isWanted(),
    );
  }

  note(fact: Fact): void {
    this.frame.execution.note(this.#draft(fact));
  }

  publish(event: LiveEvent): void {
    if (this.#isWanted()) this.frame.execution.publish(this.frame.branch.id, event);
  }

  throwIfStopping(): void {
    if (!this.#isWanted() || this.frame.execution.stage.isDraining) throw new Stopped();
  }

  ask<S extends Schema>(key: string, question: Question<S>, about?: Interrupt["toolCall"]): Promise<Infer<S>>;
  async ask(key: string, question: Question, toolCall?: Interrupt["toolCall"]): Promise<unknown> {
    const { text, role, expiry } = question;
    const schema = compileSchema(question.schema ?? {});
    const asked = this.frame.execution.run.questions.get(this.path + key);
    if (asked?.answered) {
      const checked = schema.check(asked.answered.answer);
      if (checked.ok) return checked.value;
      // The answer fitted the JSON Schema, but not a rule that only zod can state.
      return this.ask(
        `${key}+`,
        { ...question, text: `${text}\nThe last answer was refused: ${checked.problem}` },
        toolCall,
      );
    }
    const facts: Fact[] = [];
    if (!asked) {
      schema.check(undefined); // A broken schema fails the asker now, not whoever answers.
      const expiresAt = expiry && new Date(Date.now() + expiry.afterMs).toISOString();
      const interrupt = { id: newId("int"), text, schema: schema.json, toolCall, role, expiresAt };
      facts.push({ type: "interrupt", key: this.path + key, interrupt, expiryAnswer: expiry?.answer });
    }
    if (this.callId && this.sent(this.callId)?.state === "sent") {
      facts.push({ type: "tool.held", callId: this.callId, why: "question" });
    }
    await this.recordAll(facts);
    throw new Paused();
  }

  hasAsked(prefix: string): boolean {
    return [...this.frame.execution.run.questions.keys()].some((key) => key.startsWith(this.path + prefix));
  }

  isWaiting(): boolean {
    for (const [key, { answered }] of this.frame.execution.run.questions) {
      if (!answered && key.startsWith(this.path)) return true;
    }
    return false;
  }

  /**
   * Runs a node. It is left behind if the run is stopped, and it has paused if it asked an open question, even if it
   * caught the error that said so. `what` names it in any other error.
   */
  async attempt<T>(what: string, work: () => Promise<T>): Promise<T> {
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
    await execution.record([{ ...started, branch: id }], () => this.#isWanted());
    return this.openBranch(id);
  }

  forCall(callId: string): RunContext {
    const scope = new Scope(this.frame, `${this.path}${callId}/`, this.ctx.state, callId);
    scope.#gaps.push(...this.#gaps);
    return scope.ctx;
  }

  sent(callId: string): SentCall | undefined {
    return this.frame.execution.run.sent.get(callId);
  }

  writesBelow(): Set<string> {
    return this.callId ? writesWithin(this.callId, this.frame.execution.run) : new Set();
  }

  result(callId: string): CallResult | undefined {
    return this.frame.execution.run.results.get(callId);
  }

  isInDoubt(call: Pick<ToolCall, "name" | "arguments">): boolean {
    return this.frame.execution.thread.state.isInDoubt(call);
  }

  withCallsClosed(messages: readonly Message[]): readonly Message[] {
    const open = openCalls(messages);
    return open.length > 0
      ? [...messages, ...toolMessages(resultsOf(open, this.frame.execution.run, "skipped"))]
      : messages;
  }

  async wholeResult(callId: string): Promise<string | undefined> {
    const { thread } = this.frame.execution;
    const runId = thread.state.history.cut.get(callId);
    const current = this.result(callId);
    if (current || !runId) return current?.text;
    for (const entry of await thread.log.read(thread.key, { runId, type: "tool.finished" })) {
      if (entry.type === "tool.finished" && entry.callId === callId) return entry.text;
    }
    return undefined;
  }

  /** Work that goes on after its deadline or its run has no say any more. */
  #isWanted(): boolean {
    return !this.frame.signal.aborted && !(this.callId && this.result(this.callId));
  }

  #draft(fact: Fact): Draft {
    return { ...fact, runId: this.frame.execution.run.id, branch: this.frame.branch.id };
  }

  #reportGap(gap: Gap): void {
    this.#gaps.push(gap);
    this.frame.execution.noteGap(gap);
  }

  #once<T>(key: string, work: () => T | Promise<T>): Promise<T>;
  async #once(key: string, work: () => unknown): Promise<unknown> {
    const { once } = this.frame.execution.run;
    const scoped = `${this.path}:${key}`;
    if (!once.has(scoped)) await this.record({ type: "once", key: scoped, value: await work() });
    return structuredClone(once.get(scoped));
  }
}
