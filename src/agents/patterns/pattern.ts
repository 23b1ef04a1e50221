import { z } from "zod";
import type { RunContext } from "../../core/context.ts";
import { Send, START, toolsCondition } from "../../core/control.ts";
import { BelayError } from "../../core/errors.ts";
import type { Message } from "../../core/message.ts";
import type { ModelCall } from "../../core/middleware.ts";
import { list, value } from "../../graph/channels.ts";
import { StateGraph } from "../../graph/state-graph.ts";
import { describeIssues } from "../../util/schema.ts";
import { AgentFlow, type ExpertGraph } from "../agent-flow.ts";
import { callModel } from "../call-model.ts";
import { reasonerCall } from "../reasoner.ts";
import { type ExpertRef, leadingTo } from "../roster.ts";

export const patternOptions = z.strictObject({
  maxToolRounds: z.int().min(1).default(10).describe("How often the model may call tools before it must answer."),
});

/** Names, in YAML; in code also classes and instances. */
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
export interface Said {
  messages: Message[];
  output?: unknown;
}

export interface Thinking {
  maxToolRounds: number;
  /** Follows the expert's prompt. */
  guidance?: string;
  /** Takes the place of the plain call of the model. */
  ask?(call: ModelCall, ctx: RunContext): Promise<Said>;
}

/** What the ready-made experts share: a loop of reasoner and tools that ends in an answer, not at the step limit. */
export abstract class Pattern extends AgentFlow {
  /** Its options, as under `pattern` in a YAML expert. */
  abstract pattern: object;

  protected readPattern<S extends z.ZodType>(schema: S): z.output<S> {
    const { data, error } = schema.safeParse(this.pattern ?? {});
    if (error)
      throw new BelayError("invalid_expert", `the pattern of "${this.name}" is wrong: ${describeIssues(error.issues)}`);
    leadingTo(team.parse(data).experts, this);
    return data;
  }

  /** It takes `2 * maxToolRounds + 1` steps at most. */
  protected toolLoop(thinking: Thinking): ExpertGraph {
    return (
      new StateGraph({ messages: list<Message>(), output: value<unknown>(), toolRounds: value(0) })
        .addNode("reasoner", (state, ctx) => this.think(state, thinking, ctx))
        .addNode("tools", this.toolsNode())
        // The state outlasts a turn, so the count starts anew with each.
        .addConditionalEdges(START, () => Send("reasoner", { toolRounds: 0 }), ["reasoner"])
        .addConditionalEdges("reasoner", toolsCondition)
        .addEdge("tools", "reasoner")
        .compile({ stepLimit: 2 * thinking.maxToolRounds + 1 })
    );
  }

  /** A reasoner's step that counts its rounds. Once they are used up, the model can only answer. */
  protected async think(
    { messages, toolRounds }: { messages: readonly Message[]; toolRounds: number },
    { maxToolRounds, guidance, ask = plainly }: Thinking,
    ctx: RunContext,
  ): Promise<Said & { toolRounds: number }> {
    const isLast = toolRounds >= maxToolRounds;
    if (isLast)
      ctx.reportGap({
        kind: "limit_reached",
        reason: `${this.name} had to answer after ${maxToolRounds} round(s) of tool calls`,
      });
    const said = await ask(
      { ...(await this.request(messages, guidance, ctx)), ...(isLast && { toolChoice: "none" }) },
      ctx,
    );
    // Some servers ignore `toolChoice`.
    const spoken = isLast
      ? said.messages.map(({ content }): Message => ({ role: "assistant", content }))
      : said.messages;
    return { ...said, messages: spoken, toolRounds: toolRounds + 1 };
  }

  /** What `this.reasoner()` would send, with `guidance` after the prompt. */
  protected request(messages: readonly Message[], guidance: string | undefined, ctx: RunContext): Promise<ModelCall> {
    const prompt = async (): Promise<string> => [await this.prompt(ctx), guidance].filter(Boolean).join("\n\n");
    return reasonerCall({ model: this.getModel(), prompt, tools: this.getTools }, messages, ctx);
  }
}

async function plainly(call: ModelCall, ctx: RunContext): Promise<Said> {
  return { messages: [await callModel(call, ctx)] };
}
