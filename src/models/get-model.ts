import { DEFAULT_MAX_TOOLS, defineModel, type Model } from "../core/model.ts";
import { fallbackOf } from "./address.ts";
import { type Answerer, eventsOf, withFallback } from "./answerer.ts";
import { RemoteModel } from "./remote-model.ts";
import { isOffline, type ModelSettings, readModelSettings } from "./settings.ts";

const offline: Answerer = {
  name: "offline",
  answer: async (request, live) => (await import("./offline/answer.ts")).answerOffline(request, live),
};

/**
 * The model that `settings` describe, with retries, the idle time-out, the fallback and fitting to the context window
 * built in; or offline mode, if they describe none. Keys that are not a model's are ignored, and so is the
 * environment. Keep the result: it remembers what it has learned about the server.
 */
export function getModel(settings: ModelSettings): Model {
  const own = readModelSettings(settings, "model settings");
  // Offline mode ranks the tools itself, and has no limit.
  if (isOffline(own)) return modelOf(offline, { maxTools: Number.MAX_SAFE_INTEGER });
  const { maxTools = DEFAULT_MAX_TOOLS } = own;
  const first = new RemoteModel(own);
  const { provider } = first;
  const fallback = fallbackOf(own);
  if (!fallback) return modelOf(first, { provider, maxTools });
  const both = withFallback(first, new RemoteModel(fallback));
  return modelOf(both, { provider, maxTools: Math.min(maxTools, fallback.maxTools ?? maxTools) });
}

function modelOf(answerer: Answerer, traits: Pick<Model, "provider" | "maxTools">): Model {
  return defineModel({ ...traits, name: answerer.name, stream: (request) => eventsOf(answerer, request) });
}
