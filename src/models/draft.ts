import { BelayError } from "../core/errors.ts";
import type { AssistantMessage, ToolCall } from "../core/message.ts";
import type { Usage } from "../core/usage.ts";
import { newId } from "../util/ids.ts";
import { type JsonObject, MAX_DEPTH, nestsDeeperThan, parseObject } from "../util/json.ts";
import { head } from "../util/text.ts";

export interface DraftCall {
  name: string;
  arguments: string;
}

/** A model's reply while it streams in, in the same terms for both APIs. */
export class Draft {
  text = "";
  refusal = "";
  readonly calls: DraftCall[] = [];
  usage: Usage = { inputTokens: 0, outputTokens: 0 };
  replay: JsonObject | undefined;
  /** Why the model stopped. A stream that ends without saying so was cut. */
  ending: "stop" | "length" | "filter" | undefined;
  /** Set by the stream's last event. */
  closed = false;
  #fresh = "";

  say(text: string): void {
    this.text += text;
    this.#fresh += text;
  }

  /** The text said since the last call, less the first half of a surrogate pair whose second is yet to come. */
  takeFresh(): string {
    const whole = this.ending ? this.#fresh : head(this.#fresh, this.#fresh.length);
    this.#fresh = this.#fresh.slice(whole.length);
    return whole.toWellFormed();
  }

  /** The finished message, with what makes it less than whole. Throws if there is no answer at all. */
  finish(provider: string, maxTokens?: number): { message: AssistantMessage; caveats: string[] } {
    if (this.refusal) throw new BelayError("model_refused", `declined to answer: ${this.refusal}`);
    // llama.cpp's Responses API calls a reply complete even when it ran into the limit.
    const cut = this.ending !== "stop" || this.usage.outputTokens === maxTokens;
    const calls = this.calls.filter((call) => call.name || call.arguments);
    const toolCalls = calls.map((call) => toolCallFrom(call, cut && call === calls.at(-1)));
    const empty = toolCalls.length === 0 && !this.text.trim();
    const cause = this.ending === "filter" ? "the provider's content filter" : "the token limit (maxOutputTokens)";
    if (cut && empty) throw new BelayError("model_refused", `was stopped by ${cause} before it answered`);

    const message: AssistantMessage = { role: "assistant", content: this.text.toWellFormed() };
    if (toolCalls.length > 0) message.toolCalls = toolCalls;
    if (this.replay) message.replay = { provider, data: this.replay };
    if (cut) return { message, caveats: [`The model's reply was cut short by ${cause}.`] };
    return { message, caveats: empty ? ["The model's reply was empty."] : [] };
  }
}

function toolCallFrom({ name, arguments: written }: DraftCall, cut: boolean): ToolCall {
  // No arguments mean `{}`, unless the model was stopped before it could write them.
  const text = written.trim() || (cut ? "(cut off)" : "{}");
  const parsed = parseObject(text);
  const call = { id: newId("call"), name: name.trim(), arguments: {} };
  if (nestsDeeperThan(parsed, MAX_DEPTH)) return { ...call, malformed: `(nested more than ${MAX_DEPTH} levels deep)` };
  return parsed ? { ...call, arguments: parsed } : { ...call, malformed: text };
}
