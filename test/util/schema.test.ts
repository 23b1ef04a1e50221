import { describe, expect, it } from "vitest";
import { z } from "zod";
import { decodeJson } from "../../src/util/json-text.ts";
import { compileSchema } from "../../src/util/schema.ts";

const [A, B] = ["7340032118845512193", "7340032118845512194"];

describe("a long integer", () => {
  it.each([
    ['{"type":"integer"}', A, undefined],
    ['{"type":"string"}', A, "must be string"],
    ['{"type":"object"}', A, "must be object"],
    ['{"uniqueItems":true}', `[${A},${B}]`, undefined],
    [`{"maximum":${A}}`, A, undefined],
    [`{"maximum":${A}}`, B, `must be <= ${A}`],
    [`{"minimum":-${A}}`, `-${B}`, `must be >= -${A}`],
    [`{"enum":[${A}]}`, A, undefined],
    [`{"enum":[${A}]}`, B, `must be equal to one of the allowed values: [${A}]`],
    [`{"enum":[${A}]}`, "1", `must be equal to one of the allowed values: [${A}]`],
  ])("is judged exactly by %s, given %s", (schema, text, problem) => {
    const value = decodeJson(text);
    expect(compileSchema(decodeJson(schema)).check(value)).toEqual(
      problem ? { ok: false, problem } : { ok: true, value },
    );
  });

  it.each([z.number(), z.int(), z.coerce.number(), z.number().or(z.null())])(
    "is refused where zod would round it",
    (id) => {
      const { problem } = compileSchema(z.object({ id })).check(decodeJson(`{"id":${A}}`));
      expect(problem).toContain(`${A} would be rounded`);
    },
  );

  it.each([z.coerce.string(), z.coerce.bigint(), z.unknown()])("passes where zod keeps its digits", (id) => {
    expect(String(compileSchema(z.object({ id })).check(decodeJson(`{"id":${A}}`)).value.id)).toBe(A);
  });
});
