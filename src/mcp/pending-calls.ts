import type { RequestId } from "@modelcontextprotocol/client";
import type { Progress } from "../core/events.ts";
import { newId } from "../util/ids.ts";
import type { JsonObject } from "../util/json.ts";

/** How long a server may still be working on a call that Belay gave up. */
const ABANDONED_MS = 5 * 60_000;

/** What is known about the questions that may come for a request other than `tools/call`. */
export interface CallPurpose {
  /** It takes the questions of this task. */
  taskId?: string;
  asksNothing?: boolean;
}

/** One request of a call that has not been answered. If it asks a question, it outlives the `Tool.call` that sent it. */
export class PendingCall {
  readonly tenant: string;
  /** The tenant and the user, as one key. */
  readonly person: string;
  readonly threadId: string;
  readonly #controller = new AbortController();
  readonly signal: AbortSignal = this.#controller.signal;
  /** Whether the server has sent progress or a question for this request, which shows that it is running it. */
  hasStarted = false;
  /** The questions that an older server is waiting on, oldest first. */
  readonly questions: { id: string; params: JsonObject; answer(result: JsonObject): void }[] = [];
  onQuestion?: () => void;
  onProgress?: (progress: Progress) => void;

  constructor(
    { tenant, user, threadId }: { tenant: string; user: string; threadId: string },
    readonly purpose: CallPurpose = {},
  ) {
    this.tenant = tenant;
    this.person = JSON.stringify([tenant, user]);
    this.threadId = threadId;
  }

  abort(reason: unknown): void {
    this.#controller.abort(reason);
  }

  progress(progress: Progress): void {
    this.hasStarted = true;
    this.onProgress?.(progress);
  }

  ask(params: JsonObject): Promise<JsonObject> {
    this.hasStarted = true;
    return new Promise((answer) => {
      this.questions.push({ id: newId("question"), params, answer });
      this.onQuestion?.();
    });
  }
}

/** A question that one of these calls has asked. */
interface UnmatchedQuestion {
  candidates: PendingCall[];
  resolve(asker: PendingCall | undefined): void;
}

/**
 * The pending calls of one session. A question from a server of the older protocol does not name the call that asked
 * it, so this class also works that out.
 */
export class PendingCalls {
  readonly all = new Set<PendingCall>();
  /** By a question's id, the call on whose own HTTP stream it has just come. */
  readonly #knownAskers = new Map<RequestId, PendingCall>();
  /** For each person, when a call of theirs was last given up. */
  readonly #abandoned = new Map<string, number>();
  readonly #unmatched = new Set<UnmatchedQuestion>();

  /** `isFinished` is false if the server may still be working on the call, and so may still ask a question for it. */
  remove(call: PendingCall, isFinished: boolean): void {
    this.all.delete(call);
    if (!isFinished && !call.purpose.asksNothing) {
      this.#forgetAbandoned();
      this.#abandoned.set(call.person, performance.now());
      for (const question of this.#unmatched)
        if (question.candidates.includes(call)) this.#resolve(question, undefined);
    }
    this.#match();
  }

  /** Records who asked, for the `askerOf` that the SDK's handler calls within this turn of the event loop. */
  noteAsker(question: RequestId, call: PendingCall): void {
    this.#knownAskers.set(question, call);
    setImmediate(() => this.#knownAskers.delete(question));
  }

  /**
   * Finds the call that asked a question. So that nobody sees another person's question, it guesses only if all calls
   * that the server may be working on are one person's. The asker is then the call left when the others have returned.
   */
  async askerOf(question: RequestId, taskId?: unknown): Promise<PendingCall | undefined> {
    const candidates = [...this.all].filter(({ purpose }) => !purpose.asksNothing);
    const ofTask = taskId === undefined ? undefined : candidates.find(({ purpose }) => purpose.taskId === taskId);
    const known = ofTask ?? this.#knownAskers.get(question);
    if (known) return known.purpose.asksNothing ? undefined : known;
    this.#forgetAbandoned();
    const people = new Set([...candidates.map((call) => call.person), ...this.#abandoned.keys()]);
    if (people.size !== 1) return undefined;
    return new Promise((resolve) => {
      this.#unmatched.add({ candidates, resolve });
      this.#match();
    });
  }

  /** A question is matched once its candidates that are not yet asking are no more than the unmatched questions. */
  #match(): void {
    const taken = new Set<PendingCall>();
    const questions = this.#unmatched.size;
    for (const question of this.#unmatched) {
      const left = question.candidates.filter((call) => this.all.has(call));
      const notAsking = left.filter((call) => call.questions.length === 0);
      if (notAsking.length > questions) continue;
      const likely = notAsking.length > 0 ? notAsking : left;
      // Within one thread a wrong guess does no harm, since the answer still goes to the question's own id.
      const isOneThread = new Set(likely.map((call) => call.threadId)).size === 1;
      const asker = isOneThread ? (likely.find((call) => !taken.has(call)) ?? likely[0]) : undefined;
      if (asker) taken.add(asker);
      this.#resolve(question, asker);
    }
  }

  #resolve(question: UnmatchedQuestion, asker: PendingCall | undefined): void {
    this.#unmatched.delete(question);
    question.resolve(asker);
  }

  #forgetAbandoned(): void {
    for (const [person, at] of this.#abandoned) {
      if (performance.now() - at > ABANDONED_MS) this.#abandoned.delete(person);
    }
  }
}
