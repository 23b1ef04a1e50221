import { z } from "zod";
import { isObject } from "../util/json.ts";
import { isRestricting } from "../util/restricting.ts";
import { fold } from "../util/suggest.ts";
import type { Locator, Path } from "./problem.ts";

type Schema = z.core.$ZodType;

/** Rewrites `value` into the types that `schema` asks for, wherever there is only one way to read it. */
export function coerce(schema: Schema, value: unknown, locate: Locator, path: Path = []): unknown {
  const inner = unwrap(schema);
  const child = (of: Schema, item: unknown, key: PropertyKey): unknown => coerce(of, item, locate, [...path, key]);
  if (inner instanceof z.ZodUnion) {
    const option = optionFor(inner, value, locate, path);
    return option ? coerce(option, value, locate, path) : value;
  }
  if (inner instanceof z.ZodArray) {
    if (Array.isArray(value)) return value.map((item, i) => child(inner.element, item, i));
    return isObject(value) || isOneWord(value) ? [coerce(inner.element, value, locate, path)] : value;
  }
  if (inner instanceof z.ZodObject || inner instanceof z.ZodRecord) {
    if (!isObject(value)) return value ?? {};
    const entries = Object.entries(value).flatMap(([written, item]) => {
      const key = Object.hasOwn(value, written.trim()) ? written : written.trim();
      const field = fieldOf(inner, key);
      if (!field) return [[key, item]];
      // Validation refuses null as blank.
      if (isEmpty(item) && isRestricting(field)) return [[key, null]];
      const coerced = child(field, item, written);
      return isBlank(field, item) ? [] : [[key, coerced]];
    });
    return Object.fromEntries(entries);
  }
  if (inner._zod.def.type === "string" && (typeof value === "number" || typeof value === "boolean")) {
    // The spelling counts: the tenant 007 is not 7, nor the version 1.10 the same as 1.1.
    return locate(path).spelling ?? String(value);
  }
  if (inner instanceof z.ZodNumber && inner.format?.includes("int")) {
    // As a whole number, 30.000 was probably not meant to be 30. Left as text, it is refused.
    const typed = typeof value === "string" ? value : locate(path).spelling;
    if (typed !== undefined && /\.000\s*$/.test(typed)) return typed;
  }
  if (inner._zod.def.type === "boolean") return toBoolean(value) ?? value;
  if (path.at(-1) === "prompt") return value;
  return typeof value === "string" ? fromText(inner, value.trim() || value) : value;
}

/** One word stands for a list of one. Several words might be one item or many, so validation refuses them. */
export function isOneWord(value: unknown): boolean {
  return value != null && /^[^\s,;]+$/.test(String(value).trim());
}

/** Reads `true`, `"yes"`, `"on"` and `1`, and their opposites. */
export function toBoolean(value: unknown): boolean | undefined {
  const text = String(value).trim();
  return /^(true|yes|on|1)$/i.test(text) || (/^(false|no|off|0)$/i.test(text) ? false : undefined);
}

/** What lies at `path` in `value`, if anything. */
export function valueAt(value: unknown, path: Path): unknown {
  return path.reduce<unknown>(
    (item, key) => (item && typeof item === "object" ? Reflect.get(item, key) : undefined),
    value,
  );
}

function isEmpty(item: unknown): boolean {
  return item === null || (typeof item === "string" && item.trim() === "");
}

/** A key with nothing after it counts as left out. So does a `""` that the schema refuses, unless it wants a list. */
function isBlank(field: Schema, item: unknown): boolean {
  const takes = (value: unknown): boolean => z.safeParse(field, value).success;
  if (item === null) return !takes(null) && (takes(undefined) || !takes({}));
  return item === "" && !takes("") && takes(undefined) && !(unwrap(field) instanceof z.ZodArray);
}

function fromText(schema: Schema, text: string): unknown {
  if (schema instanceof z.ZodEnum || schema instanceof z.ZodLiteral) {
    return [...schema._zod.values].find((allowed) => fold(String(allowed)) === fold(text)) ?? text;
  }
  // Not "1,500", which is 1.5 to half the world.
  const isNumber = schema._zod.def.type === "number" && /^[+-]?(\d+(_\d{3})*(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text);
  return isNumber ? Number(text.replaceAll("_", "")) : text;
}

/** The first option that the value fits, preferring one that does not have to make a list of it. */
function optionFor(union: z.ZodUnion, value: unknown, locate: Locator, path: Path): Schema | undefined {
  const options = union.options.filter((option) => isVariant(union, option, value));
  const alike = options.filter((option) => unwrap(option) instanceof z.ZodArray === Array.isArray(value));
  const candidates = alike.length > 0 ? alike : options;
  const fits = (option: Schema): boolean => z.safeParse(option, coerce(option, value, locate, path)).success;
  return candidates.find((option) => z.safeParse(option, value).success) ?? candidates.find(fits) ?? candidates.at(-1);
}

function isVariant(union: z.ZodUnion, option: Schema, value: unknown): boolean {
  if (!(union instanceof z.ZodDiscriminatedUnion)) return true;
  const key = union.def.discriminator;
  const tags = [...(option._zod.propValues?.[key] ?? [])];
  return tags.some((tag) => fold(String(tag)) === fold(String(valueAt(value, [key]))));
}

function fieldOf(schema: Schema, key: string): Schema | undefined {
  if (schema instanceof z.ZodObject) return Object.hasOwn(schema.shape, key) ? schema.shape[key] : undefined;
  if (schema instanceof z.ZodRecord) return schema.valueType;
  return schema instanceof z.ZodArray ? schema.element : undefined;
}

/** The schema under any `optional`, `default`, `pipe` or `lazy`. */
function unwrap(schema: Schema): Schema {
  if (schema instanceof z.ZodPipe) return unwrap(schema.in);
  if (schema instanceof z.ZodLazy) return unwrap(schema.unwrap());
  const { def } = schema._zod;
  return "innerType" in def && def.innerType instanceof z.ZodType ? unwrap(def.innerType) : schema;
}
