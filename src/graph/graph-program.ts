import { type CallerContext, Paused, type RunContext, Stopped } from "../core/context.ts";
import { BelayError, hasCode } from "../core/errors.ts";
import type { StartReason } from "../core/events.ts";
import { codedFault, logFault } from "../core/faults.ts";
import { attachmentsOf, messagesOf } from "../core/message.ts";
import { inOrder, type Middleware, type RunCall, type RunInput, type RunResult, through } from "../core/middleware.ts";
import { ATTACHMENTS, type GraphCall, type Services, type Subgraph } from "../core/ports.ts";
import { inputWithoutSecrets } from "../core/secrets.ts";
import type { AnyState } from "../core/state.ts";
import type { Execution, Program } from "../runs/execution.ts";
import type { Frame } from "../runs/task-context.ts";
import { TASK } from "../runs/task-context.ts";
import { parseMessages } from "../runs/transcript.ts";
import { untilAborted } from "../util/abort.ts";
import { asStored } from "../util/json.ts";
import { GraphRunner, type Plan } from "./graph-runner.ts";
import { screenInput } from "./screen-input.ts";

/** How many graphs may be around another, as sub-agents or as nodes. */
const MAX_DEPTH = 16;

/** A graph with its middleware, ready to be a run's program, or to be entered from inside another. */
export class GraphProgram implements Program, Subgraph {
  readonly #middleware: readonly Middleware[];

  constructor(
    readonly plan: Plan,
    middleware: readonly Middleware[],
    readonly services: Services = {},
  ) {
    this.#middleware = inOrder(middleware);
  }

  /** Gives the same graph with more middleware around it. */
  within(middleware: readonly Middleware[], services: Services): GraphProgram {
    return new GraphProgram(this.plan, [...middleware, ...this.#middleware], services);
  }

  /** A fault here is logged at once, because there is no run yet that it could fail. */
  accept(given: RunInput, ctx: CallerContext): Promise<RunInput> {
    return this.#check(given, ctx).then(inputWithoutSecrets, (error: unknown) => {
      if (hasCode(error, "input_refused")) logFault(ctx.log, "input middleware", error);
      throw error;
    });
  }

