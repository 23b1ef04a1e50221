import type { Question } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { Interrupt } from "../core/events.ts";
import type { FactOf } from "../core/log.ts";
import { newId } from "../util/ids.ts";
import { fingerprint } from "../util/json.ts";
import { compileSchema } from "../util/schema.ts";
import type { RunRecord } from "./run-record.ts";

/** How many forms of one question may expire and be passed over, before it is taken to change for ever. */
const MAX_EXPIRED_FORMS = 10;

/** Gives the keys of the questions that one place asks while it is entered once. */
export class QuestionKeys {
  /** Those given so far, in order. */
  readonly given = new Set<string>();

  constructor(
    private readonly run: RunRecord,
    private readonly path: string,
  ) {}

  /** An answer is to what was asked, and counts once: a question that has changed, or comes again, has another key. */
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
    return this.given.has(key) || this.run.spentQuestions.has(key);
  }

  #expiredUnder(stem: string): number {
    const asked = [...this.run.questions.values()];
    return asked.filter(({ key, answered }) => key.startsWith(stem) && answered?.by === null && !this.#isUsed(key))
      .length;
  }
}

type QuestionState = { answer: unknown } | { toLog: FactOf<"interrupt">[] };

/** Where the question under `key` stands: answered, or else open, with the entry to log if it is new. */
export function lookUpQuestion(
  run: RunRecord,
  key: string,
  question: Question,
  about: Pick<Interrupt, "toolCall" | "approval" | "refused">,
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

  // With no expiry too, so that a broken schema fails the asker and not whoever answers.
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
