import { type Message, openCalls, type ToolCall } from "../core/message.ts";
import { toolMessages } from "../core/results.ts";
import type { CallResult, Calls, SentCall } from "../core/runtime.ts";
import type { RunRecord } from "./run-record.ts";
import type { Thread } from "./thread.ts";
import { resultsOf } from "./transcript.ts";

/** Answers what is asked about a run's calls, from its record and its thread's. */
export class CallLedger implements Calls {
  constructor(
    private readonly run: RunRecord,
    private readonly thread: Thread,
  ) {}

  get hasCutResults(): boolean {
    return this.thread.state.history.cut.size + this.run.cut.size > 0;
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
