import { BelayError } from "../core/errors.ts";
import { type AssistantMessage, callsOf, type Message, type ToolCall } from "../core/message.ts";
import { defineModel, type Model, type ModelEvent, type ModelRequest } from "../core/model.ts";
import { untilAborted } from "../util/abort.ts";
import { newId } from "../util/ids.ts";
import { type JsonObject, parseObject } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import { refuseUnknownKeys } from "../util/suggest.ts";
import { abridge, quoted } from "../util/text.ts";

interface ScriptedCall {
  name: string;
  /** A string stands for the model's raw text, so that a test can send broken JSON. */
  arguments?: JsonObject | string;
}

/** An answer, a request for tools, or a failure to throw. */
type ScriptedReply = string | { text?: string; calls: readonly ScriptedCall[] } | Error;

type ScriptedResponder = (request: ModelRequest) => ScriptedReply | Promise<ScriptedReply>;

type ScriptedStep = ScriptedReply | ScriptedResponder;

export interface ScriptedModel extends Model {
  /** Every request so far, as it was when it arrived. */
  readonly requests: readonly ModelRequest[];
  /** Throws if steps are left over, or if the model refused a request, even one whose error was swallowed. */
  assertDone(): void;
}

/**
 * A model for tests. Given a list, it plays one step for each request; given a function, it asks that every time.
 * Like a strict provider, it refuses a transcript in which calls and results do not pair up.
 */
export function scriptedModel(script: readonly ScriptedStep[] | ScriptedResponder): ScriptedModel {
  const requests: ModelRequest[] = [];
  const unused = typeof script === "function" ? [] : [...script];
  let refusal: BelayError | undefined;

  function refuse(problem: string): never {
    const error = new BelayError("model_refused", `the scripted model refused request ${requests.length}: ${problem}`);
    refusal ??= error;
    throw error;
  }

  async function* stream(request: ModelRequest): AsyncGenerator<ModelEvent> {
    const { messages, signal } = request;
    signal?.throwIfAborted();
    requests.push({ ...request, messages: [...messages] });
    const fault = transcriptFault(messages);
    if (fault) refuse(fault);
    const step = typeof script === "function" ? script : unused.shift();
    if (step === undefined) refuse(`it has no step left for "${abridge(messages.at(-1)?.content ?? "", 200)}"`);

    const pending = Promise.resolve(typeof step === "function" ? step(request) : step);
    const reply = await (signal ? untilAborted(pending, signal) : pending);
    if (reply instanceof Error) throw reply;
    const message = messageFrom(reply);
    const words = message.content.match(/\s*\S+|\s+/g) ?? [];
    for (const text of words) {
      yield { type: "text", text };
      signal?.throwIfAborted();
    }
    const usage = { inputTokens: messages.length, outputTokens: words.length + (message.toolCalls?.length ?? 0) };
    yield { type: "done", message, usage, model: "scripted" };
  }

  return {
    ...defineModel({ name: "scripted", stream }),
    requests,
    assertDone() {
      if (refusal) throw refusal;
      if (unused.length === 0) return;
      const next = typeof unused[0] === "object" && "calls" in unused[0] ? encodeJson(unused[0]) : String(unused[0]);
      throw new BelayError(
        "internal",
        `the scripted model has ${unused.length} unused step(s), from: ${abridge(next, 200)}`,
      );
    },
  };
}

function messageFrom(reply: Exclude<ScriptedReply, Error>): AssistantMessage {
  if (typeof reply === "string") return { role: "assistant", content: reply };
  const toolCalls = reply.calls.map(callFrom);
  return { role: "assistant", content: reply.text ?? "", ...(toolCalls.length > 0 && { toolCalls }) };
}

function callFrom(scripted: ScriptedCall): ToolCall {
  refuseUnknownKeys(scripted, ["name", "arguments"], "a scripted call", "invalid_request");
  const { name, arguments: given = {} } = scripted;
  const call = { id: newId("call"), name };
  const text = typeof given === "string" ? given : encodeJson(given);
  const parsed = parseObject(text.trim() || "{}");
  return parsed ? { ...call, arguments: parsed } : { ...call, arguments: {}, malformed: text };
}

function transcriptFault(messages: readonly Message[]): string | undefined {
  const seen = new Set<string>();
  const open = new Set<string>();
  for (const message of messages) {
    if (message.role === "tool") {
      if (open.delete(message.toolCallId)) continue;
      const kind = seen.has(message.toolCallId) ? "duplicate" : "orphan";
      return `${kind} result for tool call "${message.toolCallId}"`;
    }
    if (open.size > 0) break;
    for (const { id } of callsOf(message)) {
      if (seen.has(id)) return `duplicate tool call id "${id}"`;
      seen.add(id);
      open.add(id);
    }
  }
  return open.size > 0 ? `dangling tool call ${quoted(open)}` : undefined;
}
