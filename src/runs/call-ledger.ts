import { BelayError } from "../core/errors.ts";
import { type Message, openCalls, type ToolCall } from "../core/message.ts";
import { toolMessages } from "../core/results.ts";
import type { CallResult, Calls, SentCall } from "../core/runtime.ts";
import type { RunRecord } from "./run-record.ts";
import type { Thread } from "./thread.ts";
import { resultsOf } from "./transcript.ts";

/** What is known of a run's calls, and who is at work on each. */
export class CallLedger implements Calls {
  /** The task that has taken each call, and whether it is at work on it. */
  readonly #claims = new Map<string, { task: string; isAtWork: boolean }>();

  constructor(
    private readonly run: RunRecord,
    private readonly thread: Thread,
  ) {}

  get hasCutResults(): boolean {
    return this.thread.state.history.cut.size + this.run.cut.size > 0;
  }

  /** Runs `work` for a call. Two that did so could each send it, so a second is refused. */
  async claim<T>(callId: string, task: string, work: () => Promise<T>): Promise<T> {
    const claim = this.#claims.get(callId) ?? { task, isAtWork: false };
    if (claim.task !== task || claim.isAtWork) {
      throw new BelayError(
        "invalid_graph",
        "two tasks ran the same tool call; use one tools node, which runs calls side by side",
      );
    }
    this.#claims.set(callId, claim);
    claim.isAtWork = true;
    try {
      return await work();
    } finally {
      claim.isAtWork = false;
    }
  }

  sent(callId: string): SentCall | undefined {
    return this.run.sent.get(callId);
  }

  result(callId: string): CallResult | undefined {
    return this.run.results.get(callId);
  }

  isInDoubt(call: Pick<ToolCall, "name" | "arguments">): boolean {
    return this.thread.state.isInDoubt(call);
  }

  closedIn(messages: readonly Message[]): readonly Message[] {
    const open = openCalls(messages);
    return open.length > 0 ? [...messages, ...toolMessages(resultsOf(open, this.run, "skipped"))] : messages;
  }

  async wholeResult(callId: string): Promise<string | undefined> {
    const { state, log, key } = this.thread;
    const runId = state.history.cut.get(callId);
    const current = this.result(callId);
    if (current || !runId) return current?.text;
    for (const entry of await log.read(key, { runId, type: "tool.finished" })) {
      if (entry.type === "tool.finished" && entry.callId === callId) return entry.text;
    }
    return undefined;
  }
}
