import { decodeJson, encodeJson, LongInteger } from "../../util/json-text.ts";
import { messageOf } from "../api/client.ts";
import { counted, showJson } from "../ui/format.ts";
import { asList, asObject, isObject, type Limits, type Shape } from "./shape.ts";

/** What a person has put in a control, as they put it. It is plain JSON, so it can be kept while it is half done. */
export interface Input {
  /** What is in its box. */
  text: string;
  /** The indexes of its chosen options, or of its chosen variant. An object that is filled in has `[0]`. */
  chosen: number[];
  /** One for each field of an object, item of a list, or variant. */
  parts: Input[];
}

export const BLANK: Input = { text: "", chosen: [], parts: [] };

/** The path of a field, as the service writes it in its messages: `plan.hosts.0`. The whole answer has the empty path. */
export const pathTo = (parent: string, name: string | number): string => (parent ? `${parent}.${name}` : `${name}`);

const isSame = (a: unknown, b: unknown): boolean => encodeJson(a) === encodeJson(b);
const isNumber = (value: unknown): boolean => typeof value === "number" || value instanceof LongInteger;

/** The input that shows `given`, or as much of it as the control can. Nothing is chosen but what the schema gives. */
export function inputOf(shape: Shape, given?: unknown, isRequired = true): Input {
  const value = given === undefined ? shape.initial : given;
  switch (shape.kind) {
    case "fixed":
      return BLANK;
    case "choice":
    case "choices": {
      const values = shape.kind === "choice" ? [value] : asList(value);
      const isChosen = (option: { value: unknown }): boolean => values.some((one) => isSame(one, option.value));
      return { ...BLANK, chosen: shape.options.flatMap((option, i) => (isChosen(option) ? [i] : [])) };
    }
    case "text":
      if (typeof value !== "string") return BLANK;
      return { ...BLANK, text: shape.format === "date-time" ? localTime(value) : value };
    case "number":
      return isNumber(value) ? { ...BLANK, text: String(value) } : BLANK;
    case "json":
      return { ...BLANK, text: showJson(value) };
    case "list":
      return { ...BLANK, parts: asList(value).map((item) => inputOf(shape.item, item)) };
    case "object": {
      const values = new Map(Object.entries(asObject(value)));
      const parts = shape.fields.map((field) => inputOf(field.shape, values.get(field.name), field.isRequired));
      return { ...BLANK, chosen: isRequired || isObject(value) ? [0] : [], parts };
    }
    case "either": {
      const index = Math.max(
        0,
        shape.variants.findIndex((variant) => fits(variant, value)),
      );
      const parts = shape.variants.map((variant, i) => inputOf(variant, i === index ? value : undefined, isRequired));
      return { ...BLANK, chosen: [index], parts };
    }
  }
}

/** Whether `value` is of the kind that this variant is for. */
function fits(shape: Shape, value: unknown): boolean {
  switch (shape.kind) {
    case "fixed":
      return isSame(shape.value, value);
    case "choice":
      return shape.options.some((option) => isSame(option.value, value));
    case "text":
      return typeof value === "string";
    case "number":
      return isNumber(value);
    case "choices":
    case "list":
      return Array.isArray(value);
    case "object":
      return (
        isObject(value) && shape.fields.every((field) => !field.isRequired || fits(field.shape, value[field.name]))
      );
    case "either":
      return shape.variants.some((variant) => fits(variant, value));
    case "json":
      return value !== undefined;
  }
}

/** An ISO time as a `datetime-local` input wants it. */
function localTime(iso: string): string {
  const time = new Date(iso);
  if (Number.isNaN(time.getTime())) return "";
  return new Date(time.getTime() - time.getTimezoneOffset() * 60_000).toISOString().replace(/(\.000)?Z$/, "");
}

/** What a `datetime-local` input holds, as an ISO time in UTC. */
export function utcTime(local: string): string | undefined {
  return new Date(local).toJSON()?.replace(".000Z", "Z");
}

/** By path, what is wrong with each control, in plain words. A control that is fine has `undefined`. */
export type Problems = Map<string, string | undefined>;

