import { hash } from "node:crypto";
import type { AssistantMessage, Image, Message, ToolMessage } from "../core/message.ts";
import type { ModelRequest } from "../core/model.ts";
import type { JsonObject } from "../util/json.ts";
import type { JsonSchema } from "../util/schema.ts";
import type { Quirks } from "./differences.ts";
import type { PartialReply } from "./partial-reply.ts";
import type { ModelSettings } from "./settings.ts";

const MAX_NAME_CHARS = 64;

/** An earlier message of the model, with what is needed to send it back. */
export interface Replayed {
  message: AssistantMessage;
  /** What `reader` stored in `PartialReply.replay`, if this model wrote the message. */
  replay: JsonObject;
  /** The message's calls, with ids and names that every provider accepts. */
  calls: { id: string; name: string; arguments: JsonObject }[];
}

/** Translates one API: the parts of a request, and the events of the stream that answers it. */
export interface Protocol {
  path: string;
  /** The field of the request that holds the thread. */
  threadField: string;
  /** Whether the system prompt is the thread's first item. Otherwise it is among the `fields`. */
  hasSystemItem: boolean;
  /** Returns the request's fields with the configured ones, other than the model, the thread and the tools. */
  fields(request: ModelRequest, settings: ModelSettings, quirks: Quirks): JsonObject;
  tool(name: string, description: string, parameters: JsonSchema): object;
  prompt(message: Exclude<Message, AssistantMessage | ToolMessage>, images?: Image[]): object;
  reply(replayed: Replayed, quirks: Quirks): object[];
  /** `userParts` are gathered in one user message, which follows the `items` of all the step's results. */
  result(message: ToolMessage, callId: string, images: Image[]): { items: object[]; userParts: object[] };
  /** Returns the function that applies each event of one stream to `reply`. That function throws on an error event. */
  reader(reply: PartialReply): (event: JsonObject) => void;
}

/** Shortens a call's id to nine letters or digits, which Mistral demands and every other provider accepts. */
export function shortCallId(callId: string): string {
  return hash("sha256", callId, "base64").replace(/\W/g, "").slice(0, 9);
}

/** Returns a tool's name, or one that a model made up, in a form that every provider accepts. */
export function legalName(name: string): string {
  const plain = name.replace(/[^\w-]/g, "_");
  const legal = /^[a-z]/i.test(plain) ? plain : `tool_${plain}`;
  return legal.length <= MAX_NAME_CHARS ? legal : `${legal.slice(0, MAX_NAME_CHARS - 10)}_${shortCallId(name)}`;
}
