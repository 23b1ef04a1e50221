import { BelayError, hasCode } from "../core/errors.ts";
import type { ModelRequest, ModelResponse } from "../core/model.ts";
import type { Answerer, Live } from "./answerer.ts";
import { chat } from "./chat.ts";
import { ContextWindow, smallerThan } from "./context-window.ts";
import { Endpoint } from "./endpoint.ts";
import { type Protocol, QUIRKS, type Quirk } from "./protocol.ts";
import { readReply } from "./read-reply.ts";
import { RequestWriter, type WrittenRequest } from "./request-writer.ts";
import { responses } from "./responses.ts";
import type { ModelSettings } from "./settings.ts";

const MAX_CUTS = 10;

/** One model at one provider. It learns, from refusals, how much the server takes and which optional fields. */
export class RemoteModel implements Answerer {
  readonly name: string;
  readonly provider: string;
  readonly #settings: ModelSettings;
  readonly #endpoint: Endpoint;
  readonly #protocol: Protocol;
  readonly #window: ContextWindow;
  readonly #quirks = new Set<Quirk>();
  #writer: RequestWriter | undefined;

  constructor(settings: ModelSettings) {
    this.#settings = settings;
    this.#endpoint = new Endpoint(settings);
    const { kind, model, baseUrl } = this.#endpoint.address;
    this.name = model ?? this.#endpoint.defaultModel("chat") ?? baseUrl;
    this.provider = kind === "azure" ? "azure.ai.openai" : "openai";
    const api = settings.api ?? (kind === "openai" ? "responses" : "chat");
    this.#protocol = api === "chat" ? chat : responses;
    this.#window = new ContextWindow(settings);
    if (kind === "openai") this.#quirks.add("noMaxTokens");
  }

  async answer(request: ModelRequest, live: Live): Promise<ModelResponse> {
    try {
      return await this.#negotiate(request, live);
    } catch (error) {
      throw this.#endpoint.explain(error);
    }
  }

  /** Sends the request, and again in another form for as long as a refusal shows what to change. */
  async #negotiate(request: ModelRequest, live: Live): Promise<ModelResponse> {
    const { signal } = request;
    const protocol = this.#protocol;
    const model = await this.#endpoint.model("chat", signal);
    const write = (maxBytes: number): WrittenRequest => this.#writerFor(model).write(request, maxBytes);
    let maxBytes = this.#window.bytes;
    let written = write(maxBytes);
    let cuts = 0;
    for (;;) {
      try {
        const draft = await this.#endpoint.exchange({
          path: protocol.path,
          json: written.json,
          signal,
          read: ({ body }, progress) =>
            readReply(body, protocol, { text: live.text, progress }).catch((error: unknown) => {
              live.reset();
              throw error;
            }),
        });
        if (cuts > 0) this.#window.remember(Math.max(maxBytes, written.bytes));
        const { message, caveats } = draft.finish(this.#originOf(model), this.#settings.maxOutputTokens);
        const all = [...written.caveats, ...caveats];
        return { message, usage: draft.usage, model, ...(all.length > 0 && { caveats: all }) };
      } catch (error) {
        const overflow = hasCode(error, "context_overflow");
        if (overflow && cuts < MAX_CUTS) maxBytes = smallerThan(written.bytes, error, cuts++);
        else if (hasCode(error, "model_refused") && error.details.status) this.#learnQuirks(error.message);
        else if (!overflow) throw error;
        const next = write(maxBytes);
        if (next.json.equals(written.json)) throw overflow ? hopeless(error) : error;
        written = next;
      }
    }
  }

  /** Names where a message's `replay` data came from, and so may go back to. */
  #originOf(model: string): string {
    return `${this.#endpoint.address.baseUrl}${this.#protocol.path}#${model}`;
  }

  #writerFor(model: string): RequestWriter {
    this.#writer ??= new RequestWriter({
      protocol: this.#protocol,
      model,
      provider: this.#originOf(model),
      formatsWithTools: this.#endpoint.address.kind !== "compatible",
      quirks: new Set(this.#quirks),
      settings: this.#settings,
    });
    return this.#writer;
  }

  #learnQuirks(refusal: string): void {
    for (const { quirk, words } of QUIRKS) {
      if (!words.test(refusal)) continue;
      this.#quirks.add(quirk);
      // What it has encoded so far may be what was refused.
      this.#writer = undefined;
    }
  }
}

function hopeless({ message, details }: BelayError): BelayError {
  const advice = "Shorten the message, offer fewer tools, or use a model with a larger context window.";
  return new BelayError("context_overflow", `the request stays too long. ${advice} (${message})`, { details });
}
