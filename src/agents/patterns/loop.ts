import { z } from "zod";
import { Command, Send, START } from "../../core/control.ts";
import { lastText, type Message } from "../../core/message.ts";
import { EXIT_LOOP } from "../../core/state.ts";
import { StateGraph } from "../../graph/state-graph.ts";
import { EXPERT_STATE, type ExpertGraph } from "../agent-flow.ts";
import { expertsOf } from "../find-expert.ts";
import { exitLoopTool } from "../handoff.ts";
import { expertList, Pattern, patternOptions, reportLimit } from "./pattern.ts";
import { escalate, runMember, streamAnswer } from "./run-member.ts";

export const loopOptions = patternOptions.extend({
  experts: expertList.default([]).describe("They work in this order in each round, and this expert then reviews."),
  maxRounds: z.int().min(1).default(3),
});

const WORK = "It is your turn. Go on with my request in the light of what was said since, and give your whole result.";
const REVIEW = `Review the latest result against my request. If it will do, call ${EXIT_LOOP}. If not, say what must change.`;
const ALONE = `You work in rounds. Once the work is done, give the result and call ${EXIT_LOOP}.`;

/** This is passed in each `Send` and is not kept in the state, so each run starts without it. */
interface LoopState {
  messages: readonly Message[];
  /** How many turns have been taken. */
  turns?: number;
  /** The latest result of the experts that work. */
  draft?: string;
}

/**
 * Repeats a round until `exit_loop` is called. In each, the `experts` work in order and this one reviews; the answer
 * is their latest result. With no `experts`, this one does the work.
 */
export abstract class LoopExpert extends Pattern {
  pattern: z.input<typeof loopOptions> = {};

  override build(): ExpertGraph {
    const { experts, maxRounds, maxToolRounds } = this.readPattern(loopOptions);
    this.tools = [...this.tools, exitLoopTool()];
    const own = this.toolLoop({ maxToolRounds, guidance: experts.length > 0 ? undefined : ALONE });
    const maxTurns = maxRounds * (experts.length + 1);

    return new StateGraph(EXPERT_STATE)
      .addNode(
        "take a turn",
        async ({ messages, turns = 0, draft }: LoopState, ctx) => {
          const worker = experts[turns % (experts.length + 1)];
          const by = worker ? expertsOf(ctx).find(worker, ctx) : own;
          const instruction = turns === 0 ? undefined : worker || experts.length === 0 ? WORK : REVIEW;
          const { update, exit } = await runMember({ id: `turn${turns + 1}`, by, messages, instruction }, ctx);
          if (exit && exit !== EXIT_LOOP) return escalate(update, exit);

          const isOver = turns + 1 === maxTurns;
          if (isOver && !exit) reportLimit(`${this.name} did not find the work done after ${maxRounds} round(s)`, ctx);
          const progress = { turns: turns + 1, draft: (worker && lastText(update.messages, "assistant")) || draft };
          return Command({ update, goto: Send(exit || isOver ? EXIT_LOOP : "take a turn", progress) });
        },
        { ends: ["take a turn", EXIT_LOOP] },
      )
      .addNode(EXIT_LOOP, ({ messages, draft }: LoopState, ctx) => ({
        messages: draft && draft !== lastText(messages, "assistant") ? [streamAnswer(draft, ctx)] : [],
      }))
      .addEdge(START, "take a turn")
      .compile({ stepLimit: maxTurns + 1 });
  }
}
