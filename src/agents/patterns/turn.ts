import type { RunContext } from "../../core/context.ts";
import { Command } from "../../core/control.ts";
import { type Message, messagesOf } from "../../core/message.ts";
import type { Middleware } from "../../core/middleware.ts";
import { DEFAULT_MAX_TOOLS } from "../../core/model.ts";
import { GRAPHS, MODEL_CALLS } from "../../core/ports.ts";
import type { Tool } from "../../core/tool.ts";
import type { AgentFlow, ExpertGraph } from "../agent-flow.ts";
import type { Said } from "./pattern.ts";

export interface Turn {
  /** Differs from that of the graph's other turns in this run. */
  id: string;
  /** Another expert, or a graph of this one. */
  by: AgentFlow | ExpertGraph;
  messages: readonly Message[];
  /** Says what is wanted now. The model gets it as the user's last message, but the thread does not keep it. */
  cue?: string;
  /** Offered beside the expert's own. */
  lent?: readonly Tool[];
}

/**
 * As `expertNode`, from inside a node, for a graph that chooses who speaks as it runs. Only the messages are shared,
 * so patterns can be nested. `exit` is where a hand-off or `exit_loop` wants to go.
 */
export async function takeTurn(turn: Turn, ctx: RunContext): Promise<{ said: Said; exit: string | undefined }> {
  const { id, by, cue, lent = [] } = turn;
  const messages = cued(turn.messages, cue);
  const [program, expert] = "name" in by ? [await by.program(), by.name] : [by.program];
  const graph = lent.length > 0 ? program.within([lending(lent, GRAPHS.of(ctx).subAgentDepth)], {}) : program;
  const { state, jump } = await graph.enter({ name: id, expert, shares: { messages } }, ctx);
  const added = messagesOf(state).slice(messages.length);
  const { output } = state;
  return { said: { messages: added, ...(output !== undefined && { output }) }, exit: jump?.to[0]?.node };
}

export function cued(messages: readonly Message[], cue: string | undefined): readonly Message[] {
  return cue ? [...messages, { role: "user", content: cue }] : messages;
}

/** Passes on an `exit` that is not this graph's business, to a graph around it or to an expert. */
export function leave(said: Said, exit: string): Command<Said>;
export function leave(said: Said, exit: string): unknown {
  return Command({ update: said, goto: exit, escalate: true });
}

/** An answer that no model has just streamed. The run's listeners get it as if one had. */
export function say(content: string, ctx: RunContext): Message {
  MODEL_CALLS.of(ctx).stream({ type: "text.delta", text: content });
  return { role: "assistant", content };
}

/** The expert's sub-agents get none of it: they answer the expert, and have no conversation to hand over. */
function lending(lent: readonly Tool[], depth: number): Middleware {
  const offerTo = (ctx: RunContext): readonly Tool[] => (GRAPHS.of(ctx).subAgentDepth > depth ? [] : lent);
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
