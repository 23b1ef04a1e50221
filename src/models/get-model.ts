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
  if (isOffline(own)) return modelOf(offline, Number.MAX_SAFE_INTEGER);
  const { maxTools = DEFAULT_MAX_TOOLS } = own;
  const first = new RemoteModel(own);
  const fallback = fallbackOf(own);
  if (!fallback) return modelOf(first, maxTools);
  return modelOf(withFallback(first, new RemoteModel(fallback)), Math.min(maxTools, fallback.maxTools ?? maxTools));
}

function modelOf(answerer: Answerer, maxTools: number): Model {
  return defineModel({ name: answerer.name, maxTools, stream: (request) => eventsOf(answerer, request) });
}
