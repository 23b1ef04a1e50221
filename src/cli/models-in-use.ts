import type { AgentFlow } from "../agents/agent-flow.ts";
import { resolveModel } from "../config/models.ts";
import { messageOf } from "../core/errors.ts";
import type { Model } from "../core/model.ts";
import type { Host } from "../host/host.ts";
import { fallbackOf } from "../models/address.ts";
import { Endpoint } from "../models/endpoint.ts";
import { isOffline, type ModelSettings, readModelSettings } from "../models/settings.ts";

/** A model that the settings or an expert name. */
export interface ModelInUse {
  /** Such as `default`, or `default's fallback`. */
  name: string;
  /** Which model it is, and where. This holds no credentials. */
  description: string;
  /** Gives the problem, if the model cannot be reached. */
  check?(): Promise<string | undefined>;
}

/** The models of the settings and of the experts, by the name that reports give them. */
export function namedModels({ project: { config, env }, experts }: Host): Map<string, ModelSettings | Model> {
  const models = new Map<string, ModelSettings | Model>();
  for (const name of ["default", ...Object.keys(config.models)]) models.set(name, resolveModel(config, env, name));
  for (const { expert } of experts.served.values()) {
    const { model = "default" } = expert;
    models.set(modelNameOf(expert), typeof model === "string" ? resolveModel(config, env, model) : model);
  }
  return models;
}

export function modelNameOf({ name, model = "default" }: Pick<AgentFlow, "name" | "model">): string {
  return typeof model === "string" ? model : `of ${name}`;
}

/** Lists the models and their fallbacks. This sends no request. */
export function modelsInUse(host: Host): ModelInUse[] {
  return [...namedModels(host)].flatMap(([name, model]) => {
    if ("stream" in model) return { name, description: `${model.name}, which the expert's code makes` };
    try {
      const settings = readModelSettings(model, "its settings");
      if (isOffline(settings))
        return { name, description: "offline mode, which matches keywords and is no language model" };
      const fallback = fallbackOf(settings);
      return [remote(name, settings), ...(fallback ? [remote(`${name}'s fallback`, fallback)] : [])];
    } catch (error) {
      return { name, description: "cannot be used", check: async () => `model ${name}: ${messageOf(error)}` };
    }
  });
}

function remote(name: string, settings: ModelSettings): ModelInUse {
  const isEmbedding = name === "embedding";
  const endpoint = new Endpoint({ ...settings, retries: 0 }, isEmbedding ? "embedding" : "chat");
  const { baseUrl, kind } = endpoint.address;
  const chatRoute =
    kind === "anthropic" ? "/v1/messages" : settings.api === "responses" ? "/responses" : "/chat/completions";
  return {
    name,
    description: `${endpoint.name === baseUrl ? "the only model" : endpoint.name} at ${baseUrl}`,
    check: async () =>
      (await import("../models/reach.ts")).whyUnreachable(endpoint, isEmbedding ? "/embeddings" : chatRoute),
  };
}
