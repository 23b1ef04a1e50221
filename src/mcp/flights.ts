import type { Progress } from "../core/events.ts";
import type { JsonObject } from "../util/json.ts";
import type { FormAnswer } from "./elicitation.ts";

/** How long a server may still be working on a call that Belay gave up. */
const ABANDONED_MS = 5 * 60_000;

/** A question that a server of the older protocol asks in the middle of a call, and waits on. */
export interface LiveQuestion {
  params: JsonObject;
  answer(result: FormAnswer): void;
}

/** A call that has been sent, and has not been answered. It may outlive the `Tool.call` that began it. */
export class Flight {
  /** The tenant and user. */
  readonly person: string;
  readonly tenant: string;
  readonly threadId: string;
  /** Whether the server has shown that it took the call up: by an earlier round, a question or progress. */
  isAccepted = false;
  readonly #controller = new AbortController();
  readonly signal: AbortSignal = this.#controller.signal;
  /** Not yet answered, oldest first. */
  readonly questions: LiveQuestion[] = [];
  onQuestion?: () => void;
  onProgress?: (progress: Progress) => void;

  constructor({ tenant, user, threadId }: { tenant: string; user: string; threadId: string }) {
    this.person = JSON.stringify([tenant, user]);
    this.tenant = tenant;
    this.threadId = threadId;
  }

  abort(reason: unknown): void {
    this.#controller.abort(reason);
  }

  progress(progress: Progress): void {
    this.isAccepted = true;
    this.onProgress?.(progress);
  }

  ask(params: JsonObject): Promise<FormAnswer> {
    this.isAccepted = true;
    return new Promise((answer) => {
      this.questions.push({ params, answer });
      this.onQuestion?.();
    });
  }
}

interface Unplaced {
  suspects: Flight[];
  settle(asker: Flight | undefined): void;
}

/** The calls in flight on one session, and the means to tell which of them a question belongs to. */
export class Flights {
  readonly #flying = new Set<Flight>();
  /** For each person, when the last call of theirs was given up. */
  readonly #abandoned = new Map<string, number>();
  readonly #unplaced = new Set<Unplaced>();

  get size(): number {
    return this.#flying.size;
  }

  add(flight: Flight): void {
    this.#flying.add(flight);
  }

  /** `answered` if the server has finished with it. */
  remove(flight: Flight, answered: boolean): void {
    this.#flying.delete(flight);
    if (!answered) {
      this.#forgetAbandoned();
      this.#abandoned.set(flight.person, performance.now());
    }
    for (const question of this.#unplaced) {
      if (!answered && question.suspects.includes(flight)) this.#settle(question, undefined);
    }
    this.#place();
  }

  abortAll(reason: unknown): void {
    for (const flight of this.#flying) flight.abort(reason);
  }

  /**
   * Finds the call behind a question that does not name it. There is none unless all the calls that the server may be
   * working on are one person's. Among those, the asker is the one that is left when the others have returned.
   */
  askerOfNewQuestion(): Promise<Flight | undefined> {
    this.#forgetAbandoned();
    const suspects = [...this.#flying];
    const people = new Set([...suspects.map((flight) => flight.person), ...this.#abandoned.keys()]);
    if (people.size !== 1) return Promise.resolve(undefined);
    return new Promise((settle) => {
      this.#unplaced.add({ suspects, settle });
      this.#place();
    });
  }

  #place(): void {
    const taken = new Set<Flight>();
    const open = this.#unplaced.size;
    for (const question of this.#unplaced) {
      const left = question.suspects.filter((flight) => this.#flying.has(flight));
      const silent = left.filter((flight) => flight.questions.length === 0);
      if (silent.length > open) continue;
      const likely = silent.length > 0 ? silent : left;
      const oneThread = new Set(likely.map((flight) => flight.threadId)).size === 1;
      const asker = oneThread ? (likely.find((flight) => !taken.has(flight)) ?? likely[0]) : undefined;
      if (asker) taken.add(asker);
      this.#settle(question, asker);
    }
  }

  #settle(question: Unplaced, asker: Flight | undefined): void {
    this.#unplaced.delete(question);
    question.settle(asker);
  }

  #forgetAbandoned(): void {
    for (const [person, at] of this.#abandoned) {
      if (performance.now() - at > ABANDONED_MS) this.#abandoned.delete(person);
    }
  }
}
