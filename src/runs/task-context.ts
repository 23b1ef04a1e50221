import type { ApprovalFacts } from "../core/calls.ts";
import { isUnwinding, Paused, type Question, type RunContext, Stopped } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { LiveEvent } from "../core/events.ts";
import { codedFault } from "../core/faults.ts";
import { type Gap, isOutage } from "../core/gap.ts";
import type { CallFacts, Fact, NewEntry } from "../core/log.ts";
import type { Middleware } from "../core/middleware.ts";
import type { Services } from "../core/ports.ts";
import { PORTS, Port, type PortLookup } from "../core/ports.ts";
import { hideSecrets, readSecret, withoutSecrets } from "../core/secrets.ts";
import type { AnyState, StateUpdate } from "../core/state.ts";
import type { ToolSource } from "../core/tool.ts";
import { untilAborted } from "../util/abort.ts";
import { asStored } from "../util/json.ts";
import type { Infer, Schema } from "../util/schema.ts";
import type { Execution } from "./execution.ts";
import { lookUpQuestion, QuestionKeys } from "./questions.ts";
import type { AskedQuestion, Branch } from "./run-record.ts";

/** What all the tasks and calls of one running graph have in common. */
export interface Frame {
  readonly execution: Execution;
  readonly branch: Branch;
  readonly expert: string;
  readonly signal: AbortSignal;
  readonly services: Services;
  /** The middleware for model and tool calls: this graph's own, and that of the graphs around it. */
  readonly middleware: readonly Middleware[];
  readonly extraTools: ToolSource;
  /** Whether the node is in this graph, or in a graph that has this one as a node. */
  hasNode(node: string): boolean;
  /** Throws if the update has keys that the graph's state lacks. */
  checkUpdate(update: StateUpdate): void;
}

/** Gives a nested graph the `TaskContext` from which it is entered. */
export const TASK: Port<TaskContext> = new Port();

/** How each port is made for a context. Most contexts use few of them, so a port is made when it is asked for. */
export type Providers = ReadonlyMap<Port<unknown>, (task: TaskContext) => unknown>;

/**
 * The context of one piece of a run: a graph, a task of one of its steps, or a call within that task. Its `path` is the
 * same each time that the run gets here, and is unique within the run. The keys of `interrupt` and `once` are stored
 * under that path.
 */
export class TaskContext {
  readonly ctx: RunContext & { [PORTS]: PortLookup };
  readonly ports: PortLookup = (port) => this.providers.get(port)?.(this);
  readonly updates: StateUpdate[] = [];
  /** The servers that this task found down. A later step checks again, since they may be back by then. */
  readonly outages: Gap[] = [];
  /** True if the task runs beside others. Its text is then not streamed, since the texts would interleave. */
  isMuted = false;
  #keys: QuestionKeys | undefined;
  #attempt: "live" | "over" | undefined;
  #asking: Promise<unknown> | undefined;
  /** The `once` work that has begun and is not logged yet, by key. */
  #runningOnce: Map<string, Promise<void>> | undefined;

  constructor(
    readonly frame: Frame,
    readonly path: string,
    state: Readonly<AnyState>,
    private readonly providers: Providers,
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
      secret: (name) => readSecret(frame.services.env ?? process.env, name),
      emit: (name, data) => {
        if (this.#isWanted()) execution.logLater(this.entryOf({ type: "custom", name, data: asStored(data) }), true);
      },
      reportGap: ({ kind = "other", ...given }) => {
        const gap = { ...given, reason: hideSecrets(given.reason) };
        if (isOutage({ kind })) this.outages.push({ kind, ...gap });
        execution.addGap({ kind, ...gap });
      },
      interrupt: (key, question = key) =>
        this.#interrupt(key, typeof question === "string" ? { text: question } : question),
      once: (key, work) => this.#once(key, work),
      [PORTS]: this.ports,
    };
  }

  /** Resolves once the facts are on disk. Throws `Stopped` if the run has ended or is no longer ours. */
  record(facts: Fact | readonly Fact[]): Promise<void> {
    return this.write(() => [facts].flat().map((fact) => this.entryOf(fact)));
  }

