import { BelayError, messageOf } from "../core/errors.ts";
import type { AttemptResult, ClaimedNotice, NotifierKey } from "../core/notices.ts";
import type { Host } from "../host/host.ts";
import { Deadline, untilAborted, waitAtMost } from "../util/abort.ts";
import { abridge } from "../util/text.ts";
import { fromNow, HOUR_MS, MINUTE_MS } from "../util/time.ts";
import { withContent } from "./content.ts";
import type { Notifier } from "./notifier.ts";

const GIVE_UP_AFTER_MS = 24 * HOUR_MS;
/** With the time-out of an attempt, this keeps the attempts of the first hour less than a minute apart. */
const MAX_EARLY_PAUSE_MS = 30_000;
const LATER_PAUSE_MS = 10 * MINUTE_MS;
const ATTEMPT_TIMEOUT_MS = 25_000;
/** A claim is short, so that a notice goes out soon after its process has died. It is extended while an attempt lasts. */
const CLAIM_MS = 4000;
const EXTEND_EVERY_MS = 1000;
const CLOSE_WAIT_MS = 1000;
const ERROR_CHARS = 500;

/** When to try again after a failure, or nothing if the notice is given up. */
export function nextAttemptAt({ attempts, firstAttemptAt }: ClaimedNotice, error: unknown): string | undefined {
  const age = Date.now() - Date.parse(firstAttemptAt);
  const { retryable = true, retryAfterMs = 0 } = error instanceof BelayError ? error : {};
  if (!retryable || age >= GIVE_UP_AFTER_MS) return undefined;
  if (age >= HOUR_MS) return fromNow(Math.min(Math.max(LATER_PAUSE_MS, retryAfterMs), HOUR_MS));
  const backoffMs = Math.min(500 * 2 ** attempts, MAX_EARLY_PAUSE_MS) * (0.75 + Math.random() / 4);
  return fromNow(Math.min(Math.max(backoffMs, retryAfterMs), MINUTE_MS));
}

/** Takes one notifier's notices out of the outbox, and hands each to the notifier until it has been taken. */
export class Dispatcher {
  sent = 0;
  failed = 0;
  readonly #attempts = new Set<Promise<void>>();
  readonly #abort = new AbortController();
  #isClosing = false;
  #polling: Promise<void> | undefined;

  constructor(
    readonly key: NotifierKey,
    private readonly notifier: Notifier,
    private readonly host: Pick<Host, "store" | "logger">,
    private readonly consoleUrl: () => string,
  ) {}

  /** Begins an attempt for each notice that is due, as far as there is room. It does not wait for them. */
  poll(): Promise<void> {
    this.#polling ??= this.#claim().finally(() => (this.#polling = undefined));
    return this.#polling;
  }

  /** An attempt that does not end soon is broken off. Its notice is sent again by the next process. */
  async close(): Promise<void> {
    this.#isClosing = true;
    await this.#polling?.catch(() => {});
    await waitAtMost(Promise.all(this.#attempts), CLOSE_WAIT_MS);
    this.#abort.abort(new Error("the attempt was broken off by a shutdown or a reload"));
    await Promise.all([...this.#attempts, this.notifier.close?.()]);
  }

  async #claim(): Promise<void> {
    const room = this.notifier.concurrency - this.#attempts.size;
    if (room === 0 || this.#isClosing) return;
    for (const notice of await this.host.store.notices.claim(this.key, room, fromNow(CLAIM_MS))) {
      // If the result cannot be stored, the claim runs out and the notice is sent again.
      const attempt: Promise<void> = this.#attempt(notice)
        .catch(() => {})
        .then(() => {
          this.#attempts.delete(attempt);
          this.poll().catch(() => {});
        });
      this.#attempts.add(attempt);
    }
  }

  async #attempt(notice: ClaimedNotice): Promise<void> {
    const result = await this.#send(notice).then(
      (): AttemptResult => ({}),
      (error: unknown) => ({ error: abridge(messageOf(error), ERROR_CHARS), retryAt: nextAttemptAt(notice, error) }),
    );
    if (result.error === undefined) {
      this.sent++;
    } else {
      this.failed++;
      const about = { ...this.key, threadId: notice.threadId, noticeId: notice.id };
      if (!result.retryAt) this.host.logger.error(about, `a notice was given up: ${result.error}`);
      else if (notice.attempts === 1)
        this.host.logger.warn(about, `a notice failed, and is tried again: ${result.error}`);
    }
    await this.host.store.notices.finishAttempt(notice, result);
  }

  /** The attempt ends when its claim does, because another replica may then send the same notice. */
  async #send(notice: ClaimedNotice): Promise<void> {
    const { store } = this.host;
    const timeout = new Deadline(
      ATTEMPT_TIMEOUT_MS,
      () => new Error(`no reply within ${ATTEMPT_TIMEOUT_MS / 1000} s`),
      this.#abort.signal,
    );
    const claim = new Deadline(
      CLAIM_MS - EXTEND_EVERY_MS / 2,
      () => new Error("the claim on the notice ran out"),
      timeout.signal,
    );
    const extend = async (): Promise<void> => {
      if (await store.notices.extendClaim(notice, fromNow(CLAIM_MS))) claim.extend();
    };
    const timer = setInterval(() => extend().catch(() => {}), EXTEND_EVERY_MS);
    try {
      const outgoing = await withContent(notice, store, this.consoleUrl());
      if (outgoing) await untilAborted(this.notifier.send(outgoing, claim.signal), claim.signal);
    } finally {
      clearInterval(timer);
      claim.release();
      timeout.release();
    }
  }
}
