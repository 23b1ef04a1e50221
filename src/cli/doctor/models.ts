import { LOCAL_IDENTITY } from "../../core/context.ts";
import { BelayError, messageOf } from "../../core/errors.ts";
import type { Model } from "../../core/model.ts";
import type { ServedExpert } from "../../host/directory.ts";
import type { Host } from "../../host/host.ts";
import { fallbackOf } from "../../models/address.ts";
import { getEmbedder } from "../../models/get-embedder.ts";
import { getModel } from "../../models/get-model.ts";
import { isOffline, type ModelSettings } from "../../models/settings.ts";
import { modelNameOf, namedModels } from "../models-in-use.ts";
import { type Check, failed, note, passed } from "./check.ts";
import { checkToolCall, checkWindow, ENABLE_TOOLS, type ExpertTools } from "./probe-model.ts";

/** For all the requests to one model. A local server may first have to load it. */
const TIMEOUT_MS = 120_000;

interface Subject {
  name: string;
  read(): ModelSettings | Model;
  /** The experts that use it. */
  experts: ExpertTools[];
}

/** Checks every model that the settings or an expert name, fallbacks included. Only with `send` are they asked. */
export async function checkModels(host: Host, send: boolean): Promise<Check[]> {
  const subjects = new Map<string, Subject>();
  for (const [name, model] of namedModels(host)) subjects.set(name, { name, read: () => model, experts: [] });
  for (const { expert } of host.experts.served.values())
    subjects.get(modelNameOf(expert))?.experts.push(await toolsOf(expert, host));
  const checks = await Promise.all([...subjects.values()].flatMap(withFallback).map((one) => checkModel(one, send)));
  return checks.flat();
}

/** An expert's tools for someone who may use it. There are none if they cannot be read without a real run. */
async function toolsOf({ name, tenants, roles }: ServedExpert["expert"], host: Host): Promise<ExpertTools> {
  const [tenant = LOCAL_IDENTITY.tenant] = [tenants ?? []].flat();
  const caller = { ...LOCAL_IDENTITY, tenant, roles: [roles ?? [], LOCAL_IDENTITY.roles].flat() };
  const { tools } = await host.experts.describe(caller, name).catch(() => ({ tools: [] }));
  return { name, tools: tools.map(({ name, description, parameters }) => ({ name, description, parameters })) };
}

/** Each model is asked alone. Otherwise a fallback would hide that the first model fails. */
function withFallback(subject: Subject): Subject[] {
  const model = subject.read();
  if ("stream" in model || !model.fallback) return [subject];
  const { fallback: _fallback, ...first } = model;
  const readFallback = (): ModelSettings => ({ maxTools: first.maxTools, ...fallbackOf(model) });
  return [
    { ...subject, read: () => first },
    { ...subject, name: `${subject.name}'s fallback`, read: readFallback },
  ];
}

async function checkModel({ name, read, experts }: Subject, send: boolean): Promise<Check[]> {
  const subject = `model ${name}`;
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  let settings: ModelSettings | undefined;
  try {
    const given = read();
    settings = "stream" in given ? undefined : { ...given, retries: 0 };
    if (settings && isOffline(settings)) {
      const fix =
        "For real answers, set OPENAI_API_KEY or ANTHROPIC_API_KEY, or OPENAI_BASE_URL for a server such as Ollama.";
      return [note(subject, "none is configured, so experts answer in offline mode", fix)];
    }
    const model = "stream" in given ? given : getModel({ ...settings });
    if (send && settings && name === "embedding") {
      const began = performance.now();
      await getEmbedder(settings)(["ok"], signal);
      return [passed(subject, `${model.name} answered in ${Math.round(performance.now() - began)} ms`)];
    }
    const call = send ? await checkToolCall(subject, model, signal) : note(subject, `${model.name} was not asked`);
    const limits = { contextTokens: settings?.contextTokens, signal: send ? signal : undefined };
    return [call, ...(await checkWindow(subject, model, experts, limits))];
  } catch (error) {
    const detail = signal.aborted ? `gave no answer within ${TIMEOUT_MS / 1000} s` : messageOf(error);
    return [failed(subject, detail, fixFor(error, settings))];
  }
}

function fixFor(error: unknown, settings: ModelSettings | undefined): string {
  const { status, reason, quirk } = error instanceof BelayError ? error.details : {};
  const isAnthropic = settings?.provider === "anthropic";
  const [key, url] = isAnthropic ? ["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"] : ["OPENAI_API_KEY", "OPENAI_BASE_URL"];
  if (status === 429 || reason === "no_credit") return "Check the account's credit and rate limits.";
  if (status === 401 || status === 403 || reason === "missing_api_key")
    return `Set a key that may use this model: ${key}, or apiKey under models in belay.yaml.`;
  if (quirk === "responsesOnly") return 'Set "api: responses" for it under models in belay.yaml.';
  // Providers have no common code for a model that cannot call tools, so only their own words can tell.
  if (status !== undefined && /tool|function/i.test(messageOf(error))) return ENABLE_TOOLS;
  if (status === 404 || reason === "missing_model")
    return `Check the model's name (BELAY_MODEL), and ${isAnthropic ? "its address" : "that its address ends in /v1"} (${url}).`;
  return `Check that the model's server is running, and its address: ${url}, or baseUrl under models in belay.yaml.`;
}
