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

/** Fills a control with as much of `given` as it can show, or else with the schema's default. */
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
      const found = shape.variants.findIndex((variant) => fits(variant, value));
      const index = Math.max(0, found);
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

/** Reads one control, and records its problem and those of the controls inside it. */
function read(shape: Shape, input: Input, isRequired: boolean, path: string, problems: Problems): unknown {
  if (shape.kind === "fixed") return shape.value;
  if (shape.kind === "either") {
    const [index = 0] = input.chosen;
    const variant = shape.variants[index];
    return variant && read(variant, input.parts[index] ?? BLANK, isRequired, path, problems);
  }
  const [value, problem] = parse(shape, input, isRequired, (part, index, name, isPartRequired) =>
    read(part, input.parts[index] ?? BLANK, isPartRequired, pathTo(path, name), problems),
  );
  problems.set(path, problem);
  return value;
}

type ReadPart = (shape: Shape, index: number, name: string | number, isRequired: boolean) => unknown;

function parse(shape: Shape, { text, chosen, parts }: Input, isRequired: boolean, readPart: ReadPart): Parsed {
  const isLeftOut = chosen.length + parts.length === 0 && !isRequired && shape.initial === undefined;
  switch (shape.kind) {
    case "choice": {
      const option = shape.options[chosen[0] ?? -1];
      return [option?.value, !option && isRequired ? "Choose one." : undefined];
    }
    case "choices": {
      const values = shape.options.filter((_, i) => chosen.includes(i)).map((option) => option.value);
      return isLeftOut ? [] : [values, checkLimits(values.length, shape, "Choose")];
    }
    case "list": {
      const items = parts.map((_, i) => readPart(shape.item, i, i, true));
      return isLeftOut ? [] : [items, checkLimits(items.length, shape, "Give", "item")];
    }
    case "object": {
      if (chosen.length === 0) return [];
      const entries = shape.fields.map(({ name, shape, isRequired }, i) => [
        name,
        readPart(shape, i, name, isRequired),
      ]);
      return [Object.fromEntries(entries)];
    }
    default:
      if (text === "") return [undefined, isRequired ? "Fill this in." : undefined];
      if (shape.kind === "text") return readText(shape, text);
      return shape.kind === "number" ? readNumber(shape, text) : readJson(text);
  }
}

type Parsed = [value?: unknown, problem?: string];

/** The service does not check formats, unless the schema also has a pattern for them. */
const FORMATS = new Map([
  ["email", { pattern: /^[^\s@]+@[^\s@]+$/, advice: "Enter an email address, such as ops@example.com." }],
  ["uri", { pattern: /^[a-z][a-z\d+.-]*:\S+$/i, advice: "Enter a whole address, such as https://example.com." }],
]);

function readText(shape: Extract<Shape, { kind: "text" }>, text: string): Parsed {
  if (shape.format === "date-time") {
    const time = utcTime(text);
    return [time, time ? undefined : "Enter a date and a time."];
  }
  const format = FORMATS.get(shape.format ?? "");
  if (format && !format.pattern.test(text)) return [text, format.advice];
  return [text, checkLimits([...text].length, shape, "Write", "character")];
}

function readNumber(shape: Extract<Shape, { kind: "number" }>, text: string): Parsed {
  const number = Number(text);
  if (!Number.isFinite(number)) return [undefined, "Enter a number."];
  // An integer is read from its digits, so that it stays exact however long it is.
  const digits = /^(-?\d+)(\.0*)?$/.exec(text)?.[1];
  const value = digits ? decodeJson(String(BigInt(digits))) : number;
  if (shape.isWhole && !Number.isInteger(number)) return [value, "Enter a whole number."];
  return [value, checkLimits(number, shape, "Enter a number that is")];
}

function readJson(text: string): Parsed {
  try {
    return [decodeJson(text)];
  } catch (error) {
    return [undefined, `This is not JSON. ${messageOf(error)}`];
  }
}

/** If `size` breaks a limit, gives advice that begins with `lead`, such as "Write at most 5 characters." */
function checkLimits(size: number, { min, max }: Limits, lead: string, unit?: string): string | undefined {
  const amount = (limit: number): string => (unit ? counted(limit, unit) : String(limit));
  if (min !== undefined && size < min) return `${lead} at least ${amount(min)}.`;
  return max !== undefined && size > max ? `${lead} at most ${amount(max)}.` : undefined;
}
