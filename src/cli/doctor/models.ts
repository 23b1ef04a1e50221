import { resolveModel } from "../../config/models.ts";
import type { Project } from "../../config/project.ts";
import { messageOf } from "../../core/errors.ts";
import type { Model } from "../../core/model.ts";
import type { ServedExpert } from "../../host/directory.ts";
import { fallbackOf } from "../../models/address.ts";
import { getEmbedder } from "../../models/get-embedder.ts";
import { getModel } from "../../models/get-model.ts";
import { isOffline, type ModelSettings } from "../../models/settings.ts";
import { type Check, type Fixes, failure } from "./check.ts";

const PATIENCE_MS = 60_000;

const FIXES: Fixes = [
  [/HTTP 40[13]|no key/, "Set a key that may use this model: OPENAI_API_KEY, or apiKey under models in belay.yaml."],
  [/tool/i, "Choose a model that can call tools, or turn tool calls on in its server."],
  [/HTTP 404|BELAY_MODEL/, "Check the model's name (BELAY_MODEL), and that its address ends in /v1 (OPENAI_BASE_URL)."],
  [/HTTP 429/, "Check the account's credit and rate limits."],
  "Check that the model's server is running, and its address: OPENAI_BASE_URL, or baseUrl under models in belay.yaml.",
];

/** Offered so that a model that cannot take tools shows now. */
const TOOL = { name: "unused", description: "Do not call this.", parameters: { type: "object", properties: {} } };

/** Every model that the settings or an expert name, fallbacks included. With `send`, each gets one short request. */
export async function checkModels({ config, env }: Project, experts: ServedExpert[], send: boolean): Promise<Check[]> {
  const models = new Map<string, ModelSettings | Model>();
  const named = experts.map(({ expert }) => expert.model).filter((model) => typeof model === "string");
  for (const name of ["default", ...Object.keys(config.models), ...named])
    models.set(name, resolveModel(config, env, name));
  for (const { expert } of experts) if (typeof expert.model === "object") models.set(`of ${expert.name}`, expert.model);
  const checks = await Promise.all(Array.from(models, ([name, model]) => checkWithFallback(name, model, send)));
  return checks.flat();
}

/** Each is asked alone, or a fallback would hide that the first model fails. */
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
  const signal = AbortSignal.timeout(PATIENCE_MS);
  try {
    const given = read();
    if (!("stream" in given) && isOffline(given)) {
      const fix = "For real answers, set OPENAI_API_KEY, or OPENAI_BASE_URL for a server such as Ollama.";
      return { status: "note", subject, detail: "none is configured, so experts answer in offline mode", fix };
    }
    const model = "stream" in given ? given : getModel({ ...given, retries: 0 });
    if (!send) return { status: "note", subject, detail: `${model.name} was not asked` };
    const began = performance.now();
    let answerer = model.name;
    if (name === "embedding" && !("stream" in given)) await getEmbedder({ ...given, retries: 0 })(["ok"], signal);
    else {
      const messages = [{ role: "user", content: "Reply with the word ok." }] as const;
      for await (const event of model.stream({ messages, tools: [TOOL], signal })) {
        if (event.type === "done") answerer = event.model;
      }
    }
    return { status: "ok", subject, detail: `${answerer} answered in ${Math.round(performance.now() - began)} ms` };
  } catch (error) {
    return failure(subject, signal.aborted ? `gave no answer within ${PATIENCE_MS / 1000} s` : messageOf(error), FIXES);
  }
}
