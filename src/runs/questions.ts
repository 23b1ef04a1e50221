import type { ApprovalFacts } from "../core/calls.ts";
import type { Question } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { Interrupt } from "../core/events.ts";
import type { FactOf } from "../core/log.ts";
import { newId } from "../util/ids.ts";
import { fingerprint } from "../util/json.ts";
import { compileSchema } from "../util/schema.ts";
import type { RunRecord } from "./run-record.ts";

/** A question whose text changes each time that it expires would be asked for ever. It is failed after this many texts. */
const MAX_EXPIRED_FORMS = 10;

/** Gives keys to the questions of one `TaskContext`. Entering the context again gives the same keys in the same order. */
export class QuestionKeys {
  /** The keys that were given so far, in order. */
  readonly given = new Set<string>();

  constructor(
    private readonly run: RunRecord,
    private readonly path: string,
  ) {}

  /** A question whose text has changed, or that is asked a second time, gets a new key, so that no answer counts twice. */
  next(name: string, { text, role, expiry }: Question): string {
    const stem = `${this.path}${JSON.stringify(name)}:`;
    const form = stem + fingerprint([text, role]);
    let use = 1;
    while (this.#isUsed(`${form}:${use}`)) use++;
    const key = `${form}:${use}`;
    this.given.add(key);
    if (!expiry || this.run.questions.has(key) || this.#expiredUnder(stem) < MAX_EXPIRED_FORMS) return key;
    throw new BelayError(
      "invalid_graph",
      `the question "${name}" has other words each time it has expired, so it never ends: keep what it quotes in ctx.once`,
    );
  }

  #isUsed(key: string): boolean {
    return this.given.has(key) || this.run.consumedQuestions.has(key);
  }

  #expiredUnder(stem: string): number {
    const asked = [...this.run.questions.values()];
    return asked.filter(({ key, answered }) => key.startsWith(stem) && answered?.by === null && !this.#isUsed(key))
      .length;
  }
}

type QuestionState = { answer: unknown } | { toLog: FactOf<"interrupt">[] };

/** Gives the answer to the question under `key`. If it has none, gives the entry that logs the question if it is new. */
export function lookUpQuestion(
  run: RunRecord,
  key: string,
  question: Question,
  about: ApprovalFacts & Pick<Interrupt, "origin" | "refused">,
): QuestionState {
  const { text, role, expiry } = question;
  const schema = compileSchema(question.schema ?? {});
  const asked = run.questions.get(key);
  if (asked?.answered) {
    const checked = schema.check(asked.answered.answer);
    if (checked.ok) return { answer: checked.value };
    // The answer fitted the JSON Schema, but not a rule that only zod can state.
    return lookUpQuestion(
      run,
      `${key}+`,
      { ...question, text: `${text}\nThe last answer was refused: ${checked.problem}` },
      { ...about, refused: { interruptId: asked.interrupt.id, problem: checked.problem } },
    );
  }
  if (asked) return { toLog: [] };

  // This runs even with no expiry, so that a broken schema fails the node that asks, and not the person who answers.
  const checked = schema.check(expiry?.answer);
  if (expiry && !checked.ok) {
    throw new BelayError(
      "invalid_schema",
      `the answer for when "${text}" expires does not fit its schema: ${checked.problem}`,
    );
  }
  const expiresAt = expiry && new Date(Date.now() + expiry.afterMs).toISOString();
  const interrupt = { id: newId("int"), text, schema: schema.json, ...about, role, expiresAt };
  return { toLog: [{ type: "interrupt", key, interrupt, expiryAnswer: expiry?.answer }] };
}
