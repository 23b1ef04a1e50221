import { createHash, randomBytes } from "node:crypto";
import { text } from "node:stream/consumers";
import { getModel } from "belay";
import { z } from "zod";
import { listen } from "../../listen.ts";

// A stand-in for the Messages API that refuses what the SDK's types and the API's documentation rule out.

const cache_control = z.strictObject({ type: z.literal("ephemeral"), ttl: z.enum(["5m", "1h"]).optional() }).optional();
const block = (type, fields) => z.strictObject({ type: z.literal(type), ...fields });
const id = z.string().regex(/^[\w-]+$/);
const textBlock = block("text", { text: z.string().regex(/\S/, "must contain non-whitespace text"), cache_control });
const media_type = z.enum(["image/jpeg", "image/png", "image/gif", "image/webp"]);
const image = block("image", { source: block("base64", { media_type, data: z.base64() }), cache_control });
const toolResult = block("tool_result", {
  tool_use_id: id,
  content: z.union([z.string().min(1), z.array(z.union([textBlock, image]))]),
  is_error: z.boolean().optional(),
  cache_control,
});
const toolUse = block("tool_use", { id, name: z.string().min(1), input: z.looseObject({}), cache_control });
const thinking = block("thinking", { thinking: z.string(), signature: z.string() });
const redacted = block("redacted_thinking", { data: z.string() });
const turn = (role, ...blocks) => z.strictObject({ role: z.literal(role), content: z.array(z.union(blocks)).min(1) });
const tool = z.strictObject({
  name: z.string().regex(/^[\w-]{1,64}$/),
  description: z.string(),
  input_schema: z.looseObject({ type: z.literal("object"), anyOf: z.never().optional(), oneOf: z.never().optional() }),
});
const closed = z.looseObject({ additionalProperties: z.literal(false) });
const request = z.strictObject({
  model: z.string(),
  max_tokens: z.int().positive(),
  stream: z.literal(true),
  system: z.array(textBlock).optional(),
  messages: z
    .array(
      z.union([turn("user", textBlock, image, toolResult), turn("assistant", textBlock, toolUse, thinking, redacted)]),
    )
    .min(1),
  tools: z.array(tool).optional(),
  tool_choice: z.strictObject({ type: z.enum(["auto", "any", "none"]) }).optional(),
  thinking: z.union([block("adaptive", {}), block("enabled", { budget_tokens: z.int().min(1024) })]).optional(),
  output_config: z
    .strictObject({ effort: z.string().optional(), format: block("json_schema", { schema: closed }).optional() })
    .optional(),
  cache_control,
});

const idsOf = (message, type, key) =>
  message?.content.filter((each) => each.type === type).map((each) => each[key]) ?? [];

/** A signature holds only for its own text, after the same prompt, tools and messages. */
function signatureOf({ system, tools, messages }, at, thought) {
  return createHash("sha256")
    .update(JSON.stringify([system, tools, messages.slice(0, at), thought]))
    .digest("base64");
}

function faultOf(body) {
  const [issue] = request.safeParse(body).error?.issues ?? [];
  if (issue) return `${issue.path.join(".")}: ${issue.message}`;
  const { messages, thinking } = body;
  if (JSON.stringify(body).split('"cache_control"').length > 5)
    return "A maximum of 4 blocks with cache_control may be provided.";
  if (messages[0].role !== "user") return 'messages: first message must use the "user" role';
  if (messages.at(-1).role !== "user") return "This model does not support assistant message prefill.";
  if (body.tool_choice && !body.tools) return "tool_choice may only be specified while providing tools";
  const uses = messages.flatMap((message) => idsOf(message, "tool_use", "id"));
  if (new Set(uses).size < uses.length) return "`tool_use` ids must be unique";
  for (const [at, message] of messages.entries()) {
    const asked = idsOf(messages[at - 1], "tool_use", "id");
    const leading = message.content.slice(0, asked.length).map((each) => each.tool_use_id);
    if (`${asked}` !== `${leading}` || idsOf(message, "tool_result").length !== asked.length)
      return `messages.${at}: each \`tool_use\` must have one \`tool_result\` block at the start of the next message`;
    const isVoid = (each) => each.type === "thinking" && each.signature !== signatureOf(body, at, each.thinking);
    if (message.content.some(isVoid)) return `messages.${at}.content.0: Invalid \`signature\` in \`thinking\` block`;
  }
  if (thinking?.type !== "enabled") return undefined;
  if (body.max_tokens <= thinking.budget_tokens) return "`max_tokens` must be greater than `thinking.budget_tokens`";
  if (body.tool_choice?.type === "any") return "Thinking may not be enabled when tool_choice forces tool use.";
  if (idsOf(messages.at(-1), "tool_result").length > 0 && !messages.at(-2).content[0].type.endsWith("thinking"))
    return "When `thinking` is enabled, a final `assistant` message must start with a thinking block.";
  return undefined;
}

