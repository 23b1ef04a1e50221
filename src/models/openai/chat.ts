import type { ChatCompletionAssistantMessageParam, ChatCompletionTool } from "openai/resources/chat/completions";
import type { Image } from "../../core/message.ts";
import { type JsonObject, parseObject } from "../../util/json.ts";
import { FOREIGN_CALL_SIGNATURE, type Quirks, REASONING_FIELDS } from "../differences.ts";
import { asArguments, asObject, asObjects, asText, toJson } from "../fields.ts";
import type { PartialCall, PartialReply } from "../partial-reply.ts";
import type { Protocol, Replayed } from "../protocol.ts";
import { providerError, retryableError } from "../provider-error.ts";
import { readOpenAiUsage } from "../read-usage.ts";
import { dataUrl, IMAGE_CAPTION } from "./images.ts";
import { keepReasoning } from "./keep-reasoning.ts";

const textPart = (text: string): object => ({ type: "text", text });
const imagePart = (image: Image): object => ({ type: "image_url", image_url: { url: dataUrl(image) } });

/** The Chat Completions API. The reader tolerates the deviations of the many servers that imitate it. */
export const chat: Protocol = {
  path: "/chat/completions",
  threadField: "messages",
  hasSystemItem: true,
  fields: ({ toolChoice, responseSchema: schema }, { temperature, maxOutputTokens, extraBody }, quirks) => ({
    temperature,
    stream_options: quirks.has("noStreamOptions") ? undefined : { include_usage: true },
    tool_choice: toolChoice,
    response_format: schema && { type: "json_schema", json_schema: { name: "answer", schema } },
    [quirks.has("noMaxTokens") ? "max_completion_tokens" : "max_tokens"]: maxOutputTokens,
    ...extraBody,
  }),
  tool: (name, description, parameters): ChatCompletionTool => ({
    type: "function",
    function: { name, description, parameters },
  }),
  prompt: ({ role, content }, images = []) => ({
    role,
    content: images.length > 0 ? [textPart(content), ...images.map(imagePart)] : content,
  }),
  reply: (replayed, quirks) => [assistantParam(replayed, quirks)],
  result: ({ role, content }, callId, images) => ({
    items: [{ role, tool_call_id: callId, content }],
    userParts: images.flatMap((image) => [textPart(IMAGE_CAPTION), imagePart(image)]),
  }),
  reader,
};

function assistantParam({ message, replay, calls }: Replayed, quirks: Quirks): ChatCompletionAssistantMessageParam {
  const { role, content } = message;
  // A refusal that names the field can suggest both quirks, and the second is tried only if the first did not help.
  const needsField = quirks.has("needsReasoningField") && !quirks.has("noReasoningFields");
  const reasoning: JsonObject = needsField ? { reasoning_content: "" } : {};
  for (const field of REASONING_FIELDS) if (replay[field]) reasoning[field] = replay[field];
  if (calls.length === 0) return { role, content, ...reasoning };
  // Gemini signs only the first call of a message.
  const signatures = asObject(replay.signatures ?? (quirks.has("needsCallSignature") && { 0: FOREIGN_CALL_SIGNATURE }));
  const tool_calls = calls.map(({ id, name, arguments: args }, position) => ({
    id,
    type: "function" as const,
    function: { name, arguments: toJson(args) },
    extra_content: signatures[position],
  }));
  const blank = quirks.has("noNullContent") ? "" : null;
  return { role, content: content.trim() ? content : blank, tool_calls, ...reasoning };
}

function reader(reply: PartialReply): (chunk: JsonObject) => void {
  const calls = new CallAssembler(reply);
  return (chunk) => {
    if (chunk.error || chunk.object === "error") throw providerError(chunk);
    reply.identify(chunk);
    if (chunk.usage) reply.usage = readOpenAiUsage(chunk.usage);
    const choice = asObject(Array.isArray(chunk.choices) && chunk.choices[0]);
    // `message` comes from servers that ignore `stream`.
    const delta = asObject(choice.delta ?? choice.message);
    reply.addText(Array.isArray(delta.content) ? textOfParts(delta.content) : asText(delta.content));
    reply.refusal += asText(delta.refusal);
    keepReasoning(reply, delta);
    if (reply.replay) reply.otherChars += asText(delta.reasoning_content || delta.reasoning).length;
    if (delta.tool_calls) for (const fragment of asObjects(delta.tool_calls)) calls.add(fragment);
    if (choice.error) throw providerError({ error: choice.error });
    if (!choice.finish_reason) return;
    reply.reported.finishReason = asText(choice.finish_reason);
    reply.stopReason = stopReasonOf(reply.reported.finishReason);
  };
}

function textOfParts(parts: unknown): string {
  return asObjects(parts).reduce((text, part) => text + asText(part.text), "");
}

function stopReasonOf(reason: string): PartialReply["stopReason"] {
  if (/error|abort|insufficient|malformed/i.test(reason)) throw retryableError(`the stream ended with "${reason}"`);
  if (/length|max_tokens/i.test(reason)) return "length";
  return /filter|safety|refusal|recitation|prohibited/i.test(reason) ? "content_filter" : "stop";
}

interface StreamedCall extends PartialCall {
  id: string;
  index: unknown;
  /** Whether the call's name has come again since the last piece of its arguments. */
  isNameRepeated?: boolean;
}

/** Puts calls together from fragments, trusting neither their `index` nor their `id` alone. */
class CallAssembler {
  readonly #calls: StreamedCall[] = [];

  constructor(private readonly reply: PartialReply) {}

  add(fragment: JsonObject): void {
    const { name, arguments: args } = asObject(fragment.function);
    const index = fragment.index ?? undefined;
    const piece = { id: asText(fragment.id), index, name: asText(name), arguments: asArguments(args) };
    const candidates = this.#calls.filter((call) => index === undefined || call.index === index);
    let call = candidates.findLast(({ id }) => id && id === piece.id) ?? candidates.at(-1);

    // Some servers close a call by sending all of it once more.
    const isSame = piece.id && piece.id === call?.id && piece.name === call.name && piece.arguments === call.arguments;
    const isResent = isSame && parseObject(piece.arguments);
    if (call && (isResent || !startsAnother(piece, call))) {
      call.name ||= piece.name;
      call.id ||= piece.id;
      if (!isResent) call.arguments += piece.arguments;
      call.isNameRepeated = !piece.arguments && (call.isNameRepeated || piece.name !== "");
    } else if (piece.id || piece.name || piece.arguments) {
      call = { ...piece, name: piece.name || (call?.isNameRepeated ? call.name : "") };
      this.#calls.push(call);
      this.reply.calls.push(call);
    }
    if (call && fragment.extra_content) {
      const { replay = {} } = this.reply;
      const signatures = { ...asObject(replay.signatures), [this.#calls.indexOf(call)]: fragment.extra_content };
      this.reply.replay = { ...replay, signatures };
    }
  }
}

function startsAnother(piece: StreamedCall, call: StreamedCall): boolean {
  const isComplete = (): boolean => parseObject(call.arguments) !== undefined;
  if (piece.name && call.name && piece.name !== call.name) return true;
  // A few servers give every piece of the arguments an id of its own.
  if (piece.id && call.id && piece.id !== call.id) return piece.name !== "" || isComplete();
  return Boolean(piece.name || call.isNameRepeated) && piece.arguments.trimStart().startsWith("{") && isComplete();
}
