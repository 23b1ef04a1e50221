import { callsOf, type Message } from "../core/message.ts";
import { type Step, stepsOf } from "./transcript.ts";

/** Part of a request, and its size as the context window counts it. */
export interface Encoded {
  json: string;
  bytes: number;
}

/** Gives the items of `step`, each after a comma. `next` is the step that follows it. */
export type EncodeStep = (step: Step, next?: Step) => Encoded;

/** A step whose JSON is in the buffer, from `start` to `end`. */
interface Kept extends Step {
  bytes: number;
  start: number;
  end: number;
}

const isKept = (step: Step): step is Kept => "end" in step;

/** A thread as the bytes of a request. A thread mostly grows at its end, so each request encodes only what is new. */
export class EncodedThread {
  /** The start of the thread, as far as its messages are frozen, as logged ones are, and so cannot change unseen. */
  readonly #messages: Message[] = [];
  #buffer = Buffer.alloc(0);
  readonly #steps: Kept[] = [];
  readonly #callIds = new Set<string>();

  constructor(private readonly encode: EncodeStep) {}

  /** Becomes `messages`, and gives their steps. */
  update(messages: readonly Message[]): readonly Step[] {
    let same = 0;
    while (same < this.#messages.length && this.#messages[same] === messages[same]) same++;
    // The step that the first change falls in or follows is done again: it may have gained results, or a neighbour.
    const redo = this.#steps.findLastIndex(({ at }) => at < same);
    const from = this.#steps[redo]?.at ?? 0;
    const stale = this.#steps.splice(Math.max(0, redo));
    for (const { id } of stale.flatMap(({ lead }) => callsOf(lead))) this.#callIds.delete(id);
    this.#messages.length = same;
    for (const message of messages.slice(same)) {
      if (!Object.isFrozen(message)) break;
      this.#messages.push(message);
    }
    const fresh = stepsOf(messages, from, this.#callIds);
    for (const [index, step] of fresh.entries()) this.#append(step, this.encode(step, fresh[index + 1]));
    return this.#steps;
  }

  readonly sizeOf = (step: Step): number => (isKept(step) ? step : this.encode(step)).bytes;

  /** The JSON of `steps`, in as few pieces as can be. They hold until the next `update`. */
  piecesOf(steps: readonly Step[]): Buffer[] {
    const spans: (Buffer | { start: number; end: number })[] = [];
    for (const step of steps) {
      const last = spans.at(-1);
      if (!isKept(step)) spans.push(Buffer.from(this.encode(step, steps[steps.indexOf(step) + 1]).json));
      else if (last && "end" in last && last.end === step.start) last.end = step.end;
      else spans.push({ start: step.start, end: step.end });
    }
    return spans.map((span) => ("end" in span ? this.#buffer.subarray(span.start, span.end) : span));
  }

  #append({ at, lead, results }: Step, { json, bytes }: Encoded): void {
    const start = this.#steps.at(-1)?.end ?? 0;
    const end = start + Buffer.byteLength(json);
    if (end > this.#buffer.length) {
      // Not from Node's shared pool, a whole slab of which would stay for as long as the thread does.
      const larger = Buffer.allocUnsafeSlow(Math.ceil(end * 1.5));
      this.#buffer.copy(larger, 0, 0, start);
      this.#buffer = larger;
    }
    this.#buffer.write(json, start);
    this.#steps.push({ at, lead, results, bytes, start, end });
  }
}
