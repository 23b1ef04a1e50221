import type { CallResult } from "../core/calls.ts";
import type { RunContext } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { Gap } from "../core/gap.ts";
import type { Middleware } from "../core/middleware.ts";
import type { Tool } from "../core/tool.ts";
import type { Caller } from "../host/access.ts";
import type { Host } from "../host/host.ts";
import { runCall } from "../tools/run-call.ts";
import { Toolset } from "../tools/toolset.ts";
import { newId } from "../util/ids.ts";
import type { JsonObject } from "../util/json.ts";

const MESSAGE = "This is a drill.";

/** Whose tools are called, and for whom. */
export interface Subject {
  host: Host;
  expert: string;
  caller: Caller;
  context?: JsonObject;
}

/** What a run made of one call. */
export type Called = CallResult & { gaps: Gap[] };

/** Changes to a tool, for one call. */
export type Treatment = Pick<Tool, "safe" | "timeoutMs">;

/**
 * Makes tool calls inside real runs of an expert, one at a time, with its state, tools and middleware. The call takes
 * the place of the graph's first step, and the run ends there: the nodes themselves might do anything.
 */
export class ToolCaller {
  #step: (ctx: RunContext) => Promise<unknown> = async () => {};
  #treatment: Treatment = {};

  /** Must be among the host's. */
  readonly middleware: Middleware = {
    innermost: true,
    node: async ({ index }, ctx) => {
      if (index === 0) await this.#step(ctx);
      return { updates: [], jump: { to: [] } };
    },
    model() {
      throw new BelayError("model_unavailable", "the drill asks no model");
    },
    tool: ({ call, tool }, _ctx, next) => {
      // Checked here, since the expert's middleware may have put another tool in the place of the one chosen.
      if (tool && !tool.readOnly) throw new BelayError("invalid_tool", "the drill calls only read-only tools");
      return next({ call, tool: tool && { ...tool, ...this.#treatment } });
    },
  };

  async tools(subject: Subject): Promise<Tool[]> {
    const { getTools } = subject.host.experts.find(subject.caller, subject.expert).expert;
    return (await this.#inRun(subject, async (ctx) => (await Toolset.of(getTools, ctx)).all)).value;
  }

  async call(subject: Subject, name: string, args: JsonObject, treatment: Treatment = {}): Promise<Called> {
    const { getTools, mcp } = subject.host.experts.find(subject.caller, subject.expert).expert;
    this.#treatment = treatment;
    const { value, gaps } = await this.#inRun(subject, async (ctx) => {
      const tool = (await Toolset.of(getTools, ctx)).find(name);
      return runCall({ call: { id: newId("call"), name, arguments: args }, tool, refresh: mcp?.refresh }, ctx);
    });
    return { ...value, gaps };
  }

  async #inRun<T>(
    { host, expert, caller, context }: Subject,
    step: (ctx: RunContext) => Promise<T>,
  ): Promise<{ value: T; gaps: Gap[] }> {
    const done: T[] = [];
    this.#step = async (ctx) => done.push(await step(ctx));
    const run = await host.chats.start(caller, expert, { message: MESSAGE, context });
    const { status, gaps, error, interrupts } = await run.reply();
    const [value] = done;
    if (value !== undefined && status === "completed") return { value, gaps };
    if (error) throw new BelayError(error.code, `the run failed: ${error.message}`);
    const [question] = interrupts;
    const why = question ? `paused to ask "${question.text}"` : "ended before its first step";
    throw new BelayError("invalid_request", `the run ${why}`);
  }
}
