import { BelayError, messageOf } from "../core/errors.ts";
import { readBody } from "../net/response.ts";
import { parseJson } from "../util/json.ts";
import { didYouMean } from "../util/suggest.ts";
import { quoted } from "../util/text.ts";
import type { ProviderKind } from "./differences.ts";
import type { Endpoint } from "./endpoint.ts";
import { asObject, asObjects, asText } from "./fields.ts";

const TIMEOUT_MS = 15_000;
const MAX_LIST_BYTES = 4 * 2 ** 20;
/** A gateway may give one of these for the list of models alone, so it counts only if the model's own route gives it too. */
const DOUBTFUL = [301, 302, 307, 308, 403, 404, 502, 503, 504];

/**
 * Finds out whether a model can be reached, and gives the problem if it cannot. It sends no POST, so it spends no tokens,
 * and a stand-in with scripted replies loses none. `route` is the path that the model is asked on.
 */
export async function whyUnreachable(endpoint: Endpoint, route: string): Promise<string | undefined> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  try {
    const problem = await examine(endpoint, route, signal);
    return problem && endpoint.explain(new BelayError("model_unavailable", problem)).message;
  } catch (error) {
    if (error instanceof BelayError) return endpoint.explain(error).message;
    const why = signal.aborted ? `no answer within ${TIMEOUT_MS / 1000} s` : messageOf(error);
    return endpoint.explain(new BelayError("model_unavailable", `cannot be reached: ${why}`)).message;
  }
}

async function examine(endpoint: Endpoint, route: string, signal: AbortSignal): Promise<string | undefined> {
  const { kind, baseUrl, query, headers, model } = endpoint.address;
  const isAnthropic = kind === "anthropic";
  const send = async (method: "GET" | "OPTIONS", path: string): Promise<{ status: number; text: string }> => {
    const all = isAnthropic ? { "anthropic-version": "2023-06-01", ...headers } : headers;
    const response = await endpoint.request(new URL(baseUrl + path + query), { method, headers: all, signal });
    const { bytes } = await readBody(response, MAX_LIST_BYTES);
    return { status: response.status, text: bytes.toString() };
  };

  const { status, text } = await send("GET", isAnthropic ? "/v1/models" : "/models");
  // A key may be allowed to ask a model, and yet not to list the models.
  if ((status === 401 || status === 403) && /scope|permission/i.test(text)) return undefined;
  if (status === 401) return "the key is refused (HTTP 401). Check the API key.";
  if (DOUBTFUL.includes(status) && (await send("OPTIONS", route)).status === status) {
    const advice = status === 403 ? "the API key" : `the address${isAnthropic ? "" : ", which usually ends in /v1"}`;
    return `the server answers HTTP ${status}. Unless it is a gateway that takes only POST, check ${advice}.`;
  }

  const list = asObject(parseJson(text));
  const models = status === 200 && !list.has_more ? asObjects(list.data) : [];
  const ids = models.flatMap(({ id }) => asText(id) || []);
  // llama.cpp serves its model under any name.
  if (ids.length === 0 || models.some(({ owned_by }) => owned_by === "llamacpp")) return undefined;
  // This throws if the server lists several to choose from.
  if (!model && kind === "compatible") return void (await endpoint.modelId(signal));
  if (ids.some((id) => serves(id, endpoint.name, kind))) return undefined;
  return `the server does not list this model${didYouMean(endpoint.name, ids) || `; it lists ${quoted(ids.slice(0, 12))}`}`;
}

/** Whether the listed `id` may stand for the model `name`. */
function serves(id: string, name: string, kind: ProviderKind): boolean {
  // Azure lists the models that could be deployed, and a gateway may list a pattern such as `openai/*`.
  if (kind === "azure" || id.includes("*")) return true;
  // Anthropic lists a model with its date, and also takes it without.
  if (kind === "anthropic") return id.startsWith(name.replace(/-(latest|0)$/, ""));
  // Gemini lists `models/x`, Ollama lists `x:latest`, and a gateway may take `provider/x` or `x:variant`.
  const plain = (text: string): string => text.toLowerCase().replace(/^.*\/|:latest$/g, "");
  return `${plain(name)}:`.startsWith(`${plain(id)}:`);
}
