import type { RunContext } from "../core/context.ts";
import type { Gap } from "../core/gap.ts";
import type { Message } from "../core/message.ts";
import type { ModelCall } from "../core/middleware.ts";
import { DEFAULT_MAX_TOOLS, type Model } from "../core/model.ts";
import { GAPS } from "../core/ports.ts";
import type { ToolSource } from "../core/tool.ts";
import { Toolset } from "../tools/toolset.ts";
import { callModel, type ReasonerCall } from "./call-model.ts";
import { withNews } from "./context/addenda.ts";
import { compact } from "./context/compaction.ts";
import { describeGaps } from "./context/describe-gaps.ts";
import { retryOnOverflow } from "./context/overflow.ts";
import { withServerInstructions } from "./context/server-instructions.ts";
import { showAttachments } from "./context/show-attachments.ts";
import { logSetup } from "./log-setup.ts";
import { findRepetition } from "./repetition.ts";

export type Prompt = string | ((ctx: RunContext) => string | Promise<string>);

export type Reasoner = (
  state: { readonly messages: readonly Message[] },
  ctx: RunContext,
) => Promise<{ messages: Message[] }>;

interface ReasonerParts {
  model: Model;
  prompt?: Prompt;
  tools?: ToolSource;
}

/** A node that shows a model the thread and the tools of this step, and adds its message. */
export function makeReasonerNode(parts: ReasonerParts): Reasoner {
  return async ({ messages }, ctx) => ({
    messages: [await retryOnOverflow(ctx, async (ctx) => callModel(await reasonerCall(parts, messages, ctx), ctx))],
  });
}

/** Builds the request that a reasoner sends at this step. It begins as the last one did, unless it had to be compacted. */
export async function reasonerCall(
  { model, prompt = "", tools = [] }: ReasonerParts,
  thread: readonly Message[],
  ctx: RunContext,
): Promise<ReasonerCall> {
  const messages = await showAttachments(thread, model, ctx);
  const { window, maxTools = DEFAULT_MAX_TOOLS } = model;
  // The tools are read before the gaps, because reading them is what finds the servers that are down.
  const toolset = await Toolset.of(tools, ctx);
  const offered = await toolset.offer(messages, maxTools, window !== undefined);
  const system = withServerInstructions(typeof prompt === "function" ? await prompt(ctx) : prompt, offered);
  logSetup(model, system, toolset.all, ctx);
  const call = { model, system, messages, tools: offered.length > 0 ? offered : undefined };
  if (!window) return withNewsInPrompt(call, GAPS.of(ctx)());

  const compacted = await compact(call, window, ctx);
  // This looks at all the messages, since a summary may hide the steps that are being repeated.
  const repetition = call.tools && findRepetition(messages);
  const told = await withNews({ ...compacted, gaps: GAPS.of(ctx)() }, repetition?.advice, ctx);
  return { ...told, repetition: repetition ? { ...repetition, advice: undefined } : false };
}

/** A model that `getModel` did not make reads no addenda, so its prompt has today's date and the gaps. */
function withNewsInPrompt(call: ModelCall, gaps: Gap[]): ModelCall {
  const today = `Today is ${new Date().toISOString().slice(0, 10)} (UTC).`;
  return { ...call, gaps, system: [call.system, today, describeGaps(gaps)].filter(Boolean).join("\n\n") };
}
