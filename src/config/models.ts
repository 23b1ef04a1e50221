import { anthropicSettingsFromEnv, type ModelSettings, modelSettingsFromEnv } from "../models/settings.ts";
import type { BelayConfig } from "./settings.ts";
import type { Env } from "./variables.ts";

/**
 * The settings of the default model, of an entry in `models`, or of a bare model id on the default endpoint.
 * A key never follows a request to an endpoint other than the one that it was given for.
 */
export function resolveModel(config: Pick<BelayConfig, "models">, env: Env, name = "default"): ModelSettings {
  const base = defaultModel(config.models.default ?? {}, env);
  const named = Object.hasOwn(config.models, name) ? config.models[name] : { model: name };
  const { fallback, ...model } = name === "default" ? base : onEndpoint(named ?? {}, base, env);
  if (!fallback) return model;
  // A fallback that names no endpoint gets that of the first model later.
  return { ...model, fallback: (fallback.baseUrl ?? fallback.provider) ? withKey(fallback, env) : fallback };
}

function defaultModel(written: ModelSettings, env: Env): ModelSettings {
  // A file that names an endpoint is not moved to Anthropic by its key alone, nor away from it by OpenAI's variables.
  const namesEndpoint = written.provider ?? written.baseUrl ?? written.apiKey ?? written.api ?? written.headers;
  const { apiKey, ...given } = modelSettingsFromEnv(namesEndpoint ? { ...env, ANTHROPIC_API_KEY: undefined } : env);
  if (given.provider === "offline") return given;
  if (written.provider === "anthropic" || given.provider === "anthropic") {
    const model = env.BELAY_MODEL?.trim();
    return withKey({ ...written, provider: "anthropic", ...(model && { model }) }, env);
  }
  const moved =
    given.baseUrl !== undefined && written.baseUrl !== undefined && !sameUrl(given.baseUrl, written.baseUrl);
  const merged = { ...(moved ? split(written).rest : written), ...given };
  if (merged.provider === "offline" && (given.model ?? given.baseUrl)) delete merged.provider;
  const key = given.baseUrl ? apiKey : keyFor(merged, env);
  return key ? { ...merged, apiKey: key } : merged;
}

/** Settings that name no endpoint of their own use that of `parent`. */
function onEndpoint(settings: ModelSettings, parent: ModelSettings, env: Env): ModelSettings {
  const { baseUrl, provider, apiKey } = settings;
  if (!baseUrl && !apiKey && (!provider || provider === parent.provider)) {
    const { proxy, tls } = parent;
    return {
      ...split(parent).endpoint,
      ...(proxy && { proxy }),
      ...(tls && { tls }),
      ...(parent.model && { model: parent.model }),
      ...settings,
    };
  }
  const url = baseUrl ?? (provider ? undefined : env.OPENAI_BASE_URL?.trim());
  return withKey(url ? { ...settings, baseUrl: url } : settings, env);
}

/** Adds the key that the environment holds for an endpoint, and for Anthropic also the address, where they are missing. */
function withKey(written: ModelSettings, env: Env): ModelSettings {
  const baseUrl = written.provider === "anthropic" && !written.baseUrl && anthropicSettingsFromEnv(env).baseUrl;
  const settings = baseUrl ? { ...written, baseUrl } : written;
  const apiKey = settings.apiKey || keyFor(settings, env);
  return apiKey ? { ...settings, apiKey } : settings;
}

/** The key that the environment holds for this endpoint, if any. */
function keyFor({ provider, baseUrl }: ModelSettings, env: Env): string | undefined {
  if (provider === "offline") return undefined;
  if (provider === "azure") {
    return sameUrl(baseUrl, env.AZURE_OPENAI_ENDPOINT) ? env.AZURE_OPENAI_API_KEY?.trim() : undefined;
  }
  if (provider === "anthropic") {
    const isAnthropic = baseUrl === undefined || /^https:\/\/api\.anthropic\.com(\/|$)/i.test(baseUrl);
    return isAnthropic || sameUrl(baseUrl, env.ANTHROPIC_BASE_URL) ? env.ANTHROPIC_API_KEY?.trim() : undefined;
  }
  const isOpenAI = baseUrl === undefined || /^https:\/\/([a-z]+\.)?api\.openai\.com(\/|$)/i.test(baseUrl);
  return isOpenAI || sameUrl(baseUrl, env.OPENAI_BASE_URL) ? env.OPENAI_API_KEY?.trim() : undefined;
}

/** Separates the settings that belong to an endpoint from those that belong to a model. */
function split(settings: ModelSettings): { endpoint: ModelSettings; rest: ModelSettings } {
  const { provider, api, baseUrl, apiKey, apiVersion, headers, ...rest } = settings;
  const endpoint = Object.entries({ provider, api, baseUrl, apiKey, apiVersion, headers });
  return { endpoint: Object.fromEntries(endpoint.filter(([, value]) => value !== undefined)), rest };
}

/** The path counts too: a gateway may serve several providers under one host. */
function sameUrl(a: string | undefined, b: string | undefined): boolean {
  const plain = (url: string): string => url.trim().replace(/\/+$/, "");
  return a !== undefined && b !== undefined && plain(a) === plain(b);
}
