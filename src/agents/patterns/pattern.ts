import { z } from "zod";
import type { RunContext } from "../../core/context.ts";
import { Send, START, toolsCondition } from "../../core/control.ts";
import { BelayError } from "../../core/errors.ts";
import type { Message } from "../../core/message.ts";
import type { ModelCall } from "../../core/middleware.ts";
import { value } from "../../graph/channels.ts";
import { StateGraph } from "../../graph/state-graph.ts";
import { describeIssues } from "../../util/schema.ts";
import { AgentFlow, EXPERT_STATE, type ExpertGraph, type ExpertRef, referringTo } from "../agent-flow.ts";
import { callModel } from "../call-model.ts";
import { retryOnOverflow } from "../context/overflow.ts";
import { reasonerCall } from "../reasoner.ts";

export const patternOptions = z.strictObject({
  maxToolRounds: z.int().min(1).default(10).describe("How often the model may call tools before it must answer."),
});

/** YAML gives experts by name. Code can also give classes and instances. */
export const expertList = z.array(
  z.union([
    z.string().min(1),
    z.custom<ExpertRef>(
      (ref) => typeof ref === "function" || ref instanceof AgentFlow,
      "must be the name of an expert",
    ),
  ]),
);

const team = z.object({ experts: expertList.default([]) });

/** What a model's step adds to the state. */
export interface AnswerUpdate {
  messages: Message[];
  output?: unknown;
}

export interface ToolLoopOptions {
  maxToolRounds: number;
  /** This text is added after the expert's prompt. */
  guidance?: string;
  /** Replaces the plain call of the model. */
  ask?(call: ModelCall, ctx: RunContext): Promise<AnswerUpdate>;
}

/** What the ready-made experts share: a loop of reasoner and tools that ends in an answer, not at the step limit. */
export abstract class Pattern extends AgentFlow {
  /** Its options, as under `pattern` in a YAML expert. */
  abstract pattern: object;

  protected readPattern<S extends z.ZodType>(schema: S): z.output<S> {
    const { data, error } = schema.safeParse(this.pattern ?? {});
    if (error)
      throw new BelayError("invalid_expert", `the pattern of "${this.name}" is wrong: ${describeIssues(error.issues)}`);
    referringTo(team.parse(data).experts, this);
    return data;
  }

  /** Builds a loop of reasoner and tools that takes at most `2 * maxToolRounds + 1` steps. */
  protected toolLoop(options: ToolLoopOptions): ExpertGraph {
    return (
      new StateGraph({ ...EXPERT_STATE, toolRounds: value(0) })
        .addNode("reasoner", (state, ctx) => this.think(state, options, ctx))
        .addNode("tools", this.toolsNode())
        // The state outlasts a turn, so the count starts anew with each.
        .addConditionalEdges(START, () => Send("reasoner", { toolRounds: 0 }), ["reasoner"])
        .addConditionalEdges("reasoner", toolsCondition)
        .addEdge("tools", "reasoner")
        .compile({ stepLimit: 2 * options.maxToolRounds + 1 })
    );
  }

  /** A reasoner's step that counts its rounds. Once they are used up, the model can only answer. */
  protected async think(
    { messages, toolRounds }: { messages: readonly Message[]; toolRounds: number },
    { maxToolRounds, guidance, ask = askModel }: ToolLoopOptions,
    ctx: RunContext,
  ): Promise<AnswerUpdate & { toolRounds: number }> {
    const isLast = toolRounds >= maxToolRounds;
    if (isLast) reportLimit(`${this.name} had to answer after ${maxToolRounds} round(s) of tool calls`, ctx);
    const update = await retryOnOverflow(ctx, async (ctx) => {
      const call = await this.request(messages, guidance, ctx);
      return ask(isLast ? { ...call, toolChoice: "none" } : call, ctx);
    });
    // Some servers ignore `toolChoice`, so the calls of the last step are dropped.
    const textOnly = ({ content }: Message): Message => ({ role: "assistant", content });
    const added = isLast ? update.messages.map(textOnly) : update.messages;
    return { ...update, messages: added, toolRounds: toolRounds + 1 };
  }

  /** Builds the request that `this.reasoner()` would send, with `guidance` after the prompt. */
  protected request(messages: readonly Message[], guidance: string | undefined, ctx: RunContext): Promise<ModelCall> {
    const prompt = async (): Promise<string> => [await this.prompt(ctx), guidance].filter(Boolean).join("\n\n");
    return reasonerCall({ model: this.getModel(), prompt, tools: this.getTools }, messages, ctx);
  }
}

/** Reports that a pattern reached one of its bounds, which gives an answer and a gap, and no failure. */
export function reportLimit(reason: string, ctx: RunContext): void {
  ctx.reportGap({ kind: "limit_reached", reason });
}

async function askModel(call: ModelCall, ctx: RunContext): Promise<AnswerUpdate> {
  return { messages: [await callModel(call, ctx)] };
}
