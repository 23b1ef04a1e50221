import type { RetrievalQuery } from "../../core/retriever.ts";
import { waitAtMost } from "../../util/abort.ts";

type Embed = NonNullable<RetrievalQuery["embed"]>;

const BATCH = 64;
const WAIT_MS = 10_000;

/** The embeddings of one model, held in memory by text, so that an edit costs only the passages that it changed. */
export class Vectors {
  readonly #known = new Map<string, Float32Array>();
  #filling: Promise<void> | undefined;

  constructor(private readonly embed: Embed) {}

  /** The places of `texts`, nearest to `query` first. Throws if embedding fails, or is still going on. */
  async rank(query: string, texts: readonly string[], signal: AbortSignal): Promise<number[]> {
    if (texts.some((text) => !this.#known.has(text))) {
      // It goes on without this run, so that a large folder is ready for a later one.
      const filling = this.#filling ?? this.#fill(texts).finally(() => (this.#filling = undefined));
      this.#filling = filling;
      if (!(await waitAtMost(filling, WAIT_MS))) throw new Error("they are still being embedded");
      await filling;
    }
    const [vector = []] = await this.embed([query], AbortSignal.any([signal, AbortSignal.timeout(WAIT_MS)]));
    const wanted = unit(vector);
    const scored = texts.map((text, index) => ({ index, score: dot(wanted, this.#known.get(text)) }));
    return scored
      .filter(({ score }) => score > 0)
      .sort((a, b) => b.score - a.score)
      .map(({ index }) => index);
  }

  async #fill(texts: readonly string[]): Promise<void> {
    const wanted = new Set(texts);
    for (const text of this.#known.keys()) if (!wanted.has(text)) this.#known.delete(text);
    const missing = [...wanted].filter((text) => !this.#known.has(text));
    for (let from = 0; from < missing.length; from += BATCH) {
      const batch = missing.slice(from, from + BATCH);
      const vectors = await this.embed(batch);
      for (const [index, text] of batch.entries()) this.#known.set(text, unit(vectors[index] ?? []));
    }
  }
}

function unit(vector: number[]): Float32Array {
  const length = Math.hypot(...vector) || 1;
  return Float32Array.from(vector, (each) => each / length);
}

function dot(a: Float32Array, b: Float32Array | undefined): number {
  let total = 0;
  for (let i = 0; b && i < a.length; i++) total += (a[i] ?? 0) * (b[i] ?? 0);
  return total;
}
