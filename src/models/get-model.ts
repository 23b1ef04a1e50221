import { DEFAULT_MAX_TOOLS, defineModel, type Model } from "../core/model.ts";
import { fallbackOf } from "./address.ts";
import { Endpoint } from "./endpoint.ts";
import { openAiProvider } from "./openai/provider.ts";
import { isOffline, type ModelSettings, readModelSettings } from "./settings.ts";
import { withContextWindow } from "./wrappers/context-window.ts";
import { withFallback } from "./wrappers/fallback.ts";
import { withQuirks } from "./wrappers/quirks.ts";
import { withRetries } from "./wrappers/retries.ts";
import { withTranscriptGate } from "./wrappers/transcript-gate.ts";

const offlineModel = defineModel({
  name: "offline",
  // Offline mode ranks the tools itself, so it has no limit.
  maxTools: Number.MAX_SAFE_INTEGER,
  async *stream(request) {
    const { answerOffline } = await import("./offline/answer.ts");
    request.signal?.throwIfAborted();
    yield* answerOffline(request);
  },
});

/**
 * Returns the model that `settings` describe, with retries, the idle time-out, the fallback and fitting to the context
 * window built in. If they describe no model, it returns offline mode. It ignores the environment, and keys that are
 * not a model's. Keep the result, because it remembers what it has learned about the server.
 */
export function getModel(settings: ModelSettings): Model {
  const own = readModelSettings(settings, "model settings");
  if (isOffline(own)) return offlineModel;
  const primary = remoteModel(own);
  const fallback = fallbackOf(own);
  return fallback ? withFallback(primary, remoteModel(fallback, primary.maxTools)) : primary;
}

/** One model on one server. Its errors say which model failed, and hold no secrets. */
function remoteModel(settings: ModelSettings, defaultMaxTools = DEFAULT_MAX_TOOLS): Model {
  const endpoint = new Endpoint(settings, "chat");
  let pipeline: Model | undefined;
  return defineModel({
    name: endpoint.name,
    provider: endpoint.address.kind === "azure" ? "azure.ai.openai" : "openai",
    maxTools: settings.maxTools ?? defaultMaxTools,
    async *stream(request) {
      try {
        // The pipeline is built on first use, because the model's id may have to be asked of the server.
        const modelId = await endpoint.modelId(request.signal);
        pipeline ??= buildPipeline(endpoint, modelId, settings);
        yield* pipeline.stream(request);
      } catch (error) {
        request.signal?.throwIfAborted();
        throw endpoint.explain(error);
      }
    },
  });
}

/** A request passes the transcript gate, the context window, the quirks and the retries, and then the provider. */
function buildPipeline(endpoint: Endpoint, modelId: string, settings: ModelSettings): Model {
  const provider = openAiProvider(endpoint, modelId, settings);
  const adapted = withQuirks(provider.quirks, (quirks) => withRetries(provider.model(quirks), settings));
  return withTranscriptGate(withContextWindow(adapted, provider.sizes, settings));
}
