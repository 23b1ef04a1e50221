import type { Question } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { Interrupt } from "../core/events.ts";
import { newId } from "../core/ids.ts";
import type { FactOf } from "../core/log.ts";
import { compileSchema } from "../core/schema.ts";
import type { RunRecord } from "./run-record.ts";

type Standing = { answer: unknown } | { toLog: FactOf<"interrupt">[] };

/** Where the question under `key` stands: answered, or else open, with the entry to log if it is new. */
export function lookUpQuestion(
  run: RunRecord,
  key: string,
  question: Question,
  toolCall?: Interrupt["toolCall"],
): Standing {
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
      toolCall,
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
  const interrupt = { id: newId("int"), text, schema: schema.json, toolCall, role, expiresAt };
  return { toLog: [{ type: "interrupt", key, interrupt, expiryAnswer: expiry?.answer }] };
}