const halves = (whole) => [whole.slice(0, whole.length >> 1), whole.slice(whole.length >> 1)];

function* eventsOf({ content, stop_reason, stop_details, usage }) {
  const counted = { input_tokens: 20, output_tokens: 1, ...usage };
  const message = { id: "msg_1", type: "message", model: "claude-exact", content: [], stop_reason: null };
  yield { type: "message_start", message: { ...message, usage: { ...counted, output_tokens: 1 } } };
  yield { type: "ping" };
  for (const [index, { json, ...each }] of content.entries()) {
    const [empty, deltas] = {
      text: () => [{ text: "" }, halves(each.text).map((text) => ({ type: "text_delta", text }))],
      thinking: () => [
        { thinking: "", signature: "" },
        [
          ...halves(each.thinking).map((thinking) => ({ type: "thinking_delta", thinking })),
          { type: "signature_delta", signature: each.signature },
        ],
      ],
      redacted_thinking: () => [{}, []],
      tool_use: () => [
        { input: {} },
        halves(json ?? JSON.stringify(each.input)).map((partial_json) => ({ type: "input_json_delta", partial_json })),
      ],
    }[each.type]();
    yield { type: "content_block_start", index, content_block: { ...each, ...empty } };
    for (const delta of deltas) yield { type: "content_block_delta", index, delta };
    yield { type: "content_block_stop", index };
  }
  const { output_tokens, output_tokens_details } = counted;
  const last = { input_tokens: null, cache_read_input_tokens: null, output_tokens, output_tokens_details };
  yield { type: "message_delta", delta: { stop_reason, stop_details }, usage: last };
  yield { type: "message_stop" };
}

export const events = (...all) =>
  all.map((event) => `event: ${event.type}\ndata: ${JSON.stringify(event)}\n\n`).join("");
export const errorOf = (type, message, more = {}) => ({ type: "error", error: { type, message, ...more } });

export const said = (text) => ({ type: "text", text });
export const thought = (thinking) => ({ type: "thinking", thinking });
export const use = (name, input = {}, more = {}) => ({ type: "tool_use", name, input, ...more });

/**
 * Answers each valid request with the next of `replies`, and all further ones with the last. A reply is a list of blocks,
 * an object with `content` and other fields of a message, or a function that writes the response itself.
 */
export async function anthropic(...replies) {
  const [requests, refusals, sent] = [[], [], []];
  const { url: baseUrl } = await listen(async (req, res) => {
    const raw = await text(req);
    const body = JSON.parse(raw);
    const isSound = req.url === "/v1/messages" && req.headers["anthropic-version"];
    const fault = isSound ? faultOf(body) : "unknown route or version";
    if (fault) {
      refusals.push(fault);
      return res.writeHead(400).end(JSON.stringify(errorOf("invalid_request_error", fault)));
    }
    const reply = replies[Math.min(requests.push({ headers: req.headers, body, raw }), replies.length) - 1];
    if (typeof reply === "function") return reply(res);
    const content = (reply.content ?? reply).map((each) => ({
      ...(each.type === "tool_use" && { id: `toolu_${randomBytes(12).toString("hex")}` }),
      ...each,
      ...(each.type === "thinking" && { signature: signatureOf(body, body.messages.length, each.thinking) }),
    }));
    sent.push(content);
    const stop_reason = content.some(({ type }) => type === "tool_use") ? "tool_use" : "end_turn";
    res.writeHead(200, { "content-type": "text/event-stream" });
    res.end(events(...eventsOf({ stop_reason, ...reply, content })));
  });
  const settings = { provider: "anthropic", baseUrl, apiKey: "anthropic-secret" };
  return { baseUrl, settings, requests, refusals, sent, model: (more = {}) => getModel({ ...settings, ...more }) };
}
