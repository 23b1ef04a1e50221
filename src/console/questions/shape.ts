import { encodeJson, LongInteger } from "../../util/json-text.ts";

/** A JSON Schema, as the control that it asks for. Whatever has no control of its own is `json`. */
export type Shape = { title?: string; description?: string; initial?: unknown } & (
  | { kind: "fixed"; value: unknown }
  | { kind: "choice"; options: Option[] }
  | ({ kind: "choices"; options: Option[] } & Limits)
  | ({ kind: "text"; format?: string } & Limits)
  | ({ kind: "number"; isWhole: boolean } & Limits)
  | ({ kind: "list"; item: Shape } & Limits)
  | { kind: "object"; fields: Field[] }
  | { kind: "either"; variants: Shape[] }
  | { kind: "json" }
);

/** Limits on a number, or on the length of a text or a list. */
export interface Limits {
  min?: number;
  max?: number;
}

interface Option {
  label: string;
  value: unknown;
}

interface Field {
  name: string;
  isRequired: boolean;
  shape: Shape;
}

/** The form for a question. Each shortcut is a whole answer, such as "Decline", and gets a button. */
interface Form {
  shape?: Shape;
  shortcuts: Option[];
}

type Schema = Record<string, unknown>;

/** The depth is limited because a schema may refer to itself. */
const MAX_DEPTH = 6;
const MAX_BUTTONS = 4;

export const isObject = (value: unknown): value is Schema =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !(value instanceof LongInteger);
export const asObject = (value: unknown): Schema => (isObject(value) ? { ...value } : {});
export const asList = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
const asText = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined);
const asNumber = (value: unknown): number | undefined =>
  typeof value === "number" && Math.abs(value) < Number.MAX_SAFE_INTEGER ? value : undefined;
const limits = (min: unknown, max: unknown): Limits => ({ min: asNumber(min), max: asNumber(max) });

/** `dry_run` and `dryRun` as `Dry run`. */
export function labelOf(name: string): string {
  const words = name.replace(/(?<=[a-z])[A-Z](?=[a-z])/g, (letter) => ` ${letter.toLowerCase()}`).replace(/_+/g, " ");
  return words.trim().replace(/^./, (first) => first.toUpperCase());
}

export function formOf(schema: Schema): Form {
  const { shortcuts, rest } = withoutShortcuts(schema);
  const shape = shapeOf(rest, schema, 0);
  if (shape.kind === "choice" && shape.options.length <= MAX_BUTTONS) return { shortcuts: shape.options };
  // A question that takes anything is nearly always asking for words.
  const takesAnything = Object.keys(schema).every((key) => ["$schema", "title", "description"].includes(key));
  return { shape: takesAnything ? { ...shape, kind: "text" } : shape, shortcuts };
}

/** An MCP server's form is one object with two ways to be valid: filled in, or with just one flag set. */
function withoutShortcuts(schema: Schema): { shortcuts: Option[]; rest: Schema } {
  const properties = asObject(schema.properties);
  const shortcuts: Option[] = [];
  const others = asList(schema.anyOf)
    .map(asObject)
    .filter((way) => {
      const [name, ...more] = asList(way.required).map(String);
      const pinned = name !== undefined && asObject(asObject(way.properties)[name]).const === true;
      if (!pinned || more.length > 0 || schema.required || !Object.hasOwn(properties, name)) return true;
      shortcuts.push({ label: labelOf(name), value: { [name]: true } });
      delete properties[name];
      return false;
    });
  if (shortcuts.length === 0) return { shortcuts, rest: schema };
  return { shortcuts, rest: { ...schema, properties, required: others.length === 1 ? others[0]?.required : [] } };
}

function shapeOf(given: Schema, root: Schema, depth: number): Shape {
  const schema = { ...referredTo(given.$ref, root), ...given };
  const about = { title: asText(schema.title), description: asText(schema.description), initial: schema.default };
  const inner = (part: unknown): Shape => shapeOf(asObject(part), root, depth + 1);
  if (depth > MAX_DEPTH) return { ...about, kind: "json" };
  if ("const" in schema) return { ...about, kind: "fixed", value: schema.const };
  if (Array.isArray(schema.enum)) {
    const options = schema.enum.map((value, i) => optionOf(value, asText(asList(schema.enumNames)[i])));
    return { ...about, kind: "choice", options };
  }
  if (schema.properties) {
    const fields = Object.entries(asObject(schema.properties)).map(([name, part]) => {
      const isRequired = asList(schema.required).includes(name);
      const shape = inner(part);
      // A constant that may be left out is a choice of one.
      const isOptionalConstant = shape.kind === "fixed" && !isRequired;
      return { name, isRequired, shape: isOptionalConstant ? { ...shape, ...unionOf([shape]) } : shape };
    });
    return { ...about, kind: "object", fields };
  }
  const variants = asList(schema.anyOf ?? schema.oneOf ?? asList(schema.type).map((type) => ({ ...schema, type })));
  if (variants.length > 0) return { ...about, ...unionOf(variants.map(inner)) };
  const { type } = schema;
  switch (type) {
    case "null":
      return { ...about, kind: "fixed", value: null };
    case "boolean":
      return { ...about, kind: "choice", options: [optionOf(true), optionOf(false)] };
    case "string":
      return { ...about, kind: "text", format: asText(schema.format), ...limits(schema.minLength, schema.maxLength) };
    case "number":
    case "integer":
      return { ...about, kind: "number", isWhole: type === "integer", ...limits(schema.minimum, schema.maximum) };
    case "array": {
      const item = inner(schema.items);
      const list = { ...about, ...limits(schema.minItems, schema.maxItems) };
      if (item.kind === "json" || schema.prefixItems) return { ...about, kind: "json" };
      return item.kind === "choice"
        ? { ...list, kind: "choices", options: item.options }
        : { ...list, kind: "list", item };
    }
    default:
      return { ...about, kind: "json" };
  }
}

function unionOf(variants: Shape[]): Shape {
  const options = variants.map((variant) =>
    variant.kind === "fixed" ? [optionOf(variant.value, variant.title)] : variant.kind === "choice" && variant.options,
  );
  return options.every((some) => some !== false)
    ? { kind: "choice", options: options.flat() }
    : { kind: "either", variants };
}

export function optionOf(value: unknown, title?: string): Option {
  const word = value === true ? "Yes" : value === false ? "No" : value === null ? "None" : asText(value);
  return { label: title ?? word ?? encodeJson(value), value };
}

function referredTo(reference: unknown, root: Schema): Schema {
  const [start, ...keys] = asText(reference)?.split("/") ?? [];
  return start === "#" ? keys.reduce((schema, key) => asObject(schema[key]), root) : {};
}

/** What to call one variant of an `either`. */
export function nameOf(shape: Shape): string {
  if (shape.title) return shape.title;
  if (shape.kind === "fixed") return optionOf(shape.value).label;
  if (shape.kind !== "object") return KIND_NAMES[shape.kind];
  const tag = shape.fields.find((field) => field.shape.kind === "fixed" && typeof field.shape.value === "string");
  return tag ? nameOf(tag.shape) : shape.fields.map(({ name }) => labelOf(name)).join(", ");
}

const KIND_NAMES = {
  choice: "One of a list",
  choices: "Several of a list",
  text: "Text",
  number: "A number",
  list: "A list",
  either: "Something else",
  json: "JSON",
};
