import { z } from "zod";
import type { RunContext } from "../core/context.ts";
import { effectsOf, START } from "../core/control.ts";
import { BelayError } from "../core/errors.ts";
import type { Fact } from "../core/log.ts";
import { messagesOf, openCalls } from "../core/message.ts";
import { type Middleware, type NodeCall, through } from "../core/middleware.ts";
import type { Subgraph } from "../core/ports.ts";
import { settleAll } from "../core/settle.ts";
import type { AnyState, Effects, StateUpdate, Task } from "../core/state.ts";
import { taskContext } from "../runs/ports.ts";
import type { Frame, TaskContext } from "../runs/task-context.ts";
import { parseMessages, Transcript } from "../runs/transcript.ts";
import { asStored } from "../util/json.ts";
import type { Definition, NodeFunction } from "./definition.ts";
import { nextTasks } from "./next-tasks.ts";
import type { StateSchema } from "./state-schema.ts";

export interface Plan {
  definition: Definition;
  schema: StateSchema;
  stepLimit: number | undefined;
  maxConcurrency: number;
  interruptBefore: readonly string[];
  interruptAfter: readonly string[];
}

const DEFAULT_STEP_LIMIT = 100;

const goOn = z.union([z.boolean(), z.object({ approved: z.boolean(), reason: z.string().optional() })]);

/** Runs the steps of one graph, on one branch of a run. All of its progress is in the log, and none in this object. */
export class GraphRunner {
  /** `seed` is the state that a nested graph starts from. */
  constructor(
    private readonly plan: Plan,
    private readonly frame: Frame,
    private readonly ownMiddleware: readonly Middleware[],
    private readonly path: string,
    private readonly seed?: Readonly<AnyState>,
  ) {}

  get state(): AnyState {
    return this.plan.schema.of(this.frame.branch.history, this.seed);
  }

  contextAt(name: string, state = this.state): TaskContext {
    return taskContext(this.frame, `${this.path}${name}/`, state);
  }

  /** Returns once nothing is left to run. Throws `Paused` if a task waits for a person. */
  async run(input: readonly StateUpdate[]): Promise<void> {
    const { branch, services } = this.frame;
    const stepLimit = this.plan.stepLimit ?? services.stepLimit ?? DEFAULT_STEP_LIMIT;
    if (branch.step === 0) await this.#commit([{ node: START }], [{ updates: [...input] }]);
    for (;;) {
      await this.#stopAtBreakpoints();
      const { step, next: tasks } = branch;
      if (tasks.length === 0) return;
      if (step > stepLimit) {
        const limit = `the run reached its limit of ${stepLimit} steps with "${tasks[0]?.node}" still to run`;
        throw new BelayError("step_limit", limit);
      }
      this.frame.execution.thread.state.throwIfTooLarge();
      const effects = await settleAll(tasks, this.plan.maxConcurrency, async (task, index) => {
        return branch.finished.get(index) ?? this.#runTask(task, index, tasks.length > 1);
      });
      await this.#commit(tasks, effects);
    }
  }

