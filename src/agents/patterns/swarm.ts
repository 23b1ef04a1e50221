import { z } from "zod";
import { admits, type RunContext } from "../../core/context.ts";
import { Command, Send, START } from "../../core/control.ts";
import type { Message } from "../../core/message.ts";
import { list, value } from "../../graph/channels.ts";
import { StateGraph } from "../../graph/state-graph.ts";
import { flatten } from "../../tools/toolset.ts";
import type { AgentFlow, ExpertGraph } from "../agent-flow.ts";
import { handoffTool } from "../handoff.ts";
import { type ExpertRef, missingExpert, Roster } from "../roster.ts";
import { expertList, Pattern, patternOptions } from "./pattern.ts";
import { leave, takeTurn } from "./turn.ts";

export const swarmOptions = patternOptions.extend({
  experts: expertList.min(1),
  maxHandoffs: z.int().min(1).default(5).describe("For one message."),
});

interface State {
  messages: readonly Message[];
  activeExpert: string | undefined;
  handoffs?: number;
}

/**
 * A team whose members hand the conversation to one another. This expert is one of them, and gets a thread's first
 * message; each later one goes to whoever spoke last.
 */
export abstract class SwarmExpert extends Pattern {
  abstract override pattern: z.input<typeof swarmOptions>;

  override build(): ExpertGraph {
    const { experts, maxHandoffs, maxToolRounds } = this.readPattern(swarmOptions);
    const own = this.toolLoop({ maxToolRounds });

    return new StateGraph({ messages: list<Message>(), output: value<unknown>(), activeExpert: value<string>() })
      .addNode(
        "active expert",
        async ({ messages, activeExpert, handoffs = 0 }: State, ctx) => {
          const team = this.#team(experts, ctx);
          const active = team.find(({ name }) => name === activeExpert) ?? this;
          const isLast = handoffs >= maxHandoffs;
          if (isLast)
            ctx.reportGap({
              kind: "limit_reached",
              reason: `${active.name} had to answer, after ${maxHandoffs} hand-off(s)`,
            });
          const others = isLast ? [] : team.filter((member) => member !== active);
          const lent = await flatten(
            others.map((member) => handoffTool(member.name)),
            ctx,
          );

          const turn = { id: `${handoffs}.${active.name}`, by: active === this ? own : active, messages, lent };
          const { said, exit } = await takeTurn(turn, ctx);
          if (!exit) return said;
          if (!team.some(({ name }) => name === exit)) return leave(said, exit);
          return Command({
            update: { ...said, activeExpert: exit },
            goto: Send("active expert", { handoffs: handoffs + 1 }),
          });
        },
        { ends: ["active expert"] },
      )
      .addEdge(START, "active expert")
      .compile({ stepLimit: maxHandoffs + 1 });
  }

  /** Those that this user may use. */
  #team(refs: readonly ExpertRef[], ctx: RunContext): AgentFlow[] {
    const members = refs.flatMap((ref) => {
      const expert = Roster.of(ctx).lookUp(ref);
      if (!expert) ctx.reportGap(missingExpert(ref, "take over"));
      return expert && admits(expert, ctx) && expert.name !== this.name ? [expert] : [];
    });
    return [this, ...members];
  }
}
