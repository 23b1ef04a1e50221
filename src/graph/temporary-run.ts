import type { Identity, RunContext } from "../core/context.ts";
import { START } from "../core/control.ts";
import { BelayError } from "../core/errors.ts";
import type { Interrupt } from "../core/events.ts";
import type { Gap } from "../core/gap.ts";
import type { Logger } from "../core/logger.ts";
import type { Message } from "../core/message.ts";
import type { Middleware } from "../core/middleware.ts";
import { MemoryLog } from "../runs/memory-log.ts";
import { Runs } from "../runs/runs.ts";
import type { JsonObject } from "../util/json.ts";
import { list } from "./channels.ts";
import { GraphProgram } from "./graph-program.ts";
import { StateGraph } from "./state-graph.ts";

export interface TemporaryRun {
  /** Gives the run its state and its middleware. None of its nodes runs. */
  program: GraphProgram;
  expert: string;
  caller: Identity & { token?: string };
  context?: JsonObject;
  logger?: Logger;
  /** The text of a user's message, for middleware that expects one. */
  message?: string;
  /** Answers a question that `work` asks. Without this, a question is an error. */
  answer?(question: Interrupt): Promise<unknown>;
}

/** A program of one empty step and no middleware. It has the state and the services of `like`, or else only `messages`. */
export function oneStep(like?: GraphProgram): GraphProgram {
  const { plan } = new StateGraph({ messages: list<Message>() })
    .addNode("step", () => {})
    .addEdge(START, "step")
    .compile().program;
  return new GraphProgram({ ...plan, schema: like?.plan.schema ?? plan.schema }, [], like?.services);
}

/**
 * Gives `work` the context of a run that is stored nowhere, such as to list an expert's tools or to call one by hand.
 * It takes the place of the graph's first step, and the run ends there.
 */
export async function inTemporaryRun<T>(
  { program: graph, expert, caller, context, logger, message, answer }: TemporaryRun,
  work: (ctx: RunContext) => Promise<T>,
): Promise<{ value: T; gaps: Gap[] }> {
  let done: { value: T } | undefined;
  const firstStep: Middleware = {
    innermost: true,
    async node({ index }, ctx) {
      if (index === 0) done = { value: await work(ctx) };
      return { updates: [], jump: { to: [] } };
    },
  };
  const program = graph.within([firstStep], graph.services);
  const runs = new Runs({ log: new MemoryLog(), logger, resolve: () => ({ program, callerToken: caller.token }) });
  const input = message === undefined ? {} : { messages: [{ role: "user", content: message } as const] };
  let reply = await (await runs.submit({ caller, expert, program, input, context })).reply();
  while (answer && reply.status === "interrupted") {
    const answers: JsonObject = {};
    for (const question of reply.interrupts) answers[question.id] = await answer(question);
    const key = { tenant: caller.tenant, threadId: reply.threadId };
    reply = await (await runs.answer(key, () => ({ answers, by: caller.user }))).reply();
  }
  const { status, gaps, error, interrupts } = reply;
  if (done && status === "completed") return { ...done, gaps };
  if (error) throw new BelayError(error.code, `the run failed: ${error.message}`);
  const why = interrupts[0] ? `paused to ask "${interrupts[0].text}"` : "ended before its first step";
  throw new BelayError("invalid_request", `the run ${why}`);
}
