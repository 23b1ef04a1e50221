import { BelayError } from "../core/errors.ts";
import type { AssistantMessage, ToolCall } from "../core/message.ts";
import { type ModelResponse, type UnansweredReply, withGaps } from "../core/model.ts";
import type { Usage } from "../core/usage.ts";
import { newId } from "../util/ids.ts";
import { isObject, type JsonObject, MAX_DEPTH, nestsDeeperThan, parseJson } from "../util/json.ts";
import { abridge } from "../util/text.ts";
import type { AnswerText } from "./answer-text.ts";

export interface PartialCall {
  /** The provider's id, if it gave one. */
  id?: string;
  name: string;
  arguments: string;
  /** Set if the model was stopped inside this call, so that even arguments that parse may be only a part. */
  isCut?: boolean;
}

const CAUSES = { length: "the token limit (maxOutputTokens)", content_filter: "the provider's content filter" };

/** A model's reply while it streams in, in terms that are the same for every API. */
export class PartialReply {
  /** All the text so far, with any reasoning that the server has left in it. */
  text = "";
  refusal = "";
  readonly calls: PartialCall[] = [];
  usage: Usage = { inputTokens: 0, outputTokens: 0 };
  replay: JsonObject | undefined;
  /** Whether `replay` is signed for the provider's own ids of the calls, which must then go back with it. */
  keepsCallIds = false;
  readonly reported: NonNullable<ModelResponse["reported"]> = {};
  /** Why the model stopped. A stream that ends without saying so was cut. */
  stopReason: "stop" | ModelResponse["cutBy"];
  /** Whether the stream's last event has come. */
  isClosed = false;
  /** How many characters the model has written that are in neither `text` nor `calls`, such as its reasoning. */
  otherChars = 0;
  #newText = "";

  constructor(private readonly parts: AnswerText) {}

  /** Notes the id of the response and the exact model, from the first event that names them. */
  identify({ id, model }: JsonObject): void {
    if (this.reported.id && this.reported.model) return;
    if (id && typeof id === "string") this.reported.id ??= id;
    if (model && typeof model === "string") this.reported.model ??= model;
  }

  addText(text: string): void {
    this.text += text;
    this.#newText += text;
  }

  /** Returns what was added to the answer since the last call. */
  takeNewText(isLast = false): string {
    const text = this.#newText;
    this.#newText = "";
    if (isLast) return this.parts.push(text, this.stopReason === "stop" ? "whole" : "cut");
    return text && this.parts.push(text);
  }

  unanswered(): UnansweredReply {
    const written = this.text + this.calls.map((call) => call.name + call.arguments).join("");
    // Until the model has stopped, a count of its output is only that of its start.
    const usage = this.stopReason ? this.usage : { ...this.usage, outputTokens: 0 };
    return { usage, writtenBytes: Buffer.byteLength(written) + this.otherChars };
  }

  /** Returns the response, with a gap if it was cut or is empty. Throws if the model refused or gave no answer. */
  finish(model: string, origin: string, maxTokens: number | undefined): ModelResponse {
    if (this.refusal) throw new BelayError("model_refused", `declined to answer: ${this.refusal}`);
    const { stopReason, usage, reported } = this;
    // llama.cpp's Responses API calls a reply complete even when it ran into the limit.
    const cutBy = stopReason !== "stop" ? stopReason : usage.outputTokens === maxTokens ? "length" : undefined;
    const calls = this.calls.filter((call) => call.name || call.arguments);
    const toolCalls = calls.map((call) => toolCallFrom(call, cutBy !== undefined && call === calls.at(-1)));
    const { answer, reasoning } = this.parts;
    const isEmpty = toolCalls.length === 0 && !answer.trim();
    const cause =
      cutBy === "other" ? `the provider ("${abridge(reported.finishReason ?? "", 80)}")` : cutBy && CAUSES[cutBy];
    if (cause && isEmpty) throw new BelayError("model_refused", `was stopped by ${cause} before it answered`);

    const message: AssistantMessage = { role: "assistant", content: answer.toWellFormed() };
    if (toolCalls.length > 0) message.toolCalls = toolCalls;
    if (reasoning.trim()) this.replay = { ...this.replay, reasoningInText: reasoning.trim() };
    if (this.keepsCallIds) this.replay = { ...this.replay, callIds: calls.map(({ id }) => id) };
    if (this.replay) message.replay = { provider: origin, data: this.replay };
    const response = { message, usage, model, reported, ...(cutBy && { cutBy }) };
    const reason = cause ? `The model's reply was cut short by ${cause}.` : "The model's reply was empty.";
    return withGaps(response, cause || isEmpty ? [{ kind: "answer_cut", reason }] : []);
  }
}

function toolCallFrom({ name, arguments: written, isCut }: PartialCall, mayBeCut: boolean): ToolCall {
  // No arguments mean `{}`, unless the model was stopped before it could write them.
  const text = isCut ? `${written} (cut off)`.trim() : written.trim() || (mayBeCut ? "(cut off)" : "{}");
  const once = parseJson(text);
  // Some servers encode the arguments twice.
  const parsed = typeof once === "string" ? parseJson(once) : once;
  const call = { id: newId("call"), name: name.trim(), arguments: {} };
  if (!isObject(parsed)) return { ...call, malformed: text };
  if (nestsDeeperThan(parsed, MAX_DEPTH)) return { ...call, malformed: `(nested more than ${MAX_DEPTH} levels deep)` };
  return { ...call, arguments: parsed };
}
