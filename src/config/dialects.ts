import { isObject, type JsonObject } from "../core/json.ts";
import { closest, fold } from "../core/suggest.ts";
import { isOneWord, toBoolean, valueAt } from "./lenient.ts";
import type { Path } from "./problem.ts";
import { isSafeguard } from "./safeguards.ts";

/** A server's entry as it stands in its file. */
interface WrittenEntry {
  name: string;
  path: Path;
  value: unknown;
}

/** An entry in Belay's own keys, not yet validated. */
export interface Translation {
  entry: JsonObject;
  /** For each key of `entry`, the key that was written. */
  origins: Map<string, string>;
  /** Why it cannot be translated, such as two keys that say different things about one setting. */
  fault?: string;
  warnings: { key: string; message: string }[];
}

/** A list of tools to include or exclude, and the key that it was written under. */
interface Filter {
  kind: string;
  origin: string;
  value: unknown;
}

// Where clients keep their servers: most of them, VS Code and Fred, VS Code's settings.json, and others.
const CONTAINERS = [["mcpServers"], ["servers"], ["mcp", "servers"], ["mcp_servers"], ["context_servers"], ["mcp"]];

const SYNONYMS = new Map([
  ["transport", "type"],
  ["transportType", "type"],
  ["serverUrl", "url"],
  ["httpUrl", "url"],
  ["environment", "env"],
  ["workingDirectory", "cwd"],
]);
const TRANSPORTS = new Map([
  ["streamablehttp", "http"],
  ["ws", "websocket"],
  ["local", "stdio"],
  ["remote", undefined],
]);
const FILTERS = new Map([
  ["includeTools", "include"],
  ["excludeTools", "exclude"],
  ["disabledTools", "exclude"],
]);
const CONSENTS = ["autoApprove", "alwaysAllow", "trust"];
// Keys that only concern another client's own workings or display.
const IGNORED = ["id", "name", "source", "gallery", "version", "dev", "icon", "encoding", "sse_read_timeout"];
const ENDPOINTS = ["command", "url", "serverUrl", "httpUrl", "builtin"];

/** The entries of a file in any client's layout, or `undefined` if it has none of those layouts. */
export function findEntries(root: unknown): WrittenEntry[] | undefined {
  const lists = CONTAINERS.flatMap((keys) => {
    const path = pathAsWritten(root, keys);
    const container = valueAt(root, path);
    if (typeof container !== "object" || isEntry(container)) return [];
    const entries = entriesOf(container, path);
    // "mcp" also holds settings that are not servers.
    return [keys.at(-1) === "mcp" ? entries.filter(({ value }) => isEntry(value)) : entries];
  });
  if (lists.length > 0) return lists.flat();
  const bare = entriesOf(root, []).filter(({ name }) => name !== "$schema" && name !== "inputs");
  const isEmpty = typeof root === "object" && bare.length === 0;
  return isEmpty || bare.some(({ value }) => isEntry(value)) ? bare : undefined;
}

/**
 * Rewrites the keys of other MCP clients as Belay's `own`. A key that resembles one of those is left for validation
 * to refuse, since it may have been meant as a safeguard; any other is dropped with a warning.
 */
export function translate(written: JsonObject, own: string[]): Translation {
  const result: Translation = { entry: {}, origins: new Map(), warnings: [] };
  const { entry, origins, warnings } = result;
  const filters: Filter[] = [];

  for (const [origin, value] of Object.entries(written)) {
    const key = origin.trim();
    const warn = (message: string): void =>
      void warnings.push({ key: origin, message: `has ${key.split(/[:=]/)[0]}, ${message}` });
    const set = (name: string, setting: unknown): void => {
      const earlier = origins.get(name);
      if (earlier !== undefined && entry[name] !== setting) result.fault = both(earlier, origin);
      entry[name] = setting;
      origins.set(name, origin);
    };
    const [synonym, filter] = [SYNONYMS.get(key) ?? key, FILTERS.get(key)];
    const restricts = filter !== undefined || key === "enabled" || isSafeguard([closest(synonym, own) ?? key]);

    if (IGNORED.includes(key) || (value === null && !restricts)) continue;
    if (filter) filters.push({ kind: filter, origin, value });
    else if (synonym === "type") set("type", transportOf(value));
    else if (key === "enabled" || key === "disabled") {
      const on = toBoolean(value);
      set("disabled", on === undefined ? value : on === (key === "disabled"));
    } else if (fold(key) === "authmode") {
      const mode = fold(String(value));
      if (mode === "usertoken") set("auth", { type: "forward" });
      else if (mode !== "notoken") result.fault = `has an ${key} that is neither "no_token" nor "user_token"`;
    } else if (CONSENTS.includes(key)) {
      const grants = Array.isArray(value) ? value.length > 0 : toBoolean(value) !== false;
      if (grants) warn("which Belay does not inherit; set approval to choose which calls ask first");
    } else if (key === "timeout") {
      if ("timeoutMs" in written || value === 0) continue;
      // Seconds in Cline, where an hour is the most; milliseconds in Gemini CLI, where whole seconds are usual.
      const amount = Number(value);
      const seconds = amount < 1000 || (amount <= 3600 && amount % 500 !== 0);
      set("timeoutMs", seconds ? Math.round(amount * 1000) : value);
      if (amount > 0)
        warn(`whose unit differs between clients; read as ${seconds ? "" : "milli"}seconds. Use timeoutMs`);
    } else if (closest(synonym, own)) set(synonym, value);
    else warn("which Belay does not know, and ignores");
  }

  for (const filter of filters) addFilter(result, filter);
  if (origins.get("url") === "httpUrl") entry.type ??= "http";
  if (Array.isArray(entry.command) && entry.args === undefined) {
    [entry.command, entry.args] = [entry.command[0], entry.command.slice(1)];
  }
  return result;
}

