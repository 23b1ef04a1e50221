import { z } from "zod";
import type { RunContext } from "../../core/context.ts";
import { Command, Send, START } from "../../core/control.ts";
import { lastText, type Message } from "../../core/message.ts";
import type { ModelCall } from "../../core/middleware.ts";
import { list } from "../../graph/channels.ts";
import { StateGraph } from "../../graph/state-graph.ts";
import { compileSchema } from "../../util/schema.ts";
import { quoted } from "../../util/text.ts";
import type { ExpertGraph } from "../agent-flow.ts";
import { callModel } from "../call-model.ts";
import { retryOnOverflow } from "../context/overflow.ts";
import { askForJson } from "./ask-for-json.ts";
import { Pattern, patternOptions, reportLimit } from "./pattern.ts";
import { escalate, runMember, withInstruction } from "./run-member.ts";

export const planActReflectOptions = patternOptions.extend({
  maxTasks: z.int().min(1).default(6).describe("How many tasks are carried out for one message."),
});

const plan = compileSchema(z.object({ tasks: z.array(z.string().trim().min(1)) }));

/** This is passed in each `Send` and is not kept in the state, so each run starts without it. */
interface PlanState {
  messages: readonly Message[];
  done: string[];
  todo: string[];
}

/** Plans tasks, carries out one, and revises the rest in the light of it, until none is left. Then it answers. */
export abstract class PlanActReflectExpert extends Pattern {
  pattern: z.input<typeof planActReflectOptions> = {};

  override build(): ExpertGraph {
    const { maxTasks, maxToolRounds } = this.readPattern(planActReflectOptions);
    const worker = this.toolLoop({ maxToolRounds });
    const nextNode = (done: string[], todo: string[], ctx: RunContext): Command<never, "act" | "conclude"> => {
      ctx.emit("plan", { done, todo });
      return Command({ goto: Send(todo.length > 0 && done.length < maxTasks ? "act" : "conclude", { done, todo }) });
    };

    return new StateGraph({ messages: list<Message>() })
      .addNode(
        "plan",
        async ({ messages }, ctx) => {
          const instruction = `Do not act yet. List the tasks that my request needs, in order: ${maxTasks} at most, and none if you can answer at once.`;
          const request = lastText(messages, "user") ?? "";
          return nextNode([], (await this.#askForTasks(messages, instruction, ctx)) ?? [request], ctx);
        },
        { ends: ["act", "conclude"] },
      )
      .addNode(
        "act",
        async ({ messages, done, todo: [task = "", ...todo] }: PlanState, ctx) => {
          const instruction = `Carry out this task, and only this one. Then say briefly what you found.\n${task}`;
          const id = `task${done.length + 1}`;
          const { update, exit } = await runMember({ id, by: worker, messages, instruction }, ctx);
          if (exit) return escalate(update, exit);
          return Command({ update, goto: Send("reflect", { done: [...done, task], todo }) });
        },
        { ends: ["reflect"] },
      )
      .addNode(
        "reflect",
        async ({ messages, done, todo }: PlanState, ctx) => {
          const instruction = `Tried so far: ${quoted(done)}. Still planned: ${quoted(todo)}.\nJudge the results, and list the tasks that my request still needs: none if you can now answer it.`;
          return nextNode(done, (await this.#askForTasks(messages, instruction, ctx)) ?? todo, ctx);
        },
        { ends: ["act", "conclude"] },
      )
      .addNode("conclude", async ({ messages, done, todo }: PlanState, ctx) => {
        if (todo.length > 0) reportLimit(`${this.name} stopped after ${maxTasks} task(s), before ${quoted(todo)}`, ctx);
        const instruction = done.length > 0 ? "Now answer my request in full, from what you found." : undefined;
        return { messages: [await this.#withoutTools(withInstruction(messages, instruction), callModel, ctx)] };
      })
      .addEdge(START, "plan")
      .compile({ stepLimit: 2 * maxTasks + 2 });
  }

  #withoutTools<T>(
    messages: readonly Message[],
    ask: (call: ModelCall, ctx: RunContext) => Promise<T>,
    ctx: RunContext,
  ): Promise<T> {
    return retryOnOverflow(ctx, async (ctx) =>
      ask({ ...(await this.request(messages, undefined, ctx)), toolChoice: "none" }, ctx),
    );
  }

  /** Returns nothing if the model cannot write a plan. The work then goes on without a new one. */
  async #askForTasks(
    messages: readonly Message[],
    instruction: string,
    ctx: RunContext,
  ): Promise<string[] | undefined> {
    const answer = await this.#withoutTools(
      withInstruction(messages, instruction),
      (call, ctx) => askForJson(call, { schema: plan, maxRepairs: 1 }, ctx),
      ctx,
    );
    if (answer.ok) return answer.value.tasks;
    ctx.reportGap({ reason: `the model of ${this.name} gave a plan that could not be read` });
    return undefined;
  }
}
