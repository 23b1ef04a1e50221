import { isObject, type JsonObject } from "../../util/json.ts";
import { valueAt } from "../lenient.ts";
import type { Path } from "../problem.ts";

/** A server's entry as it stands in its file. */
export interface WrittenEntry {
  name: string;
  path: Path;
  value: unknown;
}

// Where clients keep their servers: most of them, VS Code and Fred, VS Code's settings.json and opencode 2, Codex, Zed.
const CONTAINERS = [["mcpServers"], ["servers"], ["mcp", "servers"], ["mcp_servers"], ["context_servers"]];
// opencode 1 and Goose keep theirs under keys where other clients have other settings.
const SHARED_CONTAINERS = [["mcp"], ["extensions"]];
const ENDPOINTS = ["command", "cmd", "url", "uri", "serverUrl", "httpUrl", "builtin"];

/** The lists that switch servers on and off by name: Gemini CLI's, Claude Code's, and others'. */
const SERVER_LISTS = [
  ["mcp", "allowed"],
  ["mcp", "excluded"],
  ["allowMCPServers"],
  ["excludeMCPServers"],
  ["disabledMcpjsonServers"],
  ["disabledMcpServers"],
  ["disabledServers"],
];

/** The entries of a file in any client's layout, or `undefined` if it has none of those layouts. */
export function findEntries(root: unknown): WrittenEntry[] | undefined {
  const lists = [...CONTAINERS, ...SHARED_CONTAINERS].flatMap((keys) => {
    const path = pathAsWritten(root, keys);
    const container = valueAt(root, path);
    if (typeof container !== "object" || isEntry(container)) return [];
    const entries = entriesOf(container, path);
    if (CONTAINERS.includes(keys)) return [entries];
    // One with a type is a server even if its command or its address is misspelt.
    return [entries.filter(({ value }) => isEntry(value) || typeof settingOf(value, "type") === "string")];
  });
  if (lists.length > 0) return lists.flat();
  const bare = entriesOf(root, []).filter(({ name }) => name !== "$schema" && name !== "inputs");
  const isEmpty = typeof root === "object" && bare.length === 0;
  return isEmpty || bare.some(({ value }) => isEntry(value)) ? bare : undefined;
}

/** Whether an entry is one of Goose's `extensions`. */
export function isGooseExtension({ path }: WrittenEntry): boolean {
  return path.length > 1 && String(path[0]).trim() === "extensions";
}

/** Whether an entry names a part of Goose itself, which no other program can run. */
export function isPartOfGoose(entry: WrittenEntry): boolean {
  const type = String(settingOf(entry.value, "type")).trim();
  return isGooseExtension(entry) && /^(builtin|platform|frontend|inline_python)$/i.test(type);
}

/** A file's lists of the only servers that are on, and of servers that are off. opencode may have a server there. */
export function serverLists(root: unknown): { path: Path; value: unknown; isAllowList: boolean }[] {
  return SERVER_LISTS.flatMap((keys) => {
    const path = pathAsWritten(root, keys);
    const value = valueAt(root, path);
    return value === undefined || isEntry(value) ? [] : [{ path, value, isAllowList: keys.join().includes("allow") }];
  });
}

/** The value at `keys`, whatever stray spaces they have in the file. */
export function settingOf(value: unknown, ...keys: string[]): unknown {
  return valueAt(value, pathAsWritten(value, keys));
}

/** `keys` with the stray spaces that they have in the file. */
export function pathAsWritten(value: unknown, [key, ...rest]: string[]): string[] {
  if (key === undefined) return [];
  const written = Object.keys(Object(value)).find((name) => name.trim() === key) ?? key;
  return [written, ...pathAsWritten(valueAt(value, [written]), rest)];
}

function entriesOf(container: unknown, path: Path): WrittenEntry[] {
  if (isObject(container)) {
    return Object.entries(container).map(([key, value]) => ({ name: key.trim(), path: [...path, key], value }));
  }
  return (Array.isArray(container) ? container : []).map((value, i) => {
    const name = settingOf(value, "id") ?? settingOf(value, "name") ?? "";
    return { name: String(name).trim(), path: [...path, i], value };
  });
}

function isEntry(value: unknown): value is JsonObject {
  return isObject(value) && Object.keys(value).some((key) => ENDPOINTS.includes(key.trim()) && !isObject(value[key]));
}