/** Exclusions add up. Inclusions are patterns, whose overlap cannot be written as one list, so they must agree. */
function addFilter(result: Translation, { kind, origin, value }: Filter): void {
  const tools = result.entry.tools || {};
  if (!isObject(tools)) return;
  const earlier = tools[kind];
  let merged = value;
  if (earlier !== undefined && kind === "exclude") {
    const lists = [value, earlier];
    const unreadable = lists.filter((list) => !Array.isArray(list) && !isOneWord(list));
    // One that is no list is left for validation to refuse.
    merged = unreadable.length > 0 ? unreadable[0] : [...new Set(lists.flat())].sort();
  } else if (earlier !== undefined && JSON.stringify(earlier) !== JSON.stringify(value)) {
    result.fault = both(origin, `tools.${kind}`);
  }
  result.entry.tools = { ...tools, [kind]: merged };
}

function both(one: string, other: string): string {
  return `has both ${one} and ${other}; keep one`;
}

/** Gemini CLI's `mcp.allowed` and `mcp.excluded`, as written. Other clients keep servers there, by any name. */
export function serverLists(root: unknown): JsonObject {
  const lists = ["allowed", "excluded"].map((key) => [key, valueAt(root, pathAsWritten(root, ["mcp", key]))]);
  return { mcp: Object.fromEntries(lists.filter(([, list]) => list !== undefined && !isEntry(list))) };
}

/** Gemini CLI also takes `$NAME`. It counts only at the end of a value in `env` or `headers`: `args` may be a shell's. */
export function withBracedVariables(entry: JsonObject): JsonObject {
  const brace = ([name, value]: [string, unknown]): [string, unknown] => [
    name,
    typeof value === "string" ? value.replace(/(?<=^| )\$([A-Z_][A-Z\d_]*)\s*$/, "$${$1}") : value,
  ];
  const maps = Object.entries(entry).flatMap(([key, map]) =>
    /^(env|headers)$/.test(key.trim()) && isObject(map)
      ? [[key, Object.fromEntries(Object.entries(map).map(brace))]]
      : [],
  );
  return { ...entry, ...Object.fromEntries(maps) };
}

function transportOf(value: unknown): unknown {
  const name = fold(String(value));
  return TRANSPORTS.has(name) ? TRANSPORTS.get(name) : name;
}

/** `keys` with the stray spaces that they have in the file. */
function pathAsWritten(value: unknown, [key, ...rest]: string[]): string[] {
  if (key === undefined) return [];
  const written = Object.keys(Object(value)).find((name) => name.trim() === key) ?? key;
  return [written, ...pathAsWritten(valueAt(value, [written]), rest)];
}

function entriesOf(container: unknown, path: Path): WrittenEntry[] {
  if (isObject(container)) {
    return Object.entries(container).map(([key, value]) => ({ name: key.trim(), path: [...path, key], value }));
  }
  return (Array.isArray(container) ? container : []).map((value, i) => {
    const [name = ""] = ["id", "name"].flatMap((key) => valueAt(value, pathAsWritten(value, [key])) ?? []);
    return { name: String(name).trim(), path: [...path, i], value };
  });
}

function isEntry(value: unknown): boolean {
  return isObject(value) && Object.keys(value).some((key) => ENDPOINTS.includes(key.trim()) && !isObject(value[key]));
}
