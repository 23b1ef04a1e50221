import { z } from "zod";
import { Command, Send, START } from "../../core/control.ts";
import type { Message } from "../../core/message.ts";
import { value } from "../../graph/channels.ts";
import { StateGraph } from "../../graph/state-graph.ts";
import { flatten } from "../../tools/toolset.ts";
import { type AgentFlow, EXPERT_STATE, type ExpertGraph } from "../agent-flow.ts";
import { usableExpert } from "../find-expert.ts";
import { handoffTool } from "../handoff.ts";
import { expertList, Pattern, patternOptions, reportLimit } from "./pattern.ts";
import { escalate, runMember } from "./run-member.ts";

export const swarmOptions = patternOptions.extend({
  experts: expertList.min(1),
  maxHandoffs: z.int().min(1).default(5).describe("For one message."),
});

interface SwarmState {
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

    return new StateGraph({ ...EXPERT_STATE, activeExpert: value<string>() })
      .addNode(
        "active expert",
        async ({ messages, activeExpert, handoffs = 0 }: SwarmState, ctx) => {
          const usable = experts.flatMap((ref) => usableExpert(ref, "take over", ctx) ?? []);
          const team: AgentFlow[] = [this, ...usable.filter(({ name }) => name !== this.name)];
          const active = team.find(({ name }) => name === activeExpert) ?? this;
          const isLast = handoffs >= maxHandoffs;
          if (isLast) reportLimit(`${active.name} had to answer, after ${maxHandoffs} hand-off(s)`, ctx);
          const others = isLast ? [] : team.filter((member) => member !== active);
          const handoffTools = others.map(({ name }) => handoffTool(name));
          const extraTools = await flatten(handoffTools, ctx);

          const run = { id: `${handoffs}.${active.name}`, by: active === this ? own : active, messages, extraTools };
          const { update, exit } = await runMember(run, ctx);
          if (!exit) return update;
          if (!team.some(({ name }) => name === exit)) return escalate(update, exit);
          const goto = Send("active expert", { handoffs: handoffs + 1 });
          return Command({ update: { ...update, activeExpert: exit }, goto });
        },
        { ends: ["active expert"] },
      )
      .addEdge(START, "active expert")
      .compile({ stepLimit: maxHandoffs + 1 });
  }
}
