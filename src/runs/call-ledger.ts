import { BelayError } from "../core/errors.ts";
import { encodeJson } from "../core/json-text.ts";
import type { EntryOf, LargeField } from "../core/log.ts";
import { intentOf, type Message, openCalls, type ToolCall } from "../core/message.ts";
import { toolMessages } from "../core/results.ts";
import type { Calls, SentCall } from "../core/runtime.ts";
import type { AnyState } from "../core/state.ts";
import type { RunRecord } from "./run-record.ts";
import type { Thread } from "./thread.ts";
import { resultsOf } from "./transcript.ts";

/** What is known of a run's calls, and who is at work on each. */
export class CallLedger implements Calls {
  /** The task that has taken each call, and whether it is at work on it. */
  readonly #claims = new Map<string, { task: string; isAtWork: boolean }>();
  readonly #givenOut = new Set<string>();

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

  result(callId: string): EntryOf<"tool.finished"> | undefined {
    return this.run.result(callId);
  }

  isInDoubt(call: Pick<ToolCall, "name" | "arguments">): boolean {
    return this.thread.state.isInDoubt(call);
  }

  isLogged(callId: string, state: Readonly<AnyState>): boolean {
    const { asked, once } = this.run;
    return asked.has(callId) || encodeJson([state, ...once.values()]).includes(encodeJson(callId));
  }

  earlierId(call: ToolCall, branch: string): string | undefined {
    const { sent, owner, branches, asked } = this.run;
    if (sent.has(call.id)) return undefined;
    const stepBegan = branches.get(branch)?.checkpointAt ?? 0;
    const earlier = [...sent.values()].find(
      (each) =>
        each.branch === branch &&
        each.seq > stepBegan &&
        each.seq < owner &&
        !(each.safe || asked.has(each.callId) || this.#givenOut.has(each.callId)) &&
        intentOf(each) === intentOf(call),
    );
    if (earlier) this.#givenOut.add(earlier.callId);
    return earlier?.callId;
  }

  closedIn(messages: readonly Message[]): readonly Message[] {
    const open = openCalls(messages);
    return open.length > 0 ? [...messages, ...toolMessages(resultsOf(open, this.run, "skipped"))] : messages;
  }

  async wholeResult(callId: string, large: readonly LargeField[]): Promise<EntryOf<"tool.finished"> | undefined> {
    const { state, log, key } = this.thread;
    const seq = this.result(callId)?.seq ?? state.history.cut.get(callId);
    const [entry] = seq ? await log.read(key, { after: seq - 1, limit: 1, large }) : [];
    return entry?.type === "tool.finished" ? entry : undefined;
  }
}
