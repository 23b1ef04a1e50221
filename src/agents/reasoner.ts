import type { RunContext } from "../core/context.ts";
import type { Gap } from "../core/gap.ts";
import type { Message } from "../core/message.ts";
import type { ModelCall } from "../core/middleware.ts";
import { DEFAULT_MAX_TOOLS, type Model } from "../core/model.ts";
import { GAPS } from "../core/ports.ts";
import type { ToolSource } from "../core/tool.ts";
import { Toolset } from "../tools/toolset.ts";
import { callModel } from "./call-model.ts";

const MAX_GAPS_IN_PROMPT = 20;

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
  return async ({ messages }, ctx) => ({ messages: [await callModel(await reasonerCall(parts, messages, ctx), ctx)] });
}

/** Builds the request that a reasoner sends at this step. */
export async function reasonerCall(
  { model, prompt = "", tools = [] }: ReasonerParts,
  messages: readonly Message[],
  ctx: RunContext,
): Promise<ModelCall> {
  // The tools are read before the gaps, because reading them is what finds the servers that are down.
  const offered = await (await Toolset.of(tools, ctx)).offer(messages, model.maxTools ?? DEFAULT_MAX_TOOLS);
  const own = typeof prompt === "function" ? await prompt(ctx) : prompt;
  const gaps = GAPS.of(ctx)();
  return { model, system: systemPrompt(own, gaps), gaps, messages, tools: offered.length > 0 ? offered : undefined };
}

/** The author's prompt, today's date, and what the run has found missing so far. */
function systemPrompt(own: string, gaps: Gap[]): string {
  const today = `Today is ${new Date().toISOString().slice(0, 10)} (UTC).`;
  return [own, today, describeGaps(gaps)].filter(Boolean).join("\n\n");
}

function describeGaps(gaps: Gap[]): string {
  const lines = new Set(
    gaps.map(
      ({ server, tool, reason }) => `- ${tool ? `A call of ${tool}: ` : server ? `Server ${server}: ` : ""}${reason}`,
    ),
  );
  if (lines.size === 0) return "";
  return [
    "What you have to go on has gaps. Say so wherever they bear on your answer:",
    ...[...lines].slice(0, MAX_GAPS_IN_PROMPT),
  ].join("\n");
}
