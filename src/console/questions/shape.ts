/** A JSON Schema, as the control that it asks for. Whatever has no control of its own is `json`. */
export type Shape = { title?: string; description?: string; initial?: unknown } & (
  | { kind: "fixed"; value: unknown }
  | { kind: "choice"; options: Option[] }
  | { kind: "choices"; options: Option[] }
  | { kind: "text"; format?: string; minLength?: number; maxLength?: number }
  | { kind: "number"; isWhole: boolean; min?: number; max?: number }
  | { kind: "object"; fields: Field[] }
  | { kind: "either"; variants: Shape[] }
  | { kind: "json" }
);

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

/** A schema may refer to itself. */
const MAX_DEPTH = 6;
const MAX_BUTTONS = 4;

export const asObject = (value: unknown): Schema =>
  typeof value === "object" && value !== null && !Array.isArray(value) ? { ...value } : {};
const asList = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);
const asText = (value: unknown): string | undefined => (typeof value === "string" ? value : undefined);
const asNumber = (value: unknown): number | undefined =>
  typeof value === "number" && Math.abs(value) < Number.MAX_SAFE_INTEGER ? value : undefined;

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
    const fields = Object.entries(asObject(schema.properties)).map(([name, part]) => ({
      name,
      isRequired: asList(schema.required).includes(name),
      shape: inner(part),
    }));
    return { ...about, kind: "object", fields };
  }
  const variants = asList(schema.anyOf ?? schema.oneOf ?? asList(schema.type).map((type) => ({ ...schema, type })));
  if (variants.length > 0) return { ...about, ...unionOf(variants.map(inner)) };
  switch (schema.type) {
    case "null":
      return { ...about, kind: "fixed", value: null };
    case "boolean":
      return { ...about, kind: "choice", options: [optionOf(true), optionOf(false)] };
    case "string": {
      const [minLength, maxLength] = [schema.minLength, schema.maxLength].map(asNumber);
      return { ...about, kind: "text", format: asText(schema.format), minLength, maxLength };
    }
    case "number":
    case "integer": {
      const [min, max] = [schema.minimum, schema.maximum].map(asNumber);
      return { ...about, kind: "number", isWhole: schema.type === "integer", min, max };
    }
    case "array": {
      const item = inner(schema.items);
      return item.kind === "choice" ? { ...about, kind: "choices", options: item.options } : { ...about, kind: "json" };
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

function optionOf(value: unknown, title?: string): Option {
  const word = value === true ? "Yes" : value === false ? "No" : value === null ? "None" : asText(value);
  return { label: title ?? word ?? JSON.stringify(value), value };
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
  either: "Something else",
  json: "JSON",
};

/** The value of a control that nobody has touched. Nothing is chosen for the user but what the schema gives. */
export function initialOf(shape: Shape, isRequired = true): unknown {
  if (shape.initial !== undefined || !isRequired) return shape.initial;
  switch (shape.kind) {
    case "fixed":
      return shape.value;
    case "choices":
      return [];
    case "either":
      return shape.variants[0] && initialOf(shape.variants[0]);
    case "object":
      return Object.fromEntries(shape.fields.map((field) => [field.name, initialOf(field.shape, field.isRequired)]));
    default:
      return undefined;
  }
}