  /** Works like `record`, for entries that depend on the state of the run at the moment of the write. */
  write(decide: () => NewEntry[]): Promise<void> {
    return this.frame.execution.record(() => (this.#isWanted() ? decide() : undefined));
  }

  entryOf(fact: Fact): NewEntry {
    return { ...withoutSecrets(fact), runId: this.frame.execution.run.id, branch: this.frame.branch.id };
  }

  publish(event: LiveEvent): void {
    if (this.isMuted && event.type.startsWith("text.")) return;
    if (this.#isWanted()) this.frame.execution.publish(this.frame.branch.id, event);
  }

  /** Throws `Stopped` if no new work may begin, because the run has ended or the process is about to. */
  throwIfStopping(): void {
    if (!this.#isWanted() || this.frame.execution.environment.isDraining) throw new Stopped();
  }

  /** Asks one of Belay's own questions. Unlike with `ctx.interrupt`, the key does not depend on the question's text. */
  ask<S extends Schema>(key: string, question: Question<S>, about?: ApprovalFacts): Promise<Infer<S>> {
    return this.#ask(this.path + key, question, about);
  }

  /** The unanswered questions of this context, and of the contexts inside it. */
  get pending(): AskedQuestion[] {
    return this.frame.execution.run.pending.filter(({ key }) => key.startsWith(this.path));
  }

  /**
   * Runs a node, and stops waiting for it if the run is stopped. A node that has an unanswered question counts as
   * paused, even if it caught the `Paused` error. `what` names the node in error messages.
   */
  async runNode<T>(what: string, work: () => Promise<T>): Promise<T> {
    try {
      const result = await untilAborted(work(), this.frame.signal);
      if (this.pending.length === 0) return result;
    } catch (error) {
      if (isUnwinding(error)) throw error;
      if (error instanceof BelayError || this.pending.length === 0)
        throw codedFault(error, "node_failed", `${what} failed`);
    }
    throw new Paused();
  }

  /** Gives the branch of a graph that is entered from here, and logs its start the first time. */
  async openBranch(id: string): Promise<Branch> {
    const { execution, branch: parent } = this.frame;
    const known = execution.run.branches.get(id);
    if (known) return known;
    const started = this.entryOf({ type: "branch.started", parent: parent.id, step: parent.step, callId: this.callId });
    await this.write(() => [{ ...started, branch: id }]);
    return this.openBranch(id);
  }

  /** Gives the context of one call, which has its own keys and updates. */
  forCall(callId: string): TaskContext {
    const call = new TaskContext(this.frame, `${this.path}${callId}/`, this.ctx.state, this.providers, callId);
    call.outages.push(...this.outages);
    return call;
  }

  /** Runs one attempt of this call. If the attempt asks a question, the log notes that the call may be entered again. */
  async attempt<T>(signal: AbortSignal, work: (attempt: TaskContext) => Promise<T>): Promise<T> {
    const frame = { ...this.frame, signal };
    const attempt = new TaskContext(frame, `${this.path}tool/`, this.ctx.state, this.providers, this.callId);
    attempt.#attempt = "live";
    try {
      const result = await untilAborted(work(attempt), signal);
      this.updates.push(...attempt.updates);
      return result;
    } finally {
      // A question that is already on its way to the log must get there.
      await attempt.#asking;
      attempt.#attempt = "over";
    }
  }

  /** False for work that has outlived its deadline, its call or its run. It may then log and publish nothing. */
  #isWanted(): boolean {
    const { signal, execution } = this.frame;
    return !signal.aborted && this.#attempt !== "over" && !(this.callId && execution.run.results.has(this.callId));
  }

  #ask<S extends Schema>(key: string, question: Question<S>, about?: ApprovalFacts): Promise<Infer<S>>;
  async #ask(key: string, question: Question, about: ApprovalFacts = {}): Promise<unknown> {
    const { callId, frame } = this;
    const { run } = frame.execution;
    const call: Pick<CallFacts, "name" | "server"> | undefined =
      about.toolCall ?? (callId === undefined ? undefined : (run.sent.get(callId) ?? run.asked.get(callId)?.call));
    const origin = call && { expert: frame.expert, tool: call.name, server: call.server };
    const found = lookUpQuestion(run, key, question, { ...about, origin });
    if ("answer" in found) return found.answer;
    const held: Fact[] = callId && this.#attempt ? [{ type: "tool.held", callId, why: "question" }] : [];
    await this.record([...found.toLog, ...held]);
    throw new Paused();
  }

  #interrupt<S extends Schema>(key: string, question: Question<S>): Promise<Infer<S>> {
    this.#keys ??= new QuestionKeys(this.frame.execution.run, this.path);
    const answer = this.#ask(this.#keys.next(key, question), question);
    // This also keeps a question that is never awaited from being an unhandled rejection.
    this.#asking = answer.catch(() => {});
    return answer;
  }

  #once<T>(key: string, work: () => T | Promise<T>): Promise<T>;
  async #once(key: string, work: () => unknown): Promise<unknown> {
    const { once } = this.frame.execution.run;
    const scoped = `${this.path}:${key}`;
    if (!once.has(scoped)) {
      this.#runningOnce ??= new Map();
      const running = this.#runningOnce;
      const logging = running.get(key) ?? this.#logOnce(scoped, work).finally(() => running.delete(key));
      running.set(key, logging);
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
