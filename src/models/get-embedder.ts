import { BelayError } from "../core/errors.ts";
import { Endpoint } from "./endpoint.ts";
import { asCount, asObject, asObjects, toJson } from "./fields.ts";
import { providerError, retryableError } from "./provider-error.ts";
import { isOffline, type ModelSettings, readModelSettings } from "./settings.ts";

/** The common servers all accept this many texts in one request. */
const BATCH_TEXTS = 32;

/** Gives one vector for each text, in the same order. */
export type Embedder = (texts: string[], signal?: AbortSignal) => Promise<number[][]>;

/**
 * Returns an embedder for an OpenAI-compatible `/embeddings` route; `model` names the embedding model. It retries as a model
 * does, but never uses `fallback`, since two models' vectors cannot be compared.
 */
export function getEmbedder(settings: ModelSettings): Embedder {
  const own = readModelSettings(settings, "embedding settings");
  if (isOffline(own)) throw new BelayError("invalid_config", "embeddings need a provider: set apiKey or baseUrl");
  if (own.provider === "anthropic") {
    throw new BelayError(
      "invalid_config",
      "Anthropic has no embeddings: give the embedding model a provider or baseUrl",
    );
  }
  const endpoint = new Endpoint(own, "embedding");

  async function embed(texts: string[], signal: AbortSignal | undefined): Promise<number[][]> {
    const model = await endpoint.modelId(signal);
    // Providers refuse an empty text, and with it the whole batch.
    const input = texts.map((text) => text || " ");
    const json = [Buffer.from(toJson({ model, encoding_format: "float", ...own.extraBody, input }))];
    return endpoint.fetchJson({ path: "/embeddings", json, signal }, (body) => vectorsOf(body, texts.length));
  }

  return async (texts, signal) => {
    const vectors: number[][] = [];
    try {
      while (vectors.length < texts.length) {
        vectors.push(...(await embed(texts.slice(vectors.length, vectors.length + BATCH_TEXTS), signal)));
      }
      return vectors;
    } catch (error) {
      signal?.throwIfAborted();
      throw endpoint.explain(error);
    }
  };
}

function vectorsOf(body: unknown, count: number): number[][] {
  if (asObject(body).error) throw providerError(body);
  const vectors = asObjects(asObject(body).data)
    .sort((a, b) => asCount(a.index) - asCount(b.index))
    .map(({ embedding }) => embedding)
    .filter(
      (vector): vector is number[] => Array.isArray(vector) && vector.length > 0 && vector.every(Number.isFinite),
    );
  if (vectors.length !== count) throw retryableError(`sent ${vectors.length} usable vector(s) for ${count} text(s)`);
  return vectors;
}