  /**
   * Logs updates that were made outside any node. Messages are deferred while calls are open, since they would close
   * those.
   */
  async update(updates: readonly StateUpdate[]): Promise<void> {
    if (updates.length === 0) return;
    const { next, history } = this.frame.branch;
    const mustWait = next.length > 0 && openCalls(history.messages).length > 0;
    const waiting = mustWait ? updates.flatMap(({ messages = [] }) => parseMessages(messages, "middleware")) : [];
    const { facts } = this.#prepare(
      mustWait ? updates.map(({ messages: _messages, ...rest }) => rest) : updates,
      "middleware",
    );
    if (waiting.length > 0) facts.push({ type: "messages.deferred", messages: waiting });
    await this.contextAt("update").record(facts);
  }

  async #runTask(task: Task, index: number, hasSiblings: boolean): Promise<Effects> {
    const { step } = this.frame.branch;
    const checkpoint = this.state;
    const state = task.input ? { ...checkpoint, ...task.input } : checkpoint;
    const context = this.contextAt(`${step}.${index}`, state);
    context.throwIfStopping();
    context.isMuted = hasSiblings;
    const layers = this.ownMiddleware.map((layer) => layer.node);
    const done = await context.runNode(`node "${task.node}"`, async () => {
      const node = await this.#find(task, context.ctx);
      const enter = async (call: NodeCall, ctx: RunContext): Promise<Effects> => {
        const byMiddleware = context.updates.length;
        const { updates, jump } = await this.#enter(node, task, call, ctx);
        return { updates: [...context.updates.splice(byMiddleware), ...updates], jump };
      };
      const { updates, jump } = await through(
        layers,
        { node: task.node, step, index, state, checkpoint },
        context.ctx,
        enter,
      );
      return asStored({ updates: [...context.updates, ...updates], jump });
    });
    if (hasSiblings) await context.record({ type: "task.finished", index, ...done });
    return done;
  }

  async #find({ node: name, expert }: Task, ctx: RunContext): Promise<NodeFunction | Subgraph> {
    const node = expert
      ? await this.frame.services.experts?.graphOf(name, ctx)
      : this.plan.definition.nodes.get(name)?.run;
    if (node) return node;
    if (expert) throw new BelayError("invalid_graph", `there is no node or expert named "${name}" to hand over to`);
    throw new BelayError("expert_changed", `the run was to go on at "${name}", and its graph no longer has that node`);
  }

  async #enter(node: NodeFunction | Subgraph, task: Task, call: NodeCall, ctx: RunContext): Promise<Effects> {
    const { schema } = this.plan;
    if (typeof node !== "function") {
      const name = `${call.step}.${call.index}.${call.node}`;
      const { updates, jump } = await node.enter({ name, expert: task.expert && call.node, shares: call.state }, ctx);
      return { updates: updates.map((update) => schema.pick(update)), jump };
    }
    const { updates, jump } = effectsOf(await node(call.state, ctx));
    return { updates: updates.map((update) => schema.checked(update, `what node "${call.node}" returned`)), jump };
  }

  /** Ends a step. One write logs its updates, in the order of its tasks, and the tasks that run next. */
  async #commit(tasks: readonly Task[], effects: readonly Effects[]): Promise<void> {
    const { step, deferred } = this.frame.branch;
    const updates = effects.flatMap((each) => each.updates);
    if (deferred.length > 0) updates.push({ messages: deferred });
    const { facts, state } = this.#prepare(updates, step === 0 ? "the input" : `node "${tasks[0]?.node}"`);
    const context = this.contextAt(`${step}.edges`, state);
    const done = tasks.map((task, index) => ({ ...task, jump: effects[index]?.jump }));
    const ranAt = (node: string): number => this.frame.branch.ranAt.get(node) ?? 0;
    const onward = await nextTasks(this.plan.definition, done, {
      isNested: this.seed !== undefined,
      ranAt,
      ctx: context.ctx,
    });
    await context.record([...facts, { type: "step", ...onward }]);
    if (this.frame.execution.setup.snapshots) context.publish({ type: "state.snapshot", state: this.state });
  }

  /** Gives the facts that log `updates`, and the state that they lead to. It throws if an update is bad. */
  #prepare(updates: readonly StateUpdate[], source: string): { facts: Fact[]; state: AnyState } {
    const transcript = new Transcript(this.frame.execution.run, this.frame.branch.history, messagesOf(this.seed));
    for (const update of updates) {
      const { messages = [], ...rest } = this.plan.schema.checked(update, `an update from ${source}`);
      for (const message of parseMessages(messages, source)) transcript.add(message);
      if (Object.keys(rest).length > 0) transcript.facts.push({ type: "state.updated", update: rest });
    }
    const logged = transcript.facts.flatMap((fact) =>
      fact.type === "message" ? [{ messages: [fact.message] }] : fact.type === "state.updated" ? [fact.update] : [],
    );
    return { facts: transcript.facts, state: this.plan.schema.apply(this.state, logged) };
  }

  async #stopAtBreakpoints(): Promise<void> {
    const { step, previous, next } = this.frame.branch;
    const stops = [
      ...previous.filter(({ node }) => this.plan.interruptAfter.includes(node)).map(({ node }) => `after "${node}"`),
      ...next.filter(({ node }) => this.plan.interruptBefore.includes(node)).map(({ node }) => `before "${node}"`),
    ];
    for (const stop of new Set(stops)) {
      const answer = await this.contextAt(`${step}.stop`).ask(stop, { text: `Paused ${stop}. Go on?`, schema: goOn });
      if (!(typeof answer === "boolean" ? answer : answer.approved)) await this.frame.execution.decline();
    }
  }
}
