import { z } from "zod";
import { delta, fails, finish, provider, streams } from "../provider.ts";

// Stand-ins for OpenAI's two APIs that refuse what their types rule out, and for the servers that imitate them.

const typed = (type, fields) => z.strictObject({ type: z.literal(type), ...fields });
const name = z.string().regex(/^[\w-]{1,64}$/);
const id = z.string().min(1).max(40);
const parameters = z.looseObject({ type: z.literal("object"), properties: z.looseObject({}) });
const spec = { name, description: z.string(), parameters };
const common = {
  model: z.string(),
  stream: z.literal(true),
  tool_choice: z.enum(["auto", "required", "none"]).optional(),
};

const chatCall = z.looseObject({
  id,
  type: z.literal("function"),
  function: z.strictObject({ name, arguments: z.string() }),
});
const chatRequest = z.strictObject({
  ...common,
  messages: z.array(
    z.union([
      z.strictObject({ role: z.enum(["system", "user"]), content: z.union([z.string().min(1), z.array(z.any())]) }),
      z.looseObject({
        role: z.literal("assistant"),
        content: z.string().nullable(),
        tool_calls: z.array(chatCall).min(1).optional(),
      }),
      z.strictObject({ role: z.literal("tool"), tool_call_id: id, content: z.string() }),
    ]),
  ),
  tools: z.array(typed("function", { function: z.strictObject(spec) })).optional(),
  stream_options: z.strictObject({ include_usage: z.boolean() }).optional(),
  response_format: typed("json_schema", { json_schema: z.strictObject({ name, schema: parameters }) }).optional(),
});
const responsesRequest = z.strictObject({
  ...common,
  input: z.array(
    z.union([
      typed("message", { role: z.enum(["system", "user", "assistant"]), content: z.string().min(1) }),
      typed("function_call", { call_id: id, name, arguments: z.string() }),
      typed("function_call_output", { call_id: id, output: z.string() }),
      typed("reasoning", { id, summary: z.array(z.any()), encrypted_content: z.string() }),
    ]),
  ),
  tools: z.array(typed("function", { ...spec, strict: z.boolean() })).optional(),
  store: z.literal(false),
  include: z.array(z.literal("reasoning.encrypted_content")).optional(),
});

function faultOf(body) {
  const [issue] = (body.input ? responsesRequest : chatRequest).safeParse(body).error?.issues ?? [];
  if (issue) return `${issue.path.join(".")}: ${issue.message}`;
  const open = new Set();
  for (const item of body.input ?? body.messages) {
    const answered = item.tool_call_id ?? (item.type === "function_call_output" && item.call_id);
    if (answered ? !open.delete(answered) : open.size > 0 && !item.call_id) return "a call and its result do not pair";
    for (const call of item.tool_calls ?? (item.type === "function_call" ? [item] : []))
      open.add(call.id ?? call.call_id);
  }
  return open.size > 0 ? "a call has no result" : undefined;
}

/** A reply of either API with this text, or with a call of the first tool if there is no text. */
export const answers = (content) => (res, body) => {
  const { name } = body.tools?.[0].function ?? body.tools?.[0] ?? {};
  const call = { name, arguments: "{}" };
  const output = [content ? { type: "message", content: [{ text: content }] } : { type: "function_call", ...call }];
  const fields = content ? { content } : { tool_calls: [{ index: 0, id: "theirs", function: call }] };
  return (
    body.input ? streams({ type: "response.completed", response: { output } }) : streams(delta(fields), finish())
  )(res);
};

/**
 * Answers each valid request with the next of `handlers`. `rule` is one server's own: it gives the words of a refusal, or a
 * handler that refuses, for a request that the server does not take.
 */
export async function strictServer(rule, ...handlers) {
  const [accepted, refusals] = [[], []];
  const server = await provider((res, body) => {
    const fault = faultOf(body) ?? rule?.(body);
    if (!fault) return (handlers[Math.min(accepted.push(body), handlers.length) - 1] ?? answers("Fine."))(res, body);
    refusals.push(fault);
    return (typeof fault === "string" ? fails(400, fault) : fault)(res);
  });
  return { ...server, accepted, refusals };
}
