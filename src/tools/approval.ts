import { z } from "zod";
import type { OpenCall } from "../core/calls.ts";
import type { ToolCall } from "../core/message.ts";
import type { SettledResult } from "../core/middleware.ts";
import { failedResult } from "../core/results.ts";
import type { Tool, ToolContext } from "../core/tool.ts";
import type { JsonObject } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import { abridge } from "../util/text.ts";

const schema = z.object({ approved: z.boolean(), reason: z.string().optional() });

const REPEATS_UNKNOWN =
  "An earlier call with these same arguments may already have taken effect: its outcome is unknown. Approving sends it again.";

/** How much of a call's arguments the text of an approval quotes. */
export const QUOTED_ARGUMENT_CHARS = 2000;

const keyOf = (tool: Tool): string => `approve/${tool.name}`;

/** Once a person has been shown a call's arguments, those are the only ones that it can be sent with. */
export function approvedArguments(tool: Tool, open: OpenCall): JsonObject | undefined {
  return open.asked(keyOf(tool))?.toolCall?.arguments;
}

/** Gives nothing if the call may be sent, or its `denied` result. It pauses the run while a person has to decide. */
export async function seekApproval(
  { call, tool, args, isRepeat }: { call: ToolCall; tool: Tool; args: unknown; isRepeat: boolean },
  open: OpenCall,
  ctx: ToolContext,
): Promise<SettledResult | undefined> {
  const demand = await tool.approval?.(args, ctx);
  // Once a person has been asked, the answer counts, even if the rule that required it has been removed since.
  if (!demand && !isRepeat && !approvedArguments(tool, open)) return undefined;

  const text = [
    `Run ${tool.name} with ${abridge(encodeJson(call.arguments), QUOTED_ARGUMENT_CHARS)}?`,
    isRepeat && REPEATS_UNKNOWN,
    demand?.note,
  ];
  const expiry = demand?.expiresInMs
    ? { afterMs: demand.expiresInMs, answer: { approved: false, reason: "nobody answered before the request expired" } }
    : undefined;
  const question = { text: text.filter(Boolean).join("\n"), schema, role: demand?.role, expiry };
  const about = {
    toolCall: { id: call.id, name: tool.name, server: tool.server, arguments: call.arguments },
    approval: { note: demand?.note, repeatsUnknown: isRepeat },
  };
  const first = await open.ask(keyOf(tool), question, about);
  const needsRole = question.role !== undefined && question.role !== open.asked(keyOf(tool))?.role;
  // If the rule has begun to require a role since the question was asked, someone with that role is asked too.
  const { approved, reason } =
    first.approved && needsRole ? await open.ask(`${keyOf(tool)}/${question.role}`, question, about) : first;
  return approved
    ? undefined
    : failedResult("denied", `${tool.name} was not approved, and was not run${reason ? `: ${reason}` : ""}`);
}