  async #check(given: RunInput, ctx: CallerContext): Promise<RunInput> {
    const layers = this.#middleware.map((layer) => layer.input);
    const check = (input: RunInput): RunInput => {
      const { messages } = this.plan.schema.checked(input, "the input");
      if (messages !== undefined) parseMessages(messages, "the input");
      return input;
    };
    try {
      check(given);
      if (!layers.some(Boolean)) return given;
      return await screenInput(given, async (input) => check(await through(layers, input, ctx, (passed) => passed)));
    } catch (error) {
      throw codedFault(error, "input_refused", "the input was refused");
    }
  }

  run(execution: Execution, reason: StartReason): Promise<RunResult["status"]> {
    const { run, signal, setup, input } = execution;
    const frame = this.#frame({
      execution,
      signal,
      branch: run.main,
      expert: run.accepted.expert,
      services: this.services,
      middleware: this.#middleware,
      extraTools: setup.tools ?? [],
      hasNode: (node) => this.plan.definition.nodes.has(node),
    });
    return this.#runSteps(new GraphRunner(this.plan, frame, this.#middleware, ""), frame, { reason, input });
  }

  async enter(entry: GraphCall, ctx: RunContext): ReturnType<Subgraph["enter"]> {
    const outer = TASK.of(ctx);
    const { execution, services } = outer.frame;
    const isSubAgent = "input" in entry;
    const expert = entry.expert ?? ctx.expert;
    if (outer.frame.branch.depth >= MAX_DEPTH)
      throw new BelayError("depth_limit", `graphs are nested more than ${MAX_DEPTH} deep`);

    const name = `${isSubAgent ? "@" : ""}${entry.name.replaceAll("/", "_")}`;
    const id = `${ctx.branch}/${name}`;
    const isNew = !execution.run.branches.get(id)?.step;
    const input = isSubAgent && isNew ? await this.#check(entry.input, { ...ctx, expert }) : {};
    const branch = await outer.openBranch(id);
    const frame = this.#frame({
      execution,
      services,
      branch,
      expert,
      signal: ctx.signal,
      middleware: inOrder([...outer.frame.middleware, ...this.#middleware]),
      extraTools: isSubAgent ? [] : outer.frame.extraTools,
      hasNode: (node) => this.plan.definition.nodes.has(node) || (!isSubAgent && outer.frame.hasNode(node)),
    });
    const runner = new GraphRunner(
      this.plan,
      frame,
      this.#middleware,
      `${outer.path}${name}/`,
      isSubAgent ? undefined : await this.#seedFor(entry, { ...ctx, expert }),
    );
    const stopWatching = execution.environment.subscribers.listen(ctx.runId, (event) => {
      if (isSubAgent && event.branch.startsWith(id)) entry.watch?.(event);
    });
    const status = await this.#runSteps(runner, frame, { reason: isNew ? "start" : "resume", input }).finally(
      stopWatching,
    );
    if (status !== "completed") throw status === "interrupted" ? new Paused() : new Stopped();
    return { updates: branch.history.updates, jump: branch.exit, state: runner.state };
  }

  /** Gives the state that a nested graph starts from. An expert that takes over checks the user's latest message first. */
  async #seedFor({ expert, shares }: { expert?: string; shares: AnyState }, ctx: RunContext): Promise<AnyState> {
    const messages = messagesOf(shares);
    const at = messages.findLastIndex(({ role, id }) => role === "user" && id !== undefined);
    const asked = messages[at];
    if (!expert || asked?.role !== "user" || !this.#middleware.some((layer) => layer.input)) return shares;
    const files = attachmentsOf(asked).map(async (file) => ({
      ...file,
      text: file.text ?? (await ATTACHMENTS.of(ctx).wholeText(file.id ?? "")),
    }));
    const whole = files.length > 0 ? { ...asked, attachments: await Promise.all(files) } : asked;
    const screened = (await this.#check({ messages: [whole] }, ctx)).messages?.at(-1);
    const attachments = screened && files.length > 0 ? { attachments: [...attachmentsOf(screened)] } : {};
    return { ...shares, messages: messages.with(at, { ...asked, content: screened?.content ?? "", ...attachments }) };
  }

  #frame(frame: Omit<Frame, "checkUpdate">): Frame {
    return { ...frame, checkUpdate: (update) => this.plan.schema.checked(update, "the update given to ctx.update") };
  }

  /** Runs the steps inside the `run` middleware. That middleware's `ctx.update` calls are logged before and after them. */
  async #runSteps(runner: GraphRunner, frame: Frame, call: RunCall): Promise<RunResult["status"]> {
    const { run } = frame.execution;
    const context = runner.contextAt("run");
    const statusOf = (error: unknown): RunResult["status"] => {
      if (error instanceof Paused) return "interrupted";
      if (!(error instanceof Stopped)) throw error;
      return run.status === "cancelled" ? "cancelled" : "suspended";
    };
    const steps = async ({ input }: RunCall): Promise<RunResult> => {
      const updates = context.updates.splice(0);
      if (frame.branch.step > 0) await runner.update(updates);
      const status = await runner.run([asStored(input), ...updates]).then((): "completed" => "completed", statusOf);
      return { status, state: runner.state, interrupts: run.pending.map((question) => question.interrupt) };
    };
    try {
      const layers = this.#middleware.map((layer) => layer.run);
      const result = await untilAborted(through(layers, call, context.ctx, steps), frame.signal);
      if (!result?.status) throw new BelayError("node_failed", "run middleware must return what next() gave it");
      return result.status;
    } catch (error) {
      return statusOf(error);
    } finally {
      if (frame.branch.step > 0 && !frame.signal.aborted) await runner.update(context.updates);
    }
  }
}
