import { z } from "zod";
import type { ApprovalFacts, OpenCall, TriggerPolicy } from "../core/calls.ts";
import type { ToolCall } from "../core/message.ts";
import type { SettledResult } from "../core/middleware.ts";
import { failedResult } from "../core/results.ts";
import type { Approval, Tool, ToolContext } from "../core/tool.ts";
import type { JsonObject } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import { abridge } from "../util/text.ts";

const schema = z.object({ approved: z.boolean(), reason: z.string().optional() });

const REPEATS_UNKNOWN =
  "An earlier call with these same arguments may already have taken effect: its outcome is unknown. Approving sends it again.";
const EXPIRED = { approved: false, reason: "nobody answered before the request expired" };

/** How much of a call's arguments the text of an approval quotes. */
export const QUOTED_ARGUMENT_CHARS = 2000;
/** How much it quotes of the tool's description, of the request and of the expert's words. */
const QUOTED_CHARS = 2000;

interface Proposal {
  call: ToolCall;
  tool: Tool;
  /** The arguments, as the tool has parsed them. */
  args: unknown;
  /** Whether an earlier call with these arguments has an unknown outcome. */
  isRepeat: boolean;
}

const keyOf = (tool: Tool): string => `approve/${tool.name}`;

/** Once a person has been shown a call's arguments, those are the only ones that it can be sent with. */
export function approvedArguments(tool: Tool, open: OpenCall): JsonObject | undefined {
  return open.asked(keyOf(tool))?.toolCall?.arguments;
}

/** Gives who approved the call, or else its `denied` result. It pauses the run while people have to decide. */
export async function seekApproval(
  proposal: Proposal,
  open: OpenCall,
  ctx: ToolContext,
): Promise<{ approvedBy: string[] } | { denial: SettledResult }> {
  const { call, tool, args, isRepeat } = proposal;
  const own = await tool.approval?.(args, ctx);
  const demand = open.triggerPolicy ? inTriggersThread(own, proposal, open.triggerPolicy) : own;
  // Once a person has been asked, the answer counts, even if the rule that required it has been removed since.
  if (!demand && !isRepeat && !approvedArguments(tool, open)) return { approvedBy: [] };

  const { note, role, approvers = 1, selfApproval = true } = demand ?? {};
  const expiresInMs = demand?.expiresInMs ?? open.triggerPolicy?.approvalTimeoutMs;
  if (!Number.isInteger(approvers) || approvers < 1) throw new TypeError("approvers must be a whole number from 1");
  const lines = [
    `Run ${tool.name} with ${abridge(encodeJson(call.arguments), QUOTED_ARGUMENT_CHARS)}?`,
    isRepeat && REPEATS_UNKNOWN,
    note,
  ];
  const expiry = expiresInMs ? { afterMs: expiresInMs, answer: EXPIRED } : undefined;
  const question = { text: lines.filter(Boolean).join("\n"), schema, role, expiry };
  const about = factsOf(proposal, { note, approvers, selfApproval }, open);

  // If the rule has become stricter since a question was asked, it is asked again. A no to any of them counts.
  const approvedBy = new Set<string>();
  for (let round = 1; ; round++) {
    const key = keyOfRound(round, tool, role, open);
    const { approved, reason } = await open.ask(key, question, about);
    const cause = `${tool.name} was not approved, and was not run${reason ? `: ${reason}` : ""}`;
    if (!approved) return { denial: failedResult("denied", cause) };
    const { answeredBy = [], role: askedOf } = open.asked(key) ?? {};
    for (const user of answeredBy) approvedBy.add(user);
    const counted = answeredBy.filter((user) => selfApproval || user !== ctx.user);
    const meetsRule = counted.length >= approvers && (role === undefined || role === askedOf);
    if (meetsRule && !open.asked(keyOfRound(round + 1, tool, role, open))) return { approvedBy: [...approvedBy] };
  }
}

/**
 * Whoever can set an alert's label can write to the model, so every write waits for a person, unless the trigger lists the
 * tool. That list does not lift a rule that says who must approve. A sub-agent's own calls come through here too.
 */
function inTriggersThread(
  own: Approval | undefined,
  { tool, args }: Proposal,
  policy: TriggerPolicy,
): Approval | undefined {
  const namesApprovers = own?.role !== undefined || (own?.approvers ?? 1) > 1 || own?.selfApproval === false;
  if (policy.autoApproves?.(tool) && !namesApprovers) return undefined;
  const isWrite = !(tool.readOnly || tool.resumable || tool.changesNothing?.(args));
  return own ?? (isWrite ? { ...tool.defaultApproval } : undefined);
}

function keyOfRound(round: number, tool: Tool, role: string | undefined, open: OpenCall): string {
  if (round === 1) return keyOf(tool);
  // Format 1 named a second question after its role.
  const ofFormat1 = `${keyOf(tool)}/${role}`;
  return round === 2 && open.asked(ofFormat1) ? ofFormat1 : `${keyOf(tool)}#${round}`;
}

/** What is needed to judge the call, for someone who may not be able to read its thread. */
function factsOf({ call, tool, isRepeat }: Proposal, rule: Approval, open: OpenCall): ApprovalFacts {
  const { note, approvers = 1, selfApproval } = rule;
  const { request, explanation } = open.background();
  const quote = (text?: string): string | undefined => (text ? abridge(text, QUOTED_CHARS) : undefined);
  return {
    toolCall: { id: call.id, name: tool.name, server: tool.server, arguments: call.arguments },
    approval: {
      note,
      repeatsUnknown: isRepeat,
      description: quote(tool.description),
      request: quote(request),
      explanation: quote(explanation),
      approvers: approvers > 1 ? approvers : undefined,
      selfApproval: selfApproval ? undefined : false,
    },
    approvedBy: approvers > 1 ? [] : undefined,
  };
}
