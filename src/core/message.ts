import { z } from "zod";
import { fingerprint, type JsonObject } from "../util/json.ts";
import { jsonObject, optionalText, outcome, text } from "./fields.ts";

/** How a tool call ended. `unknown` means that it may have taken effect, and that Belay will not send it again. */
export type Outcome = z.infer<typeof outcome>;

export interface ToolCall {
  /** Belay's own id, unique across threads; never the provider's. */
  id: string;
  name: string;
  arguments: JsonObject;
  /** What the model wrote, if that was not a JSON object. `arguments` is then empty, and the call is never run. */
  malformed?: string;
}

export interface Image {
  mimeType: string;
  base64: string;
}

export const attachmentSchema = z.object({
  id: optionalText.describe("It is given when the message is stored."),
  name: text,
  mimeType: text,
  size: z.number().optional().describe("In bytes, as it is stored."),
  text: optionalText.describe("The content of a text. A stored message leaves it out."),
  base64: optionalText.describe("The content of an image. A stored message leaves it out."),
});

/** A file that came with a user's message. */
export type Attachment = z.infer<typeof attachmentSchema>;

interface MessageBase {
  /** Filled in, like `createdAt`, when the message is logged. */
  id?: string;
  content: string;
  createdAt?: string;
  /** In a request only: what Belay tells the model within this message, such as the time. */
  addendum?: string;
}

export interface UserMessage extends MessageBase {
  role: "user";
  /** Who sent it to the service, according to authentication. */
  author?: string;
  /** Set if it was added to the thread without asking for an answer. */
  note?: true;
  /** In a request only: it stays when older messages are left out, because it stands for them. */
  pinned?: true;
  attachments?: Attachment[];
  /** For `input` middleware only: `content` is the text of this attached file. */
  file?: { name: string; mimeType: string };
  /** In a request only: what the person wrote, if `content` goes on to show the attachments. */
  ownText?: string;
  /** In a request only: the attached images. */
  images?: Image[];
  /** In a request only: `content` shows only the start of an attachment. */
  truncated?: true;
}

export interface SystemMessage extends MessageBase {
  role: "system";
}

export interface AssistantMessage extends MessageBase {
  role: "assistant";
  toolCalls?: ToolCall[];
  /** Set if the run was cancelled while this was being written, so that it is only the start of an answer. */
  stopped?: true;
  /** Reasoning or signatures that a provider wants back. Stored untouched, and replayed to that provider only. */
  replay?: { provider: string; data: unknown };
}

export interface ToolMessage extends MessageBase {
  role: "tool";
  toolCallId: string;
  outcome: Outcome;
  /** The part of `content` that says why the call gave no result, if Belay and not the tool says so. */
  cause?: string;
  /** Shown only to a model that is configured with `vision`; `content` has a stub for each. */
  images?: Image[];
  /** Set if `content` is only the start of the result. */
  truncated?: true;
}

export type Message = UserMessage | SystemMessage | AssistantMessage | ToolMessage;

const base = { id: optionalText, content: text, createdAt: optionalText };
const toolCall = z.looseObject({ id: text, name: text, arguments: jsonObject, malformed: optionalText });
const flag = z.literal(true).optional().catch(undefined);
const attachments = z.array(attachmentSchema).optional().catch(undefined);
const result = { toolCallId: text, outcome: outcome.default("ok"), cause: optionalText, truncated: flag };

/** Checks the messages that a node returns, and describes those that the API sends. */
export const messageSchema = z.discriminatedUnion("role", [
  z.looseObject({ ...base, role: z.literal("user"), author: optionalText.catch(undefined), note: flag, attachments }),
  z.looseObject({ ...base, role: z.literal("system") }),
  z.looseObject({ ...base, role: z.literal("assistant"), toolCalls: z.array(toolCall).optional(), stopped: flag }),
  z.looseObject({ ...base, role: z.literal("tool"), ...result }),
]);

/** A message as the log holds it. */
export type StoredMessage = Message & { id: string; createdAt: string };

/** A digest that is equal for calls of one tool with the same arguments. */
export function intentOf(call: Pick<ToolCall, "name" | "arguments">): string {
  return fingerprint([call.name, call.arguments]);
}

/** The calls that a message asks for. Only an assistant's message has any. */
export function callsOf(message: Message): readonly ToolCall[] {
  return (message.role === "assistant" && message.toolCalls) || [];
}

/** The files that came with a message. Only a user's message has any. */
export function attachmentsOf(message: Message): readonly Attachment[] {
  return message.role === "user" && Array.isArray(message.attachments) ? message.attachments : [];
}

/** The calls of the last assistant message that have no result yet. */
export function openCalls(messages: readonly Message[]): ToolCall[] {
  const asked = messages.findLastIndex((message) => message.role !== "tool");
  const last = messages[asked];
  if (last?.role !== "assistant" || !last.toolCalls) return [];
  const answered = new Set(messages.slice(asked + 1).map((message) => message.role === "tool" && message.toolCallId));
  return last.toolCalls.filter((call) => !answered.has(call.id));
}

/** The content of the latest message that has this role and is not empty. */
export function lastText(messages: readonly Message[], role: Message["role"]): string | undefined {
  return messages.findLast((message) => message.role === role && message.content)?.content;
}

/** The `messages` of any graph's state; none if it has no such key. */
export function messagesOf(state: Readonly<JsonObject> = {}): readonly Message[] {
  return Array.isArray(state.messages) ? state.messages : [];
}
