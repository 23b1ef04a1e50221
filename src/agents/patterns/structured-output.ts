import { z } from "zod";
import { BelayError, messageOf } from "../../core/errors.ts";
import { isObject } from "../../util/json.ts";
import { encodeJson } from "../../util/json-text.ts";
import { compileSchema, type Schema } from "../../util/schema.ts";
import type { ExpertGraph } from "../agent-flow.ts";
import { askForJson } from "./ask-for-json.ts";
import { Pattern, patternOptions } from "./pattern.ts";
import { streamAnswer } from "./run-member.ts";

export const structuredOutputOptions = patternOptions.extend({
  schema: z.custom<Schema>(isObject, "must be a JSON Schema, or in code a zod schema").superRefine((schema, ctx) => {
    try {
      compileSchema(schema).check(undefined);
    } catch (error) {
      ctx.addIssue({ code: "custom", message: `cannot be used: ${messageOf(error)}` });
    }
  }),
  maxRepairs: z.int().min(0).default(2).describe("How often an answer that does not fit is sent back."),
});

/** Answers with a value that fits a schema, as the reply's `output`, or fails with `invalid_output`. It may use tools first. */
export abstract class StructuredOutputExpert extends Pattern {
  abstract override pattern: z.input<typeof structuredOutputOptions>;

  override build(): ExpertGraph {
    const { maxToolRounds, maxRepairs, ...options } = this.readPattern(structuredOutputOptions);
    const schema = compileSchema(options.schema);
    return this.toolLoop({
      maxToolRounds,
      async ask(call, ctx) {
        const answer = await askForJson(call, { schema, maxRepairs }, ctx);
        if (answer.ok) return { messages: [streamAnswer(encodeJson(answer.value), ctx)], output: answer.value };
        if ("toolRequest" in answer) return { messages: [answer.toolRequest] };
        const problem = `the answer did not fit its schema after ${maxRepairs} repair(s): ${answer.problem}`;
        throw new BelayError("invalid_output", problem);
      },
    });
  }
}