/** The value that the form stands for. It may be sent only if none of the `problems` is set. */
export function readForm(shape: Shape, input: Input): { value: unknown; problems: Problems } {
  const problems: Problems = new Map();
  return { value: read(shape, input, true, "", problems), problems };
}

function read(shape: Shape, input: Input, isRequired: boolean, path: string, problems: Problems): unknown {
  const { text, chosen, parts } = input;
  const note = (value: unknown, problem?: string): unknown => {
    problems.set(path, problem);
    return value;
  };
  const isEmptyList = chosen.length + parts.length === 0 && !isRequired && shape.initial === undefined;
  switch (shape.kind) {
    case "fixed":
      return shape.value;
    case "choice": {
      const option = shape.options[chosen[0] ?? -1];
      return note(option?.value, !option && isRequired ? "Choose one." : undefined);
    }
    case "choices": {
      if (isEmptyList) return note(undefined);
      const values = shape.options.filter((_, i) => chosen.includes(i)).map((option) => option.value);
      return note(
        values,
        outside(values.length, shape, (limit) => `Choose ${limit}.`),
      );
    }
    case "list": {
      if (isEmptyList) return note(undefined);
      const items = parts.map((part, i) => read(shape.item, part, true, pathTo(path, i), problems));
      return note(
        items,
        outside(items.length, shape, (limit) => `Give ${limit}.`, "item"),
      );
    }
    case "object": {
      if (chosen.length === 0) return note(undefined);
      const entries = shape.fields.map(({ name, shape, isRequired }, i) => [
        name,
        read(shape, parts[i] ?? BLANK, isRequired, pathTo(path, name), problems),
      ]);
      return note(Object.fromEntries(entries));
    }
    case "either": {
      const [index = 0] = chosen;
      const variant = shape.variants[index];
      return variant && read(variant, parts[index] ?? BLANK, isRequired, path, problems);
    }
    default:
      if (text === "") return note(undefined, isRequired ? "Fill this in." : undefined);
      return note(
        ...(shape.kind === "text"
          ? readText(shape, text)
          : shape.kind === "number"
            ? readNumber(shape, text)
            : readJson(text)),
      );
  }
}

type Reading = [value: unknown, problem?: string];

/** The service does not check formats, unless the schema also has a pattern for them. */
const FORMATS = new Map([
  ["email", { pattern: /^[^\s@]+@[^\s@]+$/, advice: "Enter an email address, such as ops@example.com." }],
  ["uri", { pattern: /^[a-z][a-z\d+.-]*:\S+$/i, advice: "Enter a whole address, such as https://example.com." }],
]);

function readText(shape: Extract<Shape, { kind: "text" }>, text: string): Reading {
  if (shape.format === "date-time") {
    const time = utcTime(text);
    return [time, time ? undefined : "Enter a date and a time."];
  }
  const format = FORMATS.get(shape.format ?? "");
  if (format && !format.pattern.test(text)) return [text, format.advice];
  return [text, outside([...text].length, shape, (limit) => `Write ${limit}.`, "character")];
}

function readNumber(shape: Extract<Shape, { kind: "number" }>, text: string): Reading {
  const number = Number(text);
  if (!Number.isFinite(number)) return [undefined, "Enter a number."];
  // Going by its digits, an integer stays exact however long it is.
  const digits = /^(-?\d+)(\.0*)?$/.exec(text)?.[1];
  const value = digits ? decodeJson(String(BigInt(digits))) : number;
  if (shape.isWhole && !Number.isInteger(number)) return [value, "Enter a whole number."];
  return [value, outside(number, shape, (limit) => `Enter a number that is ${limit}.`)];
}

function readJson(text: string): Reading {
  try {
    return [decodeJson(text)];
  } catch (error) {
    return [undefined, `This is not JSON. ${messageOf(error)}`];
  }
}

/** Says, in the sentence that `say` makes, which limit `size` breaks. */
function outside(
  size: number,
  { min, max }: Limits,
  say: (limit: string) => string,
  unit?: string,
): string | undefined {
  const amount = (limit: number): string => (unit ? counted(limit, unit) : String(limit));
  if (min !== undefined && size < min) return say(`at least ${amount(min)}`);
  return max !== undefined && size > max ? say(`at most ${amount(max)}`) : undefined;
}
