import { transformJSONSchema } from "@anthropic-ai/sdk/lib/transform-json-schema";
import type {
  Base64ImageSource,
  ContentBlockParam,
  ImageBlockParam,
  JSONOutputFormat,
  MessageParam,
  Tool,
  ToolChoice,
  ToolResultBlockParam,
} from "@anthropic-ai/sdk/resources/messages";
import type { Image } from "../../core/message.ts";
import type { ModelRequest } from "../../core/model.ts";
import type { JsonObject } from "../../util/json.ts";
import type { JsonSchema } from "../../util/schema.ts";
import type { Quirks } from "../differences.ts";
import { asCount, asObject, asObjects } from "../fields.ts";
import type { Protocol, Replayed } from "../protocol.ts";
import type { ModelSettings } from "../settings.ts";

/** The API demands a limit. Thinking counts towards it. */
const DEFAULT_MAX_TOKENS = 16_384;
const CHOICES = { auto: { type: "auto" }, required: { type: "any" }, none: { type: "none" } } satisfies Record<
  string,
  ToolChoice
>;

/** How a request to the Messages API is written. */
export const messagesRequest: Omit<Protocol, "reader"> = {
  path: "/v1/messages",
  threadField: "messages",
  hasSystemItem: false,
  fields,
  tool: (name, description, parameters): Tool => ({
    name,
    description,
    input_schema: { ...parameters, type: "object" },
  }),
  // Only some models take a system message in the middle of a thread.
  prompt: ({ content }, images = []): MessageParam => ({
    role: "user",
    content: [{ type: "text", text: content }, ...images.map(imageBlock)],
  }),
  reply: (replayed) => [{ role: "assistant", content: blocksOf(replayed) }],
  result({ content, outcome }, callId, images) {
    const block: ToolResultBlockParam = {
      type: "tool_result",
      tool_use_id: callId,
      content: images.length > 0 ? [{ type: "text", text: content }, ...images.map(imageBlock)] : content,
      // A call that may have taken effect must not read as a failure, which would invite another.
      is_error: (outcome !== "ok" && outcome !== "unknown") || undefined,
    };
    return { items: [], userParts: [block] };
  },
};

/**
 * There are two cache marks. The one on the system prompt, which covers the tools too, serves all of an expert's threads.
 * The one at the top is moved by the API to the end of each request, so no earlier message ever changes.
 */
function fields(
  { system, toolChoice, responseSchema }: ModelRequest,
  settings: ModelSettings,
  quirks: Quirks,
): JsonObject {
  const { contextTokens = Infinity, extraBody = {} } = settings;
  const { cache_control: mark = { type: "ephemeral" }, thinking, output_config: output, ...extra } = extraBody;
  const cache_control = (!quirks.has("noCacheControl") && mark) || undefined;
  const format = responseSchema && formatOf(responseSchema);
  const forAnswer = Math.min(DEFAULT_MAX_TOKENS, Math.ceil(contextTokens / 4));
  return {
    max_tokens: settings.maxOutputTokens ?? forAnswer + asCount(asObject(thinking).budget_tokens),
    system: system?.trim() ? [{ type: "text", text: system, cache_control }] : undefined,
    cache_control,
    tool_choice: toolChoice && CHOICES[toolChoice],
    output_config: format ? { ...asObject(output), format } : output,
    thinking: quirks.has("needsThinkingFirst") ? undefined : thinking,
    ...extra,
  };
}

/** The API enforces only closed objects of typed values. Closing an open object would keep the model from filling it. */
function formatOf(schema: JsonSchema): JSONOutputFormat | undefined {
  if (/"additionalProperties":(?!false)/.test(JSON.stringify(schema))) return undefined;
  try {
    return { type: "json_schema", schema: transformJSONSchema(schema) };
  } catch {
    return undefined;
  }
}

/**
 * Puts a message's text and calls back among its thinking blocks, as `readMessage` found them. The text comes from the
 * message and not from `replay`, so what middleware has taken out of it stays out.
 */
function blocksOf({ message: { content }, replay, calls }: Replayed): object[] {
  const uses = calls.map(
    ({ id, name, arguments: input }): ContentBlockParam => ({ type: "tool_use", id, name, input }),
  );
  const layout = asObjects(replay.blocks);
  const isTextIntact = asCount(layout.findLast(({ type }) => type === "text")?.end) === content.length;
  let unplaced = isTextIntact ? "" : content;
  const restOfText = (): object[] => {
    const blocks = textBlocks(unplaced);
    unplaced = "";
    return blocks;
  };
  const placed = layout.flatMap((block) => {
    if (block.type === "tool_use") return [...restOfText(), ...uses.splice(0, 1)];
    if (block.type !== "text") return [block];
    return isTextIntact ? textBlocks(content.slice(asCount(block.start), asCount(block.end))) : restOfText();
  });
  return [...placed, ...restOfText(), ...uses];
}

/** The API refuses a blank block, although its models write them. */
function textBlocks(text: string): ContentBlockParam[] {
  return text.trim() ? [{ type: "text", text }] : [];
}

function imageBlock({ mimeType, base64 }: Image): ImageBlockParam {
  const media_type = mimeType as Base64ImageSource["media_type"];
  return { type: "image", source: { type: "base64", media_type, data: base64 } };
}
