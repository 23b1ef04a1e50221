import type { FunctionTool, ResponseInputContent, ResponseInputItem } from "openai/resources/responses/responses";
import type { Image } from "../../core/message.ts";
import type { JsonObject } from "../../util/json.ts";
import { asArguments, asObject, asObjects, asText, toJson } from "../fields.ts";
import type { PartialReply } from "../partial-reply.ts";
import type { Protocol, Replayed } from "../protocol.ts";
import { providerError, retryableError } from "../provider-error.ts";
import { readOpenAiUsage } from "../read-usage.ts";
import { dataUrl, IMAGE_CAPTION } from "./images.ts";

const textPart = (text: string): ResponseInputContent => ({ type: "input_text", text });
const imagePart = (image: Image): ResponseInputContent => ({
  type: "input_image",
  image_url: dataUrl(image),
  detail: "auto",
});

/** The Responses API, used without state on the provider's side: the thread's log is the only history. */
export const responses: Protocol = {
  path: "/responses",
  threadField: "input",
  hasSystemItem: true,
  fields: ({ toolChoice, responseSchema: schema }, { temperature, maxOutputTokens, extraBody }, quirks) => ({
    temperature,
    store: false,
    include: quirks.has("noEncryptedReasoning") ? undefined : ["reasoning.encrypted_content"],
    tool_choice: toolChoice,
    text: schema && { format: { type: "json_schema", name: "answer", schema, strict: false } },
    max_output_tokens: maxOutputTokens,
    ...extraBody,
  }),
  // Strict mode, the default here, would make every optional parameter a required one.
  tool: (name, description, parameters): FunctionTool => ({
    type: "function",
    name,
    description,
    parameters,
    strict: false,
  }),
  prompt: ({ role, content }, images = []): ResponseInputItem => ({
    type: "message",
    role,
    content: images.length > 0 ? [textPart(content), ...images.map(imagePart)] : content,
  }),
  reply: (replayed) => [...asObjects(replayed.replay.reasoning), ...replyItems(replayed)],
  result: ({ content }, callId, images) => ({
    items: [{ type: "function_call_output", call_id: callId, output: content }],
    userParts: images.flatMap((image) => [textPart(IMAGE_CAPTION), imagePart(image)]),
  }),
  reader,
};

function replyItems({ message: { role, content }, replay: { phase }, calls }: Replayed): ResponseInputItem[] {
  const known = phase === "commentary" || phase === "final_answer" ? phase : undefined;
  const all: ResponseInputItem[] = content.trim() ? [{ type: "message", role, content, phase: known }] : [];
  for (const { id, name, arguments: args } of calls)
    all.push({ type: "function_call", call_id: id, name, arguments: toJson(args) });
  return all;
}

/** Reads the text from deltas, and everything else from finished items, because servers differ less in those. */
function reader(reply: PartialReply): (event: JsonObject) => void {
  const finished: JsonObject[] = [];
  let currentItemId: unknown;
  return (event) => {
    switch (event.type) {
      case "response.output_text.delta":
        if (reply.text && currentItemId !== event.item_id) reply.addText("\n\n");
        currentItemId = event.item_id;
        reply.addText(asText(event.delta));
        return;
      case "response.refusal.delta":
        reply.refusal += asText(event.delta);
        return;
      case "response.output_item.done":
        finished.push(asObject(event.item));
        return;
      case "response.completed":
      case "response.incomplete":
      case "response.failed":
        return close(reply, { status: event.type.slice("response.".length), ...asObject(event.response) }, finished);
      default:
        reply.otherChars += asText(event.delta).length;
        // A server that ignores `stream` sends the bare response.
        if (event.object === "response") close(reply, event, finished);
        else if (event.type === "error" || event.error) throw providerError(event);
    }
  };
}

function close(reply: PartialReply, response: JsonObject, finished: JsonObject[]): void {
  if (response.error) throw providerError({ error: response.error });
  const { status = "completed" } = response;
  if (status !== "completed" && status !== "incomplete")
    throw retryableError(`the response ended as "${asText(status)}"`);
  const listed = asObjects(response.output);
  const output = listed.length >= finished.length ? listed : finished;
  const ofType = (type: string): JsonObject[] => output.filter((item) => item.type === type);

  const parts = ofType("message").flatMap((item) => asObjects(item.content));
  if (!reply.text) reply.addText(parts.map((part) => asText(part.text)).join(""));
  reply.refusal ||= parts.map((part) => asText(part.refusal)).join("");
  for (const call of ofType("function_call")) {
    reply.calls.push({ name: asText(call.name), arguments: asArguments(call.arguments) });
  }
  // An item with no content of its own only points to state that the provider was asked not to keep.
  const reasoning = ofType("reasoning").filter((item) => item.encrypted_content || asObjects(item.content).length > 0);
  const phase = ofType("message").at(-1)?.phase;
  if (reasoning.length > 0 || phase) reply.replay = { reasoning, phase };

  reply.identify(response);
  reply.usage = readOpenAiUsage(response.usage);
  const filtered = asObject(response.incomplete_details).reason === "content_filter";
  reply.stopReason = status === "completed" ? "stop" : filtered ? "content_filter" : "length";
  reply.isClosed = true;
}
