import { unescape as unescaped } from "node:querystring";
import { BelayError, type ErrorReason } from "../core/errors.ts";
import { manifest } from "../util/manifest.ts";
import { PROVIDERS, type ProviderKind } from "./differences.ts";
import type { ModelSettings } from "./settings.ts";

/** Where requests go, and with which credentials. */
export interface Address {
  kind: ProviderKind;
  /** This holds no credentials and no query, so errors may show it. */
  baseUrl: string;
  /** Empty, or begins with `?`. */
  query: string;
  headers: Record<string, string>;
  /** The model that the settings or the URL name. */
  model: string | undefined;
  /** Azure's dated API has the deployment in the path. */
  deploymentInPath: boolean;
  /** These must be removed from errors, because servers echo what they were sent. */
  secrets: string[];
}

/** Reads an address as people paste it: with a trailing slash, a route, a query or a password. */
export function addressOf(settings: ModelSettings): Address {
  const url = new URL(urlOf(settings));
  const kind = kindOf(settings);
  const apiKey = settings.apiKey?.trim();
  const query = url.searchParams;
  const login = url.username && Buffer.from(unescaped(`${url.username}:${url.password}`)).toString("base64");
  const headers: Record<string, string> = login ? { authorization: `Basic ${login}` } : {};
  if (apiKey) Object.assign(headers, kind === "azure" ? { "api-key": apiKey } : { authorization: `Bearer ${apiKey}` });
  for (const [name, value] of Object.entries(settings.headers ?? {})) headers[name.toLowerCase()] = value.trim();
  checkHeaders(headers);

  let path = url.pathname.replace(/(\/chat\/completions|\/responses|\/embeddings)?\/?$/, "");
  let model = settings.model;
  const secrets = [...Object.values(headers), ...query.values()].map((value) => value.replace(/^\w+ /, ""));
  if (kind === "azure") {
    if (settings.apiVersion) query.set("api-version", settings.apiVersion);
    model ??= /\/deployments\/([^/]+)/.exec(path)?.[1];
    if (!settings.baseUrl) throw misconfigured("Azure needs its endpoint: set baseUrl, or AZURE_OPENAI_ENDPOINT");
    if (!model) throw misconfigured("Azure needs the deployment's name: set model, or BELAY_MODEL", "missing_model");
    path = path.replace(/(\/openai(\/.*)?)?$/, /^\d/.test(query.get("api-version") ?? "") ? "/openai" : "/openai/v1");
  } else if (kind === "anthropic") {
    path = path.replace(/\/v1(\/messages)?$/, "");
    if (settings.api)
      throw misconfigured(`api: "${settings.api}" is one of OpenAI's: leave it out for provider "anthropic"`);
    if (!settings.baseUrl && !headers.authorization && !headers["x-api-key"]) {
      throw misconfigured('provider "anthropic" has no key: set ANTHROPIC_API_KEY (apiKey)', "missing_api_key");
    }
  } else if (kind === "openai" && !headers.authorization) {
    throw misconfigured(
      `model "${model ?? "openai"}" has no key and no address: set OPENAI_API_KEY (apiKey) for OpenAI, ` +
        "ANTHROPIC_API_KEY for Anthropic, or OPENAI_BASE_URL (baseUrl) for another provider",
      "missing_api_key",
    );
  }
  const deploymentInPath = kind === "azure" && path.endsWith("/openai");
  const all = { accept: "application/json", "user-agent": `belay/${manifest.version}`, ...headers };
  return { kind, baseUrl: url.origin + path, query: url.search, headers: all, model, deploymentInPath, secrets };
}

/** The fallback's settings. It shares the first model's credentials only if it also shares its address. */
export function fallbackOf({ fallback, ...first }: ModelSettings): ModelSettings | undefined {
  if (!fallback) return undefined;
  if (fallback.provider === "offline") throw misconfigured("fallback: offline mode cannot stand in for a model");
  const hasNoAddress =
    !fallback.baseUrl && (!fallback.provider || (fallback.provider === "azure" && kindOf(first) === "azure"));
  if (hasNoAddress && !fallback.provider && fallback.apiKey && kindOf(first) !== "openai") {
    throw misconfigured('fallback: say where its apiKey belongs, with baseUrl or provider: "openai"');
  }
  if (!hasNoAddress && urlOf(fallback) !== urlOf(first)) return fallback;
  const { provider, api, baseUrl, apiKey, apiVersion, headers, proxy, tls } = first;
  const shared = { provider, api, baseUrl, apiKey, apiVersion, headers, proxy, tls };
  return { ...shared, ...(fallback.provider === "anthropic" && { api: undefined }), ...fallback };
}

function urlOf({ provider, baseUrl }: ModelSettings): string {
  return (baseUrl ?? PROVIDERS[provider === "anthropic" ? provider : "openai"].baseUrl ?? "").replace(/\/$/, "");
}

function kindOf(settings: ModelSettings): ProviderKind {
  const { provider } = settings;
  const { hostname } = new URL(urlOf(settings));
  if (provider === "anthropic") return provider;
  if (provider === "azure" || (!provider && hostname.endsWith(".openai.azure.com"))) return "azure";
  return /(^|\.)api\.openai\.com$/.test(hostname) ? "openai" : "compatible";
}

/** Refuses an illegal header at start-up, without quoting its value, which may be a secret. */
function checkHeaders(headers: Record<string, string>): void {
  const bad = Object.entries(headers).find(
    ([name, value]) => !/^[\w!#$%&'*+.^`|~-]+$/.test(name) || /[^ -~]/.test(value),
  );
  if (bad) throw misconfigured(`header "${bad[0]}" has a character that HTTP does not allow: check apiKey and headers`);
}

function misconfigured(problem: string, reason?: ErrorReason): BelayError {
  return new BelayError("invalid_config", problem, { details: { reason } });
}
