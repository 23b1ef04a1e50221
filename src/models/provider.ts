import type { Message } from "../core/message.ts";
import type { ModelEvent, ModelRequest, ModelResponse } from "../core/model.ts";
import type { ToolSpec } from "../core/tool.ts";
import { AnswerText } from "./answer-text.ts";
import { type Api, PROVIDERS, type Quirks } from "./differences.ts";
import type { Endpoint, Transport } from "./endpoint.ts";
import { chat } from "./openai/chat.ts";
import { responses } from "./openai/responses.ts";
import { PartialReply } from "./partial-reply.ts";
import type { Protocol } from "./protocol.ts";
import { ProviderError } from "./provider-error.ts";
import { readReply } from "./read-reply.ts";
import { RequestWriter } from "./request-writer.ts";
import type { ModelSettings } from "./settings.ts";

/** How many bytes each part of a request takes up in the context window. */
export interface Sizes {
  ofMessage(message: Message): number;
  ofTool(tool: ToolSpec): number;
}

/** A request as it goes on the wire. */
export interface WrittenRequest {
  body: Uint8Array[];
  /** Makes one attempt. */
  send(): AsyncIterable<ModelEvent>;
}

/** Translates between Belay and one model's API, and does nothing else. The files in `wrappers/` add the rest. */
export interface Provider {
  modelId: string;
  sizes: Sizes;
  write(request: ModelRequest, quirks: Quirks): WrittenRequest;
}

const APIS: Record<Api, (endpoint: Endpoint) => Promise<{ protocol: Protocol; transport?: Transport }>> = {
  chat: async () => ({ protocol: chat }),
  responses: async () => ({ protocol: responses }),
  // Anthropic's SDK is large, so it is loaded only for a model that needs it.
  messages: async (endpoint) => (await import("./anthropic/client.ts")).messagesApi(endpoint),
};

export async function loadProvider(endpoint: Endpoint, modelId: string, settings: ModelSettings): Promise<Provider> {
  const { kind, baseUrl } = endpoint.address;
  const api = settings.api ?? PROVIDERS[kind].api;
  const { protocol, transport } = await APIS[api](endpoint);
  const writerFor = (protocol: Protocol): RequestWriter =>
    new RequestWriter({ protocol, modelId, origin: `${baseUrl}${protocol.path}#${modelId}`, settings });
  const usual = writerFor(protocol);
  const forResponsesOnly = api === "chat" && !settings.api ? writerFor(responses) : usual;
  /** Whether the latest reply began in reasoning. The next one is then likely to, and must not stream it as an answer. */
  let holdsBack = false;

  async function* send(request: ModelRequest, writer: RequestWriter, json: Uint8Array[]): AsyncGenerator<ModelEvent> {
    const { protocol, origin } = writer.target;
    const isQuoted = (text: string): boolean =>
      request.messages.some(({ role, content }) => role !== "assistant" && content.includes(text));
    const parts = new AnswerText({ holdsBack, isQuoted });
    const reply = new PartialReply(parts);
    const call = { path: protocol.path, json, signal: request.signal, transport };
    let hasBegun = false;
    let response: ModelResponse;
    const read = (body: AsyncIterable<Buffer>): AsyncIterable<string> => {
      hasBegun = true;
      return readReply(body, reply, protocol.reader(reply));
    };
    try {
      for await (const text of endpoint.stream(call, read)) {
        if (parts.takeReset()) yield { type: "reset" };
        if (text) yield { type: "text", text };
      }
      if (reply.text) holdsBack = parts.beganInReasoning;
      response = reply.finish(modelId, origin, settings.maxOutputTokens);
    } catch (error) {
      const unanswered = reply.unanswered();
      // Some gateways begin the stream before they have found a model, and then put their refusal in it.
      const isRefused = error instanceof ProviderError && unanswered.writtenBytes === 0;
      if (hasBegun && !isRefused) request.onUnanswered?.(unanswered);
      throw error;
    }
    yield { type: "done", ...response };
  }

  return {
    modelId,
    sizes: { ofMessage: (message) => usual.sizeOfMessage(message), ofTool: (tool) => usual.sizeOfTool(tool) },
    write(request, quirks) {
      const writer = quirks.has("responsesOnly") ? forResponsesOnly : usual;
      const body = writer.write(request, quirks);
      return { body, send: () => send(request, writer, body) };
    },
  };
}
