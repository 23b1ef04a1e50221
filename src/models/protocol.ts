import { createHash } from "node:crypto";
import type { Image, Message, ToolCall } from "../core/message.ts";
import type { ModelRequest } from "../core/model.ts";
import type { JsonObject } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import type { JsonSchema } from "../util/schema.ts";
import type { Draft } from "./draft.ts";

/** What a server may turn out not to take, each with the words by which its refusal is known. */
export const QUIRKS = [
  { quirk: "noStreamOptions", words: /stream_options|include_usage/ },
  { quirk: "noEncryptedReasoning", words: /encrypted.content.{0,20} not supported|['"`]include['"`]/i },
  { quirk: "noResponseFormat", words: /response_format|json_schema|text\.format/ },
  { quirk: "noMaxTokens", words: /max_tokens.*max_completion_tokens/ },
  { quirk: "noUserAfterTool", words: /role 'user' after role 'tool'/ },
] as const;

export type Quirk = (typeof QUIRKS)[number]["quirk"];

export interface RequestOptions {
  toolChoice: ModelRequest["toolChoice"];
  responseSchema: JsonSchema | undefined;
  maxOutputTokens: number | undefined;
  quirks: ReadonlySet<Quirk>;
}

/** One of OpenAI's two APIs: how a request is written, and how the stream that answers it is read. */
export interface Protocol {
  path: string;
  /** The field of the request that holds the thread. */
  threadField: string;
  /** The request's fields, other than the model, the thread and the tools. */
  fields(options: RequestOptions): JsonObject;
  tool(name: string, description: string, parameters: JsonSchema): object;
  /** `replay` is what `reader` left in `Draft.replay` for this message, if it came from this provider. */
  items(message: Message, replay: unknown): object[];
  /** The parts of a user message that show `image`. */
  imageParts(caption: string, image: Image): object[];
  /** Makes the function that folds each event of one stream into `draft`. It throws on an error event. */
  reader(draft: Draft): (event: JsonObject) => void;
}

/** Nine letters or digits, which is Mistral's format and legal everywhere else. */
export function wireId(callId: string): string {
  return createHash("sha256").update(callId).digest("base64").replace(/\W/g, "").slice(0, 9);
}

/** A past call as every provider takes it back, whatever name and arguments the model made up. */
export function wireCall({ name, arguments: args }: ToolCall): { name: string; arguments: string } {
  return { name: name.replace(/[^\w-]/g, "_").slice(0, 64) || "unnamed", arguments: toJson(args) };
}

/** JSON in which half a surrogate pair, which providers refuse, has become U+FFFD. */
export function toJson(value: object): string {
  const json = encodeJson(value);
  return json.includes("\\ud") ? json.replace(/(\\\\)|\\ud[89a-f][\da-f]{2}/g, (_all, kept = "\ufffd") => kept) : json;
}

export function dataUrl({ mimeType, base64 }: Image): string {
  return `data:${mimeType};base64,${base64}`;
}
