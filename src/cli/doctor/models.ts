import { resolveModel } from "../../config/models.ts";
import type { Project } from "../../config/project.ts";
import { BelayError, messageOf } from "../../core/errors.ts";
import type { Model } from "../../core/model.ts";
import type { ServedExpert } from "../../host/directory.ts";
import { fallbackOf } from "../../models/address.ts";
import { getEmbedder } from "../../models/get-embedder.ts";
import { getModel } from "../../models/get-model.ts";
import { isOffline, type ModelSettings } from "../../models/settings.ts";
import { type Check, failed, note, passed } from "./check.ts";

const TIMEOUT_MS = 60_000;

/** Each request offers this tool, so that a model that cannot call tools fails the check. */
const TOOL = { name: "unused", description: "Do not call this.", parameters: { type: "object", properties: {} } };

/** Checks every model that the settings or an expert name, fallbacks included. With `send`, each gets one short request. */
export async function checkModels({ config, env }: Project, experts: ServedExpert[], send: boolean): Promise<Check[]> {
  const models = new Map<string, ModelSettings | Model>();
  const named = experts.map(({ expert }) => expert.model).filter((model) => typeof model === "string");
  for (const name of ["default", ...Object.keys(config.models), ...named])
    models.set(name, resolveModel(config, env, name));
  for (const { expert } of experts) if (typeof expert.model === "object") models.set(`of ${expert.name}`, expert.model);
  const checks = await Promise.all(Array.from(models, ([name, model]) => checkWithFallback(name, model, send)));
  return checks.flat();
}

/** Each model is asked alone. Otherwise a fallback would hide that the first model fails. */
async function checkWithFallback(name: string, model: ModelSettings | Model, send: boolean): Promise<Check[]> {
  if ("stream" in model || !model.fallback) return [await checkModel(name, () => model, send)];
  const { fallback: _fallback, ...first } = model;
  return Promise.all([
    checkModel(name, () => first, send),
    checkModel(`${name}'s fallback`, () => fallbackOf(model) ?? first, send),
  ]);
}

async function checkModel(name: string, read: () => ModelSettings | Model, send: boolean): Promise<Check> {
  const subject = `model ${name}`;
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  try {
    const given = read();
    if (!("stream" in given) && isOffline(given)) {
      const fix = "For real answers, set OPENAI_API_KEY, or OPENAI_BASE_URL for a server such as Ollama.";
      return note(subject, "none is configured, so experts answer in offline mode", fix);
    }
    const model = "stream" in given ? given : getModel({ ...given, retries: 0 });
    if (!send) return note(subject, `${model.name} was not asked`);
    const began = performance.now();
    let answerer = model.name;
    if (name === "embedding" && !("stream" in given)) await getEmbedder({ ...given, retries: 0 })(["ok"], signal);
    else {
      const messages = [{ role: "user", content: "Reply with the word ok." }] as const;
      for await (const event of model.stream({ messages, tools: [TOOL], signal })) {
        if (event.type === "done") answerer = event.model;
      }
    }
    return passed(subject, `${answerer} answered in ${Math.round(performance.now() - began)} ms`);
  } catch (error) {
    const detail = signal.aborted ? `gave no answer within ${TIMEOUT_MS / 1000} s` : messageOf(error);
    return failed(subject, detail, fixFor(error));
  }
}

function fixFor(error: unknown): string {
  const { status, reason } = error instanceof BelayError ? error.details : {};
  if (status === 401 || status === 403 || reason === "missing_api_key")
    return "Set a key that may use this model: OPENAI_API_KEY, or apiKey under models in belay.yaml.";
  // Providers have no common code for a model that cannot call tools, so only their own words can tell.
  if (status !== undefined && /tool/i.test(messageOf(error)))
    return "Choose a model that can call tools, or turn tool calls on in its server.";
  if (status === 404 || reason === "missing_model")
    return "Check the model's name (BELAY_MODEL), and that its address ends in /v1 (OPENAI_BASE_URL).";
  if (status === 429) return "Check the account's credit and rate limits.";
  return "Check that the model's server is running, and its address: OPENAI_BASE_URL, or baseUrl under models in belay.yaml.";
}
