import type { SentCall } from "../core/calls.ts";
import { type Interrupt, MAIN_BRANCH, type RunError, type RunStatus } from "../core/events.ts";
import type { Gap } from "../core/gap.ts";
import type { EntryOf, FactOf, LogEntry, RunSource } from "../core/log.ts";
import type { Message, ToolCall } from "../core/message.ts";
import type { RunInput } from "../core/middleware.ts";
import type { Effects, Jump, Task } from "../core/state.ts";
import { addUsage, NO_USAGE, type Usage } from "../core/usage.ts";
import { abridged } from "../log/large-fields.ts";
import { frozen } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import { History } from "./history.ts";

/** The progress of one graph in a run: the outermost graph, a nested one, or a sub-agent. */
export class Branch {
  /** The number of the step that runs next; 0 until the graph has its input. */
  step = 0;
  next: Task[] = [];
  previous: Task[] = [];
  /** The `seq` of the checkpoint at which the current step began. */
  checkpointAt = 0;
  exit: Jump | undefined;
  /** The finished tasks of the current step, by their index in `next`. */
  readonly finished = new Map<number, Effects>();
  /** The latest step that each node was part of, this one included. */
  readonly ranAt = new Map<string, number>();
  deferred: Message[] = [];
  /** `depth` counts all the graphs around this one, and `subAgentDepth` counts the sub-agents that it is inside. */
  readonly depth: number;
  readonly subAgentDepth: number;

  constructor(
    readonly id: string,
    readonly history: History,
    readonly origin?: FactOf<"branch.started">,
    parent?: Branch,
  ) {
    this.depth = parent ? parent.depth + 1 : 0;
    this.subAgentDepth = (parent?.subAgentDepth ?? 0) + (origin?.callId ? 1 : 0);
  }
}

export interface AskedQuestion {
  key: string;
  interrupt: Interrupt;
  expiryAnswer?: unknown;
  answered?: EntryOf<"answer">;
}

/** Everyone who has had a say in the question so far, in order. */
export function answeredBy({ interrupt, answered }: AskedQuestion): string[] {
  return [...(interrupt.approvedBy ?? []), ...(answered?.by ? [answered.by] : [])];
}

/** The state of one run, built from its entries. It does not keep their large fields. */
export class RunRecord {
  readonly id: string;
  readonly accepted: EntryOf<"run.accepted">;
  /** A paused run is `queued` again as soon as it has an answer to act on. */
  status: RunStatus = "queued";
  error: RunError | undefined;
  /** The `seq` of the latest `run.started`. Only the process that wrote that entry may log for this run. */
  lease = 0;
  /** In a cluster, the id of that process. */
  replica: string | undefined;
  /** The `seq` at which it last paused. */
  pausedAt = 0;
  /** How often it was started again after a crash, with no progress since. */
  crashes = 0;
  /** Whether an answer has come since it was last started. */
  hasNewAnswers = false;
  /** The source of the run's message, or of the latest answer that a person gave. */
  source: RunSource | undefined;
  /** The latest token of the user who started the run, encrypted. */
  sealedToken: string | undefined;
  answer = "";
  output: unknown;
  usage: Usage = NO_USAGE;
  /** The calls of models whose usage has not been logged yet, by id. */
  readonly reservations = new Map<string, EntryOf<"model.started">>();
  readonly gaps: Gap[] = [];
  readonly sent = new Map<string, SentCall>();
  readonly results = new Map<string, EntryOf<"tool.finished">>();
  /** Every call that was asked for, in order, as the model wrote it. */
  readonly asked = new Map<string, { call: ToolCall; messageId: string }>();
  /** The calls that no tool message has answered yet, each with the `seq` at which it was asked for. */
  readonly openCalls = new Map<string, number>();
  /** The calls whose result the model saw only the start of. */
  readonly cut = new Set<string>();
  readonly questions = new Map<string, AskedQuestion>();
  /** The questions that have no answer yet, by interrupt id. */
  readonly unanswered = new Map<string, AskedQuestion>();
  /** The keys of questions that were asked inside a finished `once`. Their answers must not be used again. */
  readonly consumedQuestions = new Set<string>();
  readonly once = new Map<string, unknown>();
  /** Each branch comes after the one that contains it. */
  readonly branches = new Map<string, Branch>();
  readonly main: Branch;
  /** What was added to its message while it waited. */
  #extension = "";
  #workedMs = 0;
  #workingSince: number | undefined;

  constructor(accepted: EntryOf<"run.accepted">, history: History = new History()) {
    this.id = accepted.runId;
    this.accepted = abridged(accepted);
    this.source = accepted.source;
    this.sealedToken = accepted.sealedToken;
    this.main = new Branch(MAIN_BRANCH, history);
    this.branches.set(MAIN_BRANCH, this.main);
  }

  /** Whether the run has ended. A paused run has not. */
  get isOver(): boolean {
    return this.status === "completed" || this.status === "cancelled" || this.status === "failed";
  }

  get pending(): AskedQuestion[] {
    return this.isOver ? [] : [...this.unanswered.values()];
  }

  /** A call's logged result, with its images unless they are old. */
  result(callId: string): EntryOf<"tool.finished"> | undefined {
    const result = this.results.get(callId);
    return result?.large?.images ? { ...result, images: this.main.history.images.of(callId) } : result;
  }

  /** The length of its input as JSON, with what has been added to it. */
  get inputChars(): number {
    return (this.accepted.large?.input ?? encodeJson(this.accepted.input ?? {}).length) + this.#extension.length;
  }

