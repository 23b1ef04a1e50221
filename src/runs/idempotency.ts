import { BelayError, hasCode } from "../core/errors.ts";
import type { RunSummary, Store } from "../core/store.ts";
import { keyedQueue } from "../util/serial-queue.ts";
import type { Submission } from "./submission.ts";

/** Makes sure that requests with the same idempotency key start only one run, also across replicas. */
export class Idempotency {
  readonly #inTurn = keyedQueue();

  constructor(private readonly index: Pick<Store, "runByIdempotencyKey">) {}

  /** Calls `accept` for the first request with a key, and `repeat` with that request's run for each later one. */
  async once<T>(
    { caller: { tenant, user }, idempotency }: Submission,
    accept: () => Promise<T>,
    repeat: (first: RunSummary) => Promise<T>,
  ): Promise<T> {
    if (!idempotency) return accept();
    const findFirst = (): Promise<RunSummary | undefined> =>
      this.index.runByIdempotencyKey(tenant, user, idempotency.key);
    const decide = async (): Promise<T> => {
      let first = await findFirst();
      try {
        if (!first) return await accept();
      } catch (error) {
        // Another replica may have accepted the same request since we looked.
        first = hasCode(error, "idempotency_mismatch") ? await findFirst() : undefined;
        if (!first) throw error;
      }
      if (first.fingerprint === idempotency.fingerprint) return repeat(first);
      throw new BelayError("idempotency_mismatch", "this Idempotency-Key was already used for a different request");
    };
    return this.#inTurn(JSON.stringify([tenant, user, idempotency.key]), decide);
  }
}
