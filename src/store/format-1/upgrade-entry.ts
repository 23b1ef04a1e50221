import { LRUCache } from "lru-cache";
import { type Interrupt, MAIN_BRANCH } from "../../core/events.ts";
import type { GapKind } from "../../core/gap.ts";
import type { EntryOf, LogEntry } from "../../core/log.ts";
import type { Outcome } from "../../core/message.ts";
import { abridged, imagesSize, withSizes } from "../../log/large-fields.ts";
import { messageFact } from "../../log/quotes.ts";

/** A step's results are followed by their messages, so only the latest need to be remembered. */
const REMEMBERED_CHARS = 32 * 1024 * 1024;

// Format 1 held some facts only as words. These patterns are of its wording, which will never change.
const GAP_KINDS: [RegExp, GapKind][] = [
  [/^Earlier messages were left out/, "history_cut"],
  [/^The latest tool results were cut short/, "result_cut"],
  [/^The model's reply was (cut short|empty)/, "answer_cut"],
  [/^The fallback model /, "fallback"],
  [/^\S+ (had to answer|stopped after \d|did not find the work done)/, "limit_reached"],
  [/^the expert ".*" is not loaded/, "expert_missing"],
];
const REPEATS_UNKNOWN = "An earlier call with these same arguments may already have taken effect";

/** The entries from which later ones of the same run learn their author, and who approved a call. */
export const RUN_FACTS = ["run.accepted", "step", "interrupt", "answer"] as const;

/** Turns the entries of one thread, in order, from format 1 into today's. */
export class EntryUpgrader {
  readonly #results = new LRUCache<string, EntryOf<"tool.finished">>({
    maxSize: REMEMBERED_CHARS,
    sizeCalculation: (result) => 1000 + result.text.length + imagesSize(result),
  });

  /** The author of the run's input. It is cleared at the run's first step, since later messages are not input. */
  #author: string | undefined;
  /** For each approval, by its id: its call, and who answered. A call that was sent had only answers that approved. */
  readonly #approvals = new Map<string, { callId: string; by?: string | null }>();

  /** Says that the next entries are of another run. `earlier` are those of its `RUN_FACTS` that came before them. */
  turnToRun(earlier: readonly LogEntry[]): void {
    this.#author = undefined;
    this.#approvals.clear();
    for (const entry of earlier) this.#learn(entry);
  }

  upgrade(old: LogEntry & { isOutage?: true }): LogEntry {
    this.#learn(old);
    switch (old.type) {
      case "tool.started": {
        const approvals = [...this.#approvals.values()].filter(({ callId }) => callId === old.callId);
        const approvedBy = [...new Set(approvals.flatMap(({ by }) => by ?? []))];
        return approvedBy.length > 0 ? { ...old, approvedBy } : old;
      }
      case "gap": {
        const { isOutage, gap, ...rest } = old;
        const kind = isOutage ? "server_down" : GAP_KINDS.find(([words]) => words.test(gap.reason))?.[1];
        return { ...rest, gap: { ...gap, kind: kind ?? "other" } };
      }
      case "tool.finished": {
        const result = withSizes({ ...old, cause: causeIn(old.text, old.outcome) });
        this.#results.set(`${old.runId} ${old.callId}`, { ...abridged(result), data: undefined, images: old.images });
        return result;
      }
      case "message": {
        const author = old.branch === MAIN_BRANCH ? this.#author : undefined;
        if (old.message.role === "user" && author) return { ...old, message: { ...old.message, author } };
        if (old.message.role !== "tool") return old;
        const { content, outcome, toolCallId } = old.message;
        const result = this.#results.get(`${old.runId} ${toolCallId}`);
        return { ...old, ...messageFact({ ...old.message, cause: causeIn(content, outcome) }, result) };
      }
      case "interrupt":
        return { ...old, interrupt: withApproval(old.interrupt) };
      default:
        return withSizes(old);
    }
  }

  #learn(entry: LogEntry): void {
    if (entry.type === "run.accepted") this.#author = entry.source ? undefined : entry.user;
    if (entry.type === "step") this.#author = undefined;
    if (entry.type === "interrupt" && entry.interrupt.toolCall) {
      this.#approvals.set(entry.interrupt.id, { callId: entry.interrupt.toolCall.id });
    }
    if (entry.type === "answer") Object.assign(this.#approvals.get(entry.interruptId) ?? {}, { by: entry.by });
  }
}

function withApproval(interrupt: Interrupt): Interrupt {
  if (!interrupt.toolCall) return interrupt;
  const [, ...notes] = interrupt.text.split("\n");
  const repeatsUnknown = notes[0]?.startsWith(REPEATS_UNKNOWN) ?? false;
  const note = notes.slice(Number(repeatsUnknown)).join("\n") || undefined;
  return { ...interrupt, approval: { note, repeatsUnknown } };
}

/** Belay's own results were a tag, the cause, and a last line of advice. */
function causeIn(text: string, outcome: Outcome): string | undefined {
  const tag = `[${outcome}] `;
  const isOwn = outcome !== "ok" && outcome !== "error" && text.startsWith(tag) && text.includes("\n");
  return isOwn ? text.slice(tag.length, text.lastIndexOf("\n")) : undefined;
}
