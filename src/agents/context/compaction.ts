import type { RunContext } from "../../core/context.ts";
import type { Message } from "../../core/message.ts";
import type { ModelCall } from "../../core/middleware.ts";
import type { ContextWindow } from "../../core/model.ts";
import { GAPS, REQUESTS } from "../../core/ports.ts";
import { Conversation } from "./conversation.ts";
import { listWrites } from "./list-writes.ts";
import { OVERFLOW } from "./overflow.ts";
import { headWithin, jsonBytes, messageBytes, toolBytes } from "./sizes.ts";
import { summarise } from "./summarise.ts";

/** Shares of the room that the prompt and the tools leave. Together they leave a quarter or more for new steps. */
const SUMMARY_SHARE = 0.2;
const WRITES_SHARE = 0.25;
const LATEST_STEPS_SHARE = 0.3;
/** The share of the window that one request for a summary fills with transcript. */
const PIECE_SHARE = 0.6;
/** Sizes here are estimates, and addenda are still to come. */
const SAFE_SHARE = 0.95;
/** How often the window may turn out to be smaller than was thought. Each time, it is at least halved. */
const MAX_SHRINKS = 8;

/**
 * Gives the request with a summary in place of its older messages, and first writes a new one if the request would not
 * fit. If it is still too long, the model's own fitting drops old steps, and this sees to it that the writes stay listed.
 */
export async function compact(call: ModelCall, window: ContextWindow, ctx: RunContext): Promise<ModelCall> {
  const journal = REQUESTS.of(ctx);
  const overflow = OVERFLOW.find(ctx);
  const conversation = new Conversation(call.messages, journal);
  let messages = conversation.shown();
  if (window.bytes < Infinity || overflow?.share) {
    const fixed = jsonBytes(call.system ?? "") + toolBytes(call.tools ?? []);
    const refused = overflow?.share ? overflow.share * (fixed + messageBytes(messages)) : Infinity;
    const budget = new Budget(Math.min(window.bytes * SAFE_SHARE, refused), fixed);
    if (messageBytes(messages) > budget.room) {
      if (window.compaction && !hasFailed(ctx)) await summariseOlder(call, conversation, budget, ctx);
      messages = conversation.shown();
      if (messageBytes(messages) <= budget.room) return { ...call, messages };
      const summary = headWithin(conversation.summary?.content ?? "", budget.room * SUMMARY_SHARE);
      return {
        ...call,
        messages: conversation.shown(summary, listWrites(journal.writes(), budget.room * WRITES_SHARE)),
      };
    }
  }
  // A refusal is worth hearing of only if more can be done about it here than by dropping steps.
  const canHelp = conversation.hasOlderSteps() && (window.compaction || journal.writes().length > 0);
  return { ...call, messages, onOverflow: canHelp ? overflow?.report : undefined };
}

class Budget {
  constructor(
    public window: number,
    private readonly fixed: number,
  ) {}

  /** The bytes for messages. If the prompt and the tools leave hardly any, the server may yet take more than is thought. */
  get room(): number {
    return Math.max(this.window - this.fixed, this.window / 4);
  }
}

/** A run tries no more after one failure, so that a model which cannot summarise does not slow every step. */
function hasFailed(ctx: RunContext): boolean {
  return GAPS.of(ctx)().some(({ kind }) => kind === "summary_failed");
}

/** Summarises all but the latest steps, a piece at a time. Each piece is logged, so a crash or a failure loses one at most. */
async function summariseOlder(
  { model }: ModelCall,
  conversation: Conversation,
  budget: Budget,
  ctx: RunContext,
): Promise<void> {
  const journal = REQUESTS.of(ctx);
  for (let shrinks = 0; ; ) {
    const { room } = budget;
    const pieceBytes = budget.window * PIECE_SHARE;
    const messages: readonly Message[] = conversation.nextPiece(pieceBytes, room * LATEST_STEPS_SHARE);
    const through = messages.at(-1)?.id;
    if (!through) return;
    const earlier = conversation.summary?.content ?? "";
    const result = await summarise({ model, earlier, messages, pieceBytes, summaryBytes: room * SUMMARY_SHARE }, ctx);
    if ("summary" in result) {
      const writes = listWrites(journal.writes(), room * WRITES_SHARE);
      await conversation.record({ through, content: result.summary, writes }, room * LATEST_STEPS_SHARE);
    } else if (result.share && shrinks++ < MAX_SHRINKS) {
      budget.window = Math.min(budget.window / 2, budget.window * result.share);
    } else {
      ctx.reportGap({ kind: "summary_failed", reason: `older messages could not be summarised: ${result.problem}` });
      return;
    }
  }
}
