import { callsOf, type Message } from "../core/message.ts";
import type { ModelRequest } from "../core/model.ts";
import { READ_RESULT } from "../core/results.ts";
import type { ToolSpec } from "../core/tool.ts";
import { head } from "../util/text.ts";
import { asText } from "./fields.ts";
import { GO_ON, NO_ANSWER } from "./fillers.ts";

// The changes to a request by which the quirks in `differences.ts` are avoided.

const USUAL_DESCRIPTION_CHARS = 1024;
const CONTINUED = "… (continued in the parameters' description)";
const NO_TOOL: ToolSpec = { name: "no_tool", description: "Do not call this.", parameters: {} };

/** Changes each message of a request. A logged message always gives the same copy, so that its encoding stays cached. */
function eachMessage(change: (message: Message) => Message): (request: ModelRequest) => ModelRequest {
  const copies = new WeakMap<Message, Message>();
  const copyOf = (message: Message): Message => {
    if (!Object.isFrozen(message)) return change(message);
    const copy = copies.get(message) ?? Object.freeze(change(message));
    copies.set(message, copy);
    return copy;
  };
  return (request) => ({ ...request, messages: request.messages.map(copyOf) });
}

export const withoutReasoning = eachMessage((message) =>
  message.role === "assistant" && message.replay ? { ...message, replay: undefined } : message,
);

/** The model is told that it lacks an attached image, since it would otherwise guess what that shows. */
export function withoutAttachedImage<Given extends Message>(message: Given): Given {
  if (message.role !== "user" || !message.images) return message;
  const note = "[You cannot see the images of this message. Say so, and do not guess what they show.]";
  return { ...message, content: `${message.content}\n${note}`, images: undefined };
}

export const withoutAttachedImages = eachMessage(withoutAttachedImage);

export const withoutImages = eachMessage((message) =>
  message.role === "tool" && message.images ? { ...message, images: undefined } : withoutAttachedImage(message),
);

const withSystemMessagesAsUser = eachMessage((message) =>
  message.role === "system" ? { ...message, role: "user" } : message,
);

export function withoutSystemRole(request: ModelRequest): ModelRequest {
  const { system, messages } = withSystemMessagesAsUser(request);
  const prompt: Message[] = system ? [{ role: "user", content: system }] : [];
  return { ...request, system: undefined, messages: [...prompt, ...messages] };
}

/** Puts a filler between turns that may not follow each other. Joining them would blur who wrote what. */
export function withAlternatingRoles(request: ModelRequest): ModelRequest {
  const messages = withSystemMessagesAsUser(request).messages.flatMap((message, at, all) => {
    const before = at > 0 ? all[at - 1]?.role : "assistant";
    if (message.role === "user" && before !== "assistant") return [NO_ANSWER, message];
    return message.role === "assistant" && before === "assistant" ? [GO_ON, message] : [message];
  });
  return { ...request, messages };
}

export function withoutSchemaBesideTools(request: ModelRequest): ModelRequest {
  const mayCall = request.responseSchema && request.tools?.length && request.toolChoice !== "none";
  return mayCall ? { ...request, responseSchema: undefined } : request;
}

export function withSomeTool(request: ModelRequest): ModelRequest {
  const isNeeded = !request.tools?.length && request.messages.some((message) => callsOf(message).length > 0);
  return isNeeded ? { ...request, tools: [NO_TOOL], toolChoice: undefined } : request;
}

/** An expert with no tools is offered one for a long attachment. It can still answer from the start of the file. */
export function withoutLoneReader(request: ModelRequest): ModelRequest {
  const isAlone = request.tools?.length === 1 && request.tools[0]?.name === READ_RESULT;
  return isAlone ? { ...request, tools: undefined, toolChoice: undefined } : request;
}

const shortened = new WeakMap<ToolSpec, { limit: number; tool: ToolSpec }>();

/** Moves the end of each long description into the description of the tool's schema, to which the limit does not apply. */
export function withShortDescriptions(request: ModelRequest, refusal: string): ModelRequest {
  const named = /(?:max(?:imum)?|at most|limit|exceeds?|than|equal to|<=)\D{0,20}(\d,?\d{2,4})\b/i.exec(refusal)?.[1];
  const limit = named ? Number(named.replace(",", "")) : USUAL_DESCRIPTION_CHARS;
  const tools = request.tools?.map((whole) => {
    const { name, description, parameters } = whole;
    if (description.length <= limit) return whole;
    const known = shortened.get(whole);
    if (known?.limit === limit) return known.tool;
    const start = head(description, limit - CONTINUED.length - 2).replace(/\s\S{0,40}$/, "");
    const rest = `…${description.slice(start.length)}\n\n${asText(parameters.description)}`.trim();
    const tool = { name, description: start + CONTINUED, parameters: { ...parameters, description: rest } };
    shortened.set(whole, { limit, tool });
    return tool;
  });
  return { ...request, tools };
}