  extend(text: string): void {
    this.#extension += text;
  }

  /** Takes the whole input of `accepted`, and gives it with what has been added to its last message since. */
  extended(input: RunInput = {}): RunInput {
    const last = this.#extension && input.messages?.at(-1);
    if (!last) return input;
    return { ...input, messages: input.messages?.with(-1, { ...last, content: last.content + this.#extension }) };
  }

  workedMs(now: number): number {
    return this.#workedMs + Math.max(0, now - (this.#workingSince ?? now));
  }

  apply(entry: LogEntry): void {
    const branch = this.branches.get(entry.branch) ?? this.main;
    switch (entry.type) {
      case "run.started":
        if (this.status === "running") this.crashes++;
        this.status = "running";
        this.lease = entry.seq;
        this.replica = entry.replica;
        this.hasNewAnswers = false;
        this.#workingSince = Date.parse(entry.time);
        break;
      case "run.suspended":
      case "run.finished":
        this.status = entry.type === "run.finished" ? entry.status : "queued";
        this.error = entry.type === "run.finished" ? entry.error : undefined;
        this.#workedMs = this.workedMs(Date.parse(entry.time));
        this.#workingSince = undefined;
        if (this.status === "interrupted") this.pausedAt = entry.seq;
        break;
      case "branch.started": {
        const history = new History(this.main.history.images);
        this.branches.set(entry.branch, new Branch(entry.branch, history, entry, this.branches.get(entry.parent)));
        break;
      }
      case "message":
        this.#addMessage(entry, branch);
        break;
      case "state.updated":
        branch.history.updates.push(frozen(entry.update));
        if (branch === this.main && branch.step > 0 && "output" in entry.update) this.output = entry.update.output;
        break;
      case "messages.deferred":
        branch.deferred.push(...entry.messages);
        break;
      case "task.finished":
        branch.finished.set(entry.index, { updates: entry.updates, jump: entry.jump });
        this.crashes = 0;
        break;
      case "step":
        branch.step++;
        branch.checkpointAt = entry.seq;
        branch.previous = branch.next;
        branch.next = entry.next;
        for (const { node } of entry.next) branch.ranAt.set(node, branch.step);
        branch.exit = entry.exit;
        branch.finished.clear();
        branch.deferred = [];
        this.crashes = 0;
        break;
      case "model.started":
        this.reservations.set(entry.id, entry);
        break;
      case "model.finished":
        if (entry.reservation) this.reservations.delete(entry.reservation);
        this.usage = addUsage(this.usage, entry.usage);
        break;
      case "gap":
        this.gaps.push(entry.gap);
        break;
      case "tool.started":
        this.sent.set(entry.callId, {
          ...entry,
          resumable: !!entry.resumable,
          state: "sent",
          attempts: 1,
          asked: false,
        });
        break;
      case "tool.held":
      case "tool.continued":
        this.#moveCall(entry);
        break;
      case "tool.task":
        Object.assign(this.sent.get(entry.callId) ?? {}, { taskId: entry.taskId });
        break;
      case "tool.finished":
        this.results.set(entry.callId, abridged(entry));
        this.main.history.images.add(entry);
        this.crashes = 0;
        break;
      case "interrupt": {
        const question = { key: entry.key, interrupt: entry.interrupt, expiryAnswer: entry.expiryAnswer };
        this.questions.set(entry.key, question);
        this.unanswered.set(entry.interrupt.id, question);
        break;
      }
      case "approval": {
        const question = this.unanswered.get(entry.interruptId);
        if (question) question.interrupt = { ...question.interrupt, approvedBy: [...answeredBy(question), entry.by] };
        this.sealedToken = entry.sealedToken ?? this.sealedToken;
        break;
      }
      case "answer":
        Object.assign(this.unanswered.get(entry.interruptId) ?? {}, { answered: entry });
        this.unanswered.delete(entry.interruptId);
        this.hasNewAnswers = true;
        this.sealedToken = entry.sealedToken ?? this.sealedToken;
        if (entry.by !== null) this.source = entry.source;
        if (this.status === "interrupted") this.status = "queued";
        break;
      case "once":
        this.once.set(entry.key, entry.value);
        for (const key of entry.questions ?? []) this.consumedQuestions.add(key);
        break;
    }
  }

  #addMessage(entry: EntryOf<"message">, branch: Branch): void {
    const { message } = entry;
    branch.history.add(entry);
    const result = message.role === "tool" && this.results.get(message.toolCallId);
    if (result) branch.history.results.set(result.callId, result.seq);
    if (result && message.truncated) this.cut.add(result.callId);
    if (message.role === "tool") this.openCalls.delete(message.toolCallId);
    if (message.role !== "assistant") return;
    for (const call of message.toolCalls ?? []) {
      this.asked.set(call.id, { call, messageId: message.id });
      this.openCalls.set(call.id, entry.seq);
    }
    // What comes before the first step is input, even if it is in an assistant's voice.
    if (message.content && branch.step > 0 && branch.subAgentDepth === 0) this.answer = message.content;
  }

  #moveCall(entry: EntryOf<"tool.held" | "tool.continued">): void {
    const call = this.sent.get(entry.callId);
    if (!call) return;
    const isSentAgain = call.state !== "question" && !call.resumable && (call.taskId === undefined || call.safe);
    if (entry.type === "tool.continued" && isSentAgain) call.attempts++;
    call.state = entry.type === "tool.held" ? entry.why : "sent";
    call.asked ||= call.state === "question";
  }
}
