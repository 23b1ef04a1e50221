import type { z } from "zod";
import { BelayError, messageOf } from "../core/errors.ts";
import { decodeJson, LongInteger } from "../util/json-text.ts";
import { describeIssues } from "../util/schema.ts";
import { abridge } from "../util/text.ts";

/**
 * Checking a value costs many times what parsing it does, and the checkers of a question's schema and of the MCP SDK go
 * on after a fault. A limit on the number of values is what bounds that work.
 */
export const MAX_VALUES = 100_000;

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** The JSON in a request of any face. Its depth and its number of values are checked before it is parsed. */
export function decodeBody(bytes: Buffer, limits: { jsonDepth: number; maxValues: number }): unknown {
  const { depth, values } = measure(bytes);
  if (depth > limits.jsonDepth) throw tooDeep(limits.jsonDepth);
  if (values > limits.maxValues) {
    const rule = `may hold ${limits.maxValues} JSON values at most, counting each item of a list and each field`;
    throw new BelayError("invalid_request", `the body ${rule}, and it has ${values}`);
  }
  try {
    return decodeJson(utf8.decode(bytes));
  } catch (error) {
    throw new BelayError("invalid_request", `the body is not JSON in UTF-8: ${messageOf(error)}`);
  }
}

export function tooDeep(limit: number): BelayError {
  return new BelayError("invalid_request", `the body nests more than ${limit} deep (limits.jsonDepth)`);
}

export function tooLarge(limit: number): BelayError {
  return new BelayError("too_large", `the body may have ${limit} bytes at most (limits.bodyBytes)`);
}

/** `abortEarly` is how zod's own `validate` stops at the first fault. Given to `safeParse`, it keeps that fault too. */
const AT_FIRST_FAULT: z.core.ParseContextInternal<z.core.$ZodIssue> = { abortEarly: true, error: describeFault };

/** `value` as `schema` reads it, or an `invalid_request` that names the first field at fault. */
export function parsed<S extends z.ZodType>(schema: S, value: unknown): z.output<S> {
  const result = schema.safeParse(value, AT_FIRST_FAULT);
  if (result.success) return result.data;
  const [first] = result.error.issues;
  const field = [...(first?.path ?? []), ...(first?.code === "unrecognized_keys" ? first.keys.slice(0, 1) : [])].join(
    ".",
  );
  throw new BelayError("invalid_request", abridge(describeIssues(result.error.issues), 1000), {
    details: field ? { field: abridge(field, 200) } : {},
  });
}

/** Belay's wording of a fault, where zod's own would be unclear or long. */
function describeFault(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return "is required";
  if (issue.input instanceof LongInteger) {
    return `cannot be the long integer ${abridge(issue.input.digits, 40)}; if that is an id, send it as a string`;
  }
  if (issue.code !== "unrecognized_keys" || issue.keys.length === 1) return undefined;
  return `Unrecognized keys: "${issue.keys[0]}" and ${issue.keys.length - 1} more`;
}

const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, OPEN_OBJECT, CLOSE_LIST, CLOSE_OBJECT] = Buffer.from('"\\,[{]}');

/** How deeply the JSON nests, and how many items and fields it has. An empty list or object counts as having one. */
function measure(json: Buffer): { depth: number; values: number } {
  let [level, depth, values] = [0, 0, 0];
  let isInString = false;
  for (let at = 0; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) isInString = !isInString;
    else if (isInString) at += byte === BACKSLASH ? 1 : 0;
    else if (byte === COMMA) values++;
    else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) level--;
    else if (byte === OPEN_LIST || byte === OPEN_OBJECT) {
      values++;
      depth = Math.max(depth, ++level);
    }
  }
  return { depth, values };
}
