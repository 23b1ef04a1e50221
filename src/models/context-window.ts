import type { BelayError } from "../core/errors.ts";
import type { ModelSettings } from "./settings.ts";

/** On the low side for prose and JSON, because some servers cut a long prompt without a word. */
const BYTES_PER_TOKEN = 3;
/** A learned size lapses, since it rests on one thread's text and the server may since have been given more room. */
const REMEMBER_MS = 3_600_000;

/** How many bytes of request a model takes, as configured or as learned from its refusals. */
export class ContextWindow {
  readonly #configured: number;
  #learned: { bytes: number; until: number } | undefined;

  constructor({ contextTokens, maxOutputTokens = 4096 }: ModelSettings) {
    this.#configured = contextTokens
      ? (contextTokens - Math.min(maxOutputTokens, contextTokens / 4)) * BYTES_PER_TOKEN
      : Number.POSITIVE_INFINITY;
  }

  get bytes(): number {
    return this.#learned && Date.now() < this.#learned.until ? this.#learned.bytes : this.#configured;
  }

  /** Takes only a size that then worked, so that one hopeless request does not shrink everyone's window. */
  remember(bytes: number): void {
    this.#learned = { bytes: Math.min(bytes, this.bytes), until: Date.now() + REMEMBER_MS };
  }
}

/** The size to try after a request of `bytes` was refused: by the provider's figures, or else by ever larger cuts. */
export function smallerThan(bytes: number, { details: { share } }: BelayError, earlierCuts: number): number {
  const guess = earlierCuts === 0 ? 0.75 : 0.5;
  return Math.floor(
    bytes * (typeof share === "number" ? Math.min(share * 0.85, earlierCuts === 0 ? 1 : guess) : guess),
  );
}
