import { defineModel } from "../../core/model.ts";
import type { Endpoint } from "../endpoint.ts";
import { PartialReply } from "../partial-reply.ts";
import type { Provider } from "../provider.ts";
import { readReply } from "../read-reply.ts";
import type { ModelSettings } from "../settings.ts";
import { chat } from "./chat.ts";
import { QUIRKS, type Quirk } from "./protocol.ts";
import { RequestWriter } from "./request-writer.ts";
import { responses } from "./responses.ts";

/** The provider for OpenAI's two APIs, on OpenAI itself, on Azure and on any compatible server. */
export function openAiProvider(endpoint: Endpoint, modelId: string, settings: ModelSettings): Provider<Quirk> {
  const { kind, baseUrl } = endpoint.address;
  const { api = kind === "openai" ? "responses" : "chat" } = settings;
  const protocol = api === "chat" ? chat : responses;
  const origin = `${baseUrl}${protocol.path}#${modelId}`;
  const writer = new RequestWriter({ protocol, kind, modelId, origin, settings });
  return {
    quirks: QUIRKS,
    sizes: writer,
    model: (quirks) =>
      defineModel({
        name: modelId,
        async *stream(request) {
          const reply = new PartialReply();
          const call = { path: protocol.path, json: writer.write(request, quirks), signal: request.signal };
          for await (const text of endpoint.stream(call, (body) => readReply(body, reply, protocol.reader(reply)))) {
            if (text) yield { type: "text", text };
          }
          yield { type: "done", ...reply.finish(modelId, origin, settings.maxOutputTokens) };
        },
      }),
  };
}
