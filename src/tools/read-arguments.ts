import { isDeepStrictEqual } from "node:util";
import type { ToolCall } from "../core/message.ts";
import type { Tool } from "../core/tool.ts";
import { asStored, isObject, type JsonObject, listOf, MAX_DEPTH, nestsDeeperThan, parseJson } from "../util/json.ts";
import type { JsonSchema } from "../util/schema.ts";
import { accepts, alternativesOf } from "./schema-alternatives.ts";

/**
 * Returns the call with the arguments that it will be sent with, so that middleware, approvers and the log all see those.
 * Arguments that fit the tool's schema keep their values. Others are read by the schema where they have one meaning.
 */
export function readCall(call: ToolCall, tool: Tool | undefined): ToolCall {
  if (!tool || call.malformed !== undefined) return call;
  try {
    const { arguments: written } = call;
    const read = readValue(written, [tool.parameters], tool.parameters, MAX_DEPTH);
    const meant = read !== written && isObject(read) && !tool.parse(asStored(written)).ok ? read : written;
    const args = tool.approval ? asParsed(meant, tool) : meant;
    return args === written ? call : { ...call, arguments: args };
  } catch {
    // A schema that throws does so again when the call is checked, which fails that call alone.
    return call;
  }
}

/** The arguments with the schema's defaults and without the keys that it drops, if JSON can say the same as the parsed value. */
function asParsed(args: JsonObject, tool: Tool): JsonObject {
  const parsed = tool.parse(asStored(args));
  if (!parsed.ok || !isObject(parsed.value) || isDeepStrictEqual(parsed.value, args)) return args;
  try {
    const stored = asStored(parsed.value);
    return isDeepStrictEqual(tool.parse(asStored(stored)), parsed) ? stored : args;
  } catch {
    return args;
  }
}

/** Reads a value that may fit any of `schemas`. It returns the same object if nothing in it had to change. */
function readValue(given: unknown, schemas: unknown[], root: JsonSchema, depth: number): unknown {
  if (depth === 0 || (typeof given !== "string" && !isObject(given) && !Array.isArray(given))) return given;
  const all = schemas.flatMap((schema) => alternativesOf(schema, root));
  const value = typeof given === "string" ? readText(given, all, depth) : given;
  if (!isObject(value) && !Array.isArray(value)) return value;
  const fitting = all.filter((schema) => accepts(schema, value));
  if (isObject(value)) return readObject(value, fitting, root, depth);
  const items = value.map((item, at) => {
    const ofItem = fitting.map((schema) => itemSchema(schema, at));
    return readValue(item, ofItem, root, depth - 1);
  });
  return items.some((item, at) => item !== value[at]) ? items : value;
}

/** Where no string is allowed, a string that holds the JSON of an allowed value means that value. */
function readText(text: string, schemas: JsonSchema[], depth: number): unknown {
  if (schemas.length === 0 || schemas.some((schema) => accepts(schema, text))) return text;
  const trimmed = text.trim();
  // In many countries "30.000" means thirty thousand.
  if (/^-?[1-9]\d{0,2}\.\d{3}$/.test(trimmed)) return text;
  const value = parseJson(/^(true|false)$/i.test(trimmed) ? trimmed.toLowerCase() : trimmed);
  const isUsable = value !== undefined && !nestsDeeperThan(value, depth);
  return isUsable && schemas.some((schema) => accepts(schema, value)) ? value : text;
}

function readObject(value: JsonObject, schemas: JsonSchema[], root: JsonSchema, depth: number): JsonObject {
  const meant = schemas.length > 1 ? schemas.filter((schema) => isChosenBy(value, schema)) : schemas;
  let isChanged = false;
  const entries = Object.entries(value).flatMap(([key, given]) => {
    const declaring = meant.filter((schema) => propertyOf(schema, key) !== undefined);
    const ofKey =
      declaring.length > 0
        ? declaring.map((schema) => propertyOf(schema, key))
        : meant.map(({ additionalProperties }) => additionalProperties);
    const isLeftOut =
      given === null &&
      declaring.some(({ required }) => !listOf(required).includes(key)) &&
      !ofKey.some((schema) => alternativesOf(schema, root).some((choice) => accepts(choice, null)));
    const read = readValue(given, ofKey, root, depth - 1);
    isChanged ||= isLeftOut || read !== given;
    return isLeftOut ? [] : [[key, read]];
  });
  return isChanged ? Object.fromEntries(entries) : value;
}

/** Whether no tag of `value`, such as `kind: "scale"`, rules out this branch of a union. */
function isChosenBy(value: JsonObject, schema: JsonSchema): boolean {
  return Object.entries(value).every(([key, given]) => {
    const property = propertyOf(schema, key);
    const allowed = isObject(property) ? listOf(property.enum ?? [property.const]) : [];
    const isTag = typeof given === "string" && allowed.length > 0 && allowed.every((tag) => typeof tag === "string");
    return !isTag || allowed.includes(given);
  });
}

function propertyOf({ properties }: JsonSchema, key: string): unknown {
  return isObject(properties) && Object.hasOwn(properties, key) ? properties[key] : undefined;
}

function itemSchema({ prefixItems, items }: JsonSchema, at: number): unknown {
  return listOf(prefixItems ?? items)[at] ?? items;
}
