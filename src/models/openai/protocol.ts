import { createHash } from "node:crypto";
import type { Message, ToolCall } from "../../core/message.ts";
import type { ModelRequest } from "../../core/model.ts";
import type { JsonObject } from "../../util/json.ts";
import type { JsonSchema } from "../../util/schema.ts";
import { toJson } from "../fields.ts";
import type { PartialReply } from "../partial-reply.ts";

const REFUSALS = [
  ["noStreamOptions", /stream_options|include_usage/],
  ["noEncryptedReasoning", /encrypted.content.{0,20} not supported|['"`]include['"`]/i],
  ["noResponseFormat", /response_format|json_schema|text\.format/],
  ["noMaxTokens", /max_tokens.*max_completion_tokens/],
  ["noUserAfterTool", /role 'user' after role 'tool'/],
] as const;

export type Quirk = (typeof REFUSALS)[number][0];

export const QUIRKS: ReadonlyMap<Quirk, RegExp> = new Map(REFUSALS);

interface RequestOptions {
  toolChoice: ModelRequest["toolChoice"];
  responseSchema: JsonSchema | undefined;
  maxOutputTokens: number | undefined;
  quirks: ReadonlySet<Quirk>;
}

/** What differs between OpenAI's two APIs: the parts of a request, and the events of the stream that answers it. */
export interface Protocol {
  path: string;
  /** The field of the request that holds the thread. */
  threadField: string;
  /** Returns the request's fields, other than the model, the thread and the tools. */
  fields(options: RequestOptions): JsonObject;
  tool(name: string, description: string, parameters: JsonSchema): object;
  /** `replay` is what `reader` stored in `PartialReply.replay`, if this model wrote the message. */
  items(message: Message, replay: unknown): object[];
  /** Returns the parts of a user message that show an image. */
  imageParts(caption: string, url: string): object[];
  /** Returns the function that applies each event of one stream to `reply`. That function throws on an error event. */
  reader(reply: PartialReply): (event: JsonObject) => void;
}

/** Shortens a call's id to nine letters or digits, which Mistral demands and every other provider accepts. */
export function shortCallId(callId: string): string {
  return createHash("sha256").update(callId).digest("base64").replace(/\W/g, "").slice(0, 9);
}

/** Returns an earlier call in a form that every provider accepts, whatever name and arguments the model made up. */
export function legalCall({ name, arguments: args }: ToolCall): { name: string; arguments: string } {
  return { name: name.replace(/[^\w-]/g, "_").slice(0, 64) || "unnamed", arguments: toJson(args) };
}
