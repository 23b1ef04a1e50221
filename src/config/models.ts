import type { ModelSettings } from "../models/settings.ts";
import type { BelayConfig } from "./settings.ts";
import type { Env } from "./variables.ts";

/** The default model, an entry of `models`, or a bare model id on the default endpoint. */
export function resolveModel(config: Pick<BelayConfig, "models">, env: Env, name?: string): ModelSettings {
  const { default: written = {} } = config.models;
  const baseUrl = env.OPENAI_BASE_URL || written.baseUrl;
  const ownKey = env.OPENAI_BASE_URL || !(written.baseUrl || written.provider) ? env.OPENAI_API_KEY : undefined;
  const base = { ...written, baseUrl, model: env.BELAY_MODEL || written.model, apiKey: ownKey || written.apiKey };
  if (name === undefined || name === "default") return base;
  return Object.hasOwn(config.models, name) ? { ...config.models[name] } : { ...base, model: name };
}
