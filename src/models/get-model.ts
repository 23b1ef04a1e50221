import { DEFAULT_MAX_TOOLS, defineModel, type Model } from "../core/model.ts";
import { fallbackOf } from "./address.ts";
import { PROVIDERS } from "./differences.ts";
import { Endpoint } from "./endpoint.ts";
import { loadProvider } from "./provider.ts";
import { isOffline, type ModelSettings, readModelSettings } from "./settings.ts";
import { withAddenda } from "./wrappers/addenda.ts";
import { withCheckedReplies } from "./wrappers/checked-replies.ts";
import { LearningWindow, withContextWindow } from "./wrappers/context-window.ts";
import { withFallback } from "./wrappers/fallback.ts";
import { withMeter } from "./wrappers/meter.ts";
import { withQuirks } from "./wrappers/quirks.ts";
import { withRetries } from "./wrappers/retries.ts";
import { withTranscriptGate } from "./wrappers/transcript-gate.ts";
import { withUnseenImages } from "./wrappers/unseen-images.ts";

const offlineModel = defineModel({
  name: "offline",
  // Offline mode ranks the tools itself, so it has no limit.
  maxTools: Number.MAX_SAFE_INTEGER,
  // It asks no provider, so it spends nothing.
  billing: { hasPrice: false },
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
  const window = new LearningWindow(settings);
  let pipeline: Promise<Model> | undefined;
  return defineModel({
    name: endpoint.name,
    provider: PROVIDERS[endpoint.address.kind].traceName,
    maxTools: settings.maxTools ?? defaultMaxTools,
    window,
    billing: { hasPrice: Boolean(settings.price ?? settings.fallback?.price) },
    async *stream(request) {
      try {
        // The pipeline is built on first use, because the model's id may have to be asked of the server.
        const modelId = await endpoint.modelId(request.signal);
        pipeline ??= buildPipeline(endpoint, modelId, settings, window);
        yield* (await pipeline).stream(request);
      } catch (error) {
        request.signal?.throwIfAborted();
        throw endpoint.explain(error);
      }
    },
  });
}

/** A request passes the addenda, the transcript gate, the context window, the checks, the retries, the meter and the quirks. */
async function buildPipeline(
  endpoint: Endpoint,
  modelId: string,
  settings: ModelSettings,
  window: LearningWindow,
): Promise<Model> {
  const provider = await loadProvider(endpoint, modelId, settings);
  const attempt = withMeter(withQuirks(provider, PROVIDERS[endpoint.address.kind].quirks), provider.sizes, settings);
  const adapted = withCheckedReplies(withRetries(attempt, settings));
  const whole = withAddenda(withTranscriptGate(withContextWindow(adapted, provider.sizes, window)));
  return settings.vision ? whole : withUnseenImages(whole);
}
