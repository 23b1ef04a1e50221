import { createRequire } from "node:module";
import { unescape as unescaped } from "node:querystring";
import type { Ajv, ErrorObject, Options, ValidateFunction } from "ajv";
import { LRUCache } from "lru-cache";
import { z } from "zod";
import { BelayError, messageOf } from "../core/errors.ts";
import { isObject, type JsonObject } from "./json.ts";
import { encodeJson, LongInteger } from "./json-text.ts";
import { StandIns, unsafeIntegersIn } from "./long-integers.ts";

export type JsonSchema = JsonObject;

/** Wherever Belay asks for a schema, zod and JSON Schema both do. */
export type Schema = z.ZodType | JsonSchema;

/** The type of the values that a schema lets through; `Otherwise` for JSON Schema, which carries none. */
export type Infer<S, Otherwise = unknown> = S extends z.ZodType ? z.output<S> : Otherwise;

export type Checked<T = unknown> = { ok: true; value: T } | { ok: false; problem: string };

export interface CompiledSchema<T = unknown> {
  json: JsonSchema;
  check(value: unknown): Checked<T>;
}

const MAX_PROBLEMS = 5;

/** A JSON Schema is compiled at its first `check`, which throws `invalid_schema` if it cannot be. */
export function compileSchema<S extends Schema>(schema: S): CompiledSchema<Infer<S>>;
export function compileSchema(schema: Schema): CompiledSchema {
  if (isZod(schema)) return fromZod(schema);
  if (Object.values(schema).some((value) => isObject(value) && isZod(value))) {
    throw new BelayError("invalid_schema", "a map of zod schemas is not a schema: wrap it in z.object()");
  }
  return fromJsonSchema(schema);
}

/** Follows a pointer into `root`. Any other reference gives nothing, because Belay fetches no schema. */
export function resolveRef(root: JsonSchema, ref: string): unknown {
  if (!/^#(\/|$)/.test(ref)) return undefined;
  const keys = unescaped(ref)
    .split("/")
    .slice(1)
    .map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
  const childOf = (at: unknown, key: string): unknown =>
    Array.isArray(at) ? at[Number(key)] : isObject(at) ? at[key] : undefined;
  return keys.reduce(childOf, root);
}

/** Zod's issues as one line, each led by the field at fault. */
export function describeIssues(issues: readonly z.core.$ZodIssue[]): string {
  return summarise(issues.map(({ path, message }) => [path.map(String).join("."), message]));
}

// Not `instanceof`: an expert may bring its own copy of zod.
function isZod(schema: Schema): schema is z.ZodType {
  return "safeParse" in schema && typeof schema.safeParse === "function";
}

function fromZod(schema: z.ZodType): CompiledSchema {
  if (!("_zod" in schema)) throw new BelayError("invalid_schema", 'this is a zod 3 schema: use zod 4, or "zod/v4"');
  const { $schema: _dialect, ...json } = z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });
  return {
    json,
    check(value) {
      const result = schema.safeParse(value, { error: aboutLongInteger });
      if (!result.success) return { ok: false, problem: describeIssues(result.error.issues) };
      const lost = roundedBetween(value, result.data);
      return lost ? { ok: false, problem: wouldRound(lost) } : { ok: true, value: result.data };
    },
  };
}

function wouldRound(integer: LongInteger): string {
  return `${integer} would be rounded, since a number here keeps only integers up to ${Number.MAX_SAFE_INTEGER}`;
}

/** Rewords zod's message for a `LongInteger`, which would name that class to someone who wrote a number. */
function aboutLongInteger(issue: z.core.$ZodRawIssue): string | undefined {
  if (!(issue.input instanceof LongInteger)) return undefined;
  if (issue.code !== "invalid_type" || issue.expected === "number") return wouldRound(issue.input);
  return `Invalid input: expected ${issue.expected}, received number`;
}

/** A long integer of `input` that is a number in `output`, as `z.coerce.number()` would make it. */
function roundedBetween(input: unknown, output: unknown): LongInteger | undefined {
  const given = unsafeIntegersIn(input);
  if (given.length === 0) return undefined;
  const numbers = new Set(unsafeIntegersIn(output));
  for (const integer of given) numbers.delete(integer);
  return given.filter((item) => item instanceof LongInteger).find((item) => numbers.has(Number(item.digits)));
}

/** Compiled schemas are cached by their text, because compiling takes milliseconds and many tools share a schema. */
const validators = new LRUCache<string, ValidateFunction>({
  max: 256,
  memoMethod: (text) => validatorFor(JSON.parse(text)),
});

function fromJsonSchema(json: JsonSchema): CompiledSchema {
  let validate: ValidateFunction | undefined;
  let inSchema: (number | LongInteger)[] | undefined;
  return {
    json,
    check(value) {
      validate ??= validators.memo(encodeJson(json));
      inSchema ??= unsafeIntegersIn(json);
      const unsafe = [...inSchema, ...unsafeIntegersIn(value)];
      const problem = unsafe.length > 0 ? problemWith(new StandIns(unsafe), json, value) : problemOf(validate, value);
      return problem ? { ok: false, problem } : { ok: true, value };
    },
  };
}

function problemOf(validate: ValidateFunction, value: unknown): string | undefined {
  return validate(value) ? undefined : summarise((validate.errors ?? []).map(explain));
}

function problemWith(standIns: StandIns, json: JsonSchema, value: unknown): string | undefined {
  const problem = problemOf(validators.memo(JSON.stringify(standIns.substitute(json))), standIns.substitute(value));
  return problem && standIns.restore(problem);
}

const LENIENT: Options = {
  strict: false,
  allErrors: true,
  validateSchema: false,
  validateFormats: false,
  meta: false,
  logger: false,
};

/** Schemas in the wild misstate their dialect, so each reading is tried. An Ajv of its own keeps their `$id`s apart. */
function validatorFor({ $schema: _dialect, $async: _async, ...json }: JsonSchema): ValidateFunction {
  // Loaded here, since it is large, and zod schemas do not need it.
  const dialects: (typeof Ajv)[] = ["ajv/dist/2020.js", "ajv"].map((name) => createRequire(import.meta.url)(name));
  let failure: unknown;
  for (const unicodeRegExp of [true, false]) {
    for (const Dialect of dialects) {
      try {
        return new Dialect({ ...LENIENT, unicodeRegExp }).compile(json);
      } catch (error) {
        failure ??= error;
      }
    }
  }
  throw new BelayError("invalid_schema", `not a usable JSON Schema: ${messageOf(failure)}`, { cause: failure });
}

function explain({ instancePath, message = "is not valid", params }: ErrorObject): [string, string] {
  const detail = params.additionalProperty ?? params.allowedValues;
  return [
    instancePath.slice(1).replaceAll("/", "."),
    detail === undefined ? message : `${message}: ${JSON.stringify(detail)}`,
  ];
}

function summarise(problems: [field: string, message: string][]): string {
  const shown = problems.slice(0, MAX_PROBLEMS).map(([field, message]) => (field ? `${field}: ${message}` : message));
  if (problems.length > MAX_PROBLEMS) shown.push(`and ${problems.length - MAX_PROBLEMS} more`);
  return shown.join("; ");
}
