import type { StopReason } from "@anthropic-ai/sdk/resources/messages";
import type { JsonObject } from "../../util/json.ts";
import { asArguments, asCount, asObject, asObjects, asText } from "../fields.ts";
import type { PartialCall, PartialReply } from "../partial-reply.ts";
import { providerError, retryableError } from "../provider-error.ts";
import { withParts } from "../read-usage.ts";

/** A reason that is not listed may be newer than this code, so its reply is not taken to be whole. */
const STOP_REASONS = new Map<string, PartialReply["stopReason"]>([
  ["end_turn", "stop"],
  ["stop_sequence", "stop"],
  ["tool_use", "stop"],
  ["max_tokens", "length"],
  ["refusal", "content_filter"],
] satisfies [StopReason, PartialReply["stopReason"]][]);

interface Block {
  /** What is stored of the block: all of a thinking block, and of any other only its place. */
  kept: JsonObject;
  call?: PartialCall;
  /** Whether the call's arguments come in deltas, and so are not those that it began with. */
  hasDeltas?: boolean;
}

/** Returns the function that applies each event of one stream of the Messages API to `reply`. */
export function readMessage(reply: PartialReply): (event: JsonObject) => void {
  const blocks: Block[] = [];
  const byIndex = new Map<unknown, Block>();
  const usage: JsonObject = {};

  function open(index: unknown, content: JsonObject): void {
    const { type } = content;
    const block: Block = { kept: { type } };
    if (type === "thinking" || type === "redacted_thinking") block.kept = { ...content };
    else if (type === "tool_use") {
      block.call = { id: asText(content.id), name: asText(content.name), arguments: asArguments(content.input) };
      reply.calls.push(block.call);
    } else if (type === "text") {
      if (reply.text.trim() && blocks.at(-1)?.kept.type !== "text") reply.addText("\n\n");
      block.kept.start = reply.text.length;
      extend(block, { text: content.text });
    } else return;
    blocks.push(block);
    byIndex.set(index, block);
  }

  function extend(block: Block, delta: JsonObject): void {
    const { kept, call } = block;
    if (kept.type === "text") {
      reply.addText(asText(delta.text));
      kept.end = reply.text.length;
    } else if (kept.type === "thinking") {
      reply.otherChars += asText(delta.thinking).length;
      kept.thinking = asText(kept.thinking) + asText(delta.thinking);
      kept.signature = asText(kept.signature) + asText(delta.signature);
    } else if (call && delta.partial_json) {
      call.arguments = (block.hasDeltas ? call.arguments : "") + asText(delta.partial_json);
      block.hasDeltas = true;
    }
  }

  /** Counts are cumulative, and a later event leaves out or nulls those that it has nothing to say about. */
  function count(reported: unknown): void {
    for (const [name, value] of Object.entries(asObject(reported))) usage[name] = value || usage[name];
    const cachedInputTokens = asCount(usage.cache_read_input_tokens);
    const cacheWriteTokens = asCount(usage.cache_creation_input_tokens);
    const inputTokens = asCount(usage.input_tokens) + cachedInputTokens + cacheWriteTokens;
    const reasoningTokens = asCount(asObject(usage.output_tokens_details).thinking_tokens);
    const parts = { cachedInputTokens, cacheWriteTokens, reasoningTokens };
    reply.usage = withParts({ inputTokens, outputTokens: asCount(usage.output_tokens) }, parts);
  }

  function stop({ stop_reason, stop_details }: JsonObject): void {
    const reason = asText(stop_reason);
    if (!reason) return;
    // The API says to discard such a reply, and to run none of its calls.
    if (reason === "schema_enforcement_failed") throw retryableError(`the stream ended with "${reason}"`);
    if (reason === "refusal") reply.refusal = asText(asObject(stop_details).explanation) || "it gave no reason";
    reply.reported.finishReason = reason;
    reply.stopReason = STOP_REASONS.get(reason) ?? "other";
    const last = blocks.at(-1)?.call;
    if (last && reply.stopReason !== "stop") last.isCut = true;
    if (blocks.some(({ kept }) => kept.type === "thinking" || kept.type === "redacted_thinking")) {
      reply.replay = { blocks: blocks.map(({ kept }) => kept) };
      reply.keepsCallIds = true;
    }
  }

  function begin(message: JsonObject): void {
    reply.identify(message);
    count(message.usage);
    for (const [index, content] of asObjects(message.content).entries()) open(index, content);
    stop(message);
  }

  return (event) => {
    switch (event.type) {
      case "message_start":
        return begin(asObject(event.message));
      // A server that ignores `stream` sends the bare message.
      case "message":
        return begin(event);
      case "content_block_start":
        return open(event.index, asObject(event.content_block));
      case "content_block_delta": {
        const block = byIndex.get(event.index);
        return block && extend(block, asObject(event.delta));
      }
      case "message_delta":
        count(event.usage);
        return stop(asObject(event.delta));
      case "message_stop":
        reply.isClosed = true;
        return;
      default:
        if (event.type === "error" || event.error) throw providerError(event);
    }
  };
}
