import type { Reply } from "../core/events.ts";
import type { ClaimedNotice } from "../core/notices.ts";
import type { SkipReason } from "../core/triggers.ts";

/** A notice with its content. All but `attempts` and `title` is the same at every attempt. */
export interface OutgoingNotice extends ClaimedNotice {
  /** The thread's page in the console. */
  url: string;
  /** The thread's title. It is missing for a recipient that may hear only of questions. */
  title?: string;
  /** For a notice about a run: its reply as it was at that moment, less what the recipient may not hear of. */
  reply?: Reply;
  /** For a notice about a run: the user who started it. */
  user?: string;
  /** For `trigger.skipped`: the reason, and a sentence that explains it. */
  skipped?: SkipReason;
  detail?: string;
}

/** Translates notices for one outside service. The outbox decides what is sent, and when it is sent again. */
export interface Notifier {
  /** How many notices, each of a different thread, it may be given at once. */
  readonly concurrency: number;
  /**
   * Makes one attempt, and resolves once the service has taken the notice. If `attempts` is more than 1, an earlier attempt
   * may have arrived. A failure is tried again, unless it is a `BelayError` that is not `retryable`. Its message is shown
   * to operators, and so must hold no secret.
   */
  send(notice: OutgoingNotice, signal: AbortSignal): Promise<void>;
  close?(): Promise<void>;
}
