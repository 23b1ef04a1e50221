import type { RunContext } from "../../core/context.ts";
import { Command } from "../../core/control.ts";
import { type Message, messagesOf } from "../../core/message.ts";
import type { Middleware } from "../../core/middleware.ts";
import { DEFAULT_MAX_TOOLS } from "../../core/model.ts";
import { GRAPHS, MODEL_CALLS } from "../../core/ports.ts";
import type { Tool } from "../../core/tool.ts";
import type { AgentFlow, ExpertGraph } from "../agent-flow.ts";
import type { AnswerUpdate } from "./pattern.ts";

interface MemberRun {
  /** This must be unique within the graph's run. */
  id: string;
  /** Another expert, or a graph of this one. */
  by: AgentFlow | ExpertGraph;
  messages: readonly Message[];
  /** The model gets this as the user's last message, but the thread does not keep it. */
  instruction?: string;
  /** These are offered along with the expert's own tools. */
  extraTools?: readonly Tool[];
}

/**
 * Runs one member of a pattern. It works as `expertNode` does, but from inside a node, for a graph that chooses the
 * member as it runs. Only the messages are shared, so patterns can be nested. `exit` is where a hand-off or
 * `exit_loop` wants to go.
 */
export async function runMember(
  run: MemberRun,
  ctx: RunContext,
): Promise<{ update: AnswerUpdate; exit: string | undefined }> {
  const { id, by, instruction, extraTools = [] } = run;
  const messages = withInstruction(run.messages, instruction);
  const [program, expert] = "name" in by ? [await by.program(), by.name] : [by.program];
  const graph =
    extraTools.length > 0 ? program.within([offering(extraTools, GRAPHS.of(ctx).subAgentDepth)], {}) : program;
  const { state, jump } = await graph.enter({ name: id, expert, shares: { messages } }, ctx);
  const added = messagesOf(state).slice(messages.length);
  const { output } = state;
  return { update: { messages: added, ...(output !== undefined && { output }) }, exit: jump?.to[0]?.node };
}

export function withInstruction(messages: readonly Message[], instruction: string | undefined): readonly Message[] {
  return instruction ? [...messages, { role: "user", content: instruction }] : messages;
}

/** Passes an `exit` that this graph does not handle on to a graph around it, or to an expert. */
export function escalate(update: AnswerUpdate, exit: string): Command<AnswerUpdate>;
export function escalate(update: AnswerUpdate, exit: string): unknown {
  return Command({ update, goto: exit, escalate: true });
}

/** Makes an answer that no model streamed, and sends its text to the run's listeners as if one had. */
export function streamAnswer(content: string, ctx: RunContext): Message {
  MODEL_CALLS.of(ctx).stream({ type: "text.delta", text: content });
  return { role: "assistant", content };
}

/** Offers `extraTools` to an expert but not to its sub-agents, which have no conversation to hand over. */
function offering(extraTools: readonly Tool[], depth: number): Middleware {
  const offerTo = (ctx: RunContext): readonly Tool[] => (GRAPHS.of(ctx).subAgentDepth > depth ? [] : extraTools);
  return {
    keepsText: true,
    model(call, ctx, next) {
      const { tools: own = [], toolChoice, model } = call;
      const extra = offerTo(ctx).filter(({ name }) => !own.some((tool) => tool.name === name));
      if (toolChoice === "none" || extra.length === 0) return next();
      return next({ ...call, tools: [...own, ...extra].slice(-(model.maxTools ?? DEFAULT_MAX_TOOLS)) });
    },
    tool: ({ call, tool }, ctx, next) =>
      next({ call, tool: tool ?? offerTo(ctx).find(({ name }) => name === call.name) }),
  };
}
