import { isObject, type JsonObject } from "../core/json.ts";
import type { Path } from "./problem.ts";
import { fold } from "./suggest.ts";

/** A server's entry as it stands in its file. */
export interface WrittenEntry {
  name: string;
  path: Path;
  value: unknown;
}

/** An entry in Belay's own keys, not yet validated. */
export interface Translation {
  entry: JsonObject;
  /** For each key of `entry` that was written under another name, that name. */
  origins: Map<string, string>;
  notes: { severity: "error" | "warning"; key: string; message: string }[];
}

// Where each client keeps its servers: most, VS Code and Fred, Codex, Zed, VS Code's settings.json, OpenCode.
const CONTAINERS = [["mcpServers"], ["servers"], ["mcp_servers"], ["context_servers"], ["mcp", "servers"], ["mcp"]];

const SYNONYMS: Record<string, string> = {
  transport: "type",
  transportType: "type",
  serverUrl: "url",
  httpUrl: "url",
  environment: "env",
  requestHeaders: "headers",
};

const TRANSPORTS: Record<string, string> = { streamablehttp: "http", ws: "websocket", local: "stdio" };
const CONSENTS = ["autoApprove", "alwaysAllow", "trust"];
// Keys that only concern another client's own workings or display.
const IGNORED = ["id", "name", "source", "gallery", "version", "dev", "icon", "encoding", "sse_read_timeout"];
const ENDPOINTS = ["command", "url", "serverUrl", "httpUrl", "builtin"];

/** The entries of a file in any client's layout, or `undefined` if it has none of those layouts. */
export function findEntries(root: unknown): WrittenEntry[] | undefined {
  const found = CONTAINERS.flatMap((steps) => {
    const container = steps.reduce<{ path: string[]; value: unknown } | undefined>(
      (at, step) => {
        const key = isObject(at?.value) && Object.keys(at.value).find((written) => written.trim() === step);
        return key && isObject(at?.value) ? { path: [...at.path, key], value: at.value[key] } : undefined;
      },
      { path: [], value: root },
    );
    if (!container || isEntry(container.value)) return [];
    const entries = entriesOf(container.value, container.path);
    // "mcp" also holds settings that are not servers.
    if (steps.at(-1) === "mcp") return [entries.filter(({ value }) => isEntry(value))];
    return container.value === null || typeof container.value === "object" ? [entries] : [];
  });
  if (found.length > 0) return found.flat();
  const bare = entriesOf(root, []).filter(({ name }) => name !== "$schema" && name !== "inputs");
  const isBlank = root === null || (typeof root === "object" && bare.length === 0);
  return isBlank || bare.some(({ value }) => isEntry(value)) ? bare : undefined;
}

/** Rewrites the keys of other MCP clients as Belay's. What it does not know, it leaves for validation to name. */
export function translate(written: JsonObject): Translation {
  const result: Translation = { entry: {}, origins: new Map(), notes: [] };
  const { entry, origins, notes } = result;
  const set = (key: string, value: unknown, origin: string): void => {
    if (Object.hasOwn(entry, key) && entry[key] !== value) {
      notes.push({ severity: "error", key: origin, message: `has both ${origins.get(key)} and ${origin}; keep one` });
    }
    Object.defineProperty(entry, key, { value, enumerable: true, writable: true, configurable: true });
    origins.set(key, origin);
  };
  const warn = (key: string, message: string): void => void notes.push({ severity: "warning", key, message });
  const filters: JsonObject = {};

  for (const [origin, value] of Object.entries(written)) {
    const key = origin.trim();
    if (IGNORED.includes(key) || value === null) continue;
    if (CONSENTS.includes(key)) {
      const grants = Array.isArray(value) ? value.length > 0 : flag(value) !== false;
      if (grants)
        warn(origin, `has ${key}, which Belay does not inherit; set approval to choose which calls ask first`);
    } else if (key === "enabled" || key === "disabled") {
      const on = flag(value);
      set("disabled", on === undefined ? value : on === (key === "disabled"), origin);
    } else if (key === "includeTools") filters.include = value;
    else if (key === "excludeTools" || key === "disabledTools") filters.exclude = value;
    else if (key === "timeout") {
      if ("timeoutMs" in written) continue;
      // Seconds in Cline, milliseconds in Gemini CLI. Nobody means under a second, and few mean over a quarter hour.
      const amount = Number(value);
      const seconds = amount < 1000;
      set("timeoutMs", seconds ? Math.round(amount * 1000) : value, origin);
      const unit = seconds ? "seconds" : "milliseconds";
      if (amount > 0) warn(origin, `has timeout, whose unit differs between clients; read as ${unit}. Use timeoutMs`);
    } else if (Object.hasOwn(SYNONYMS, key)) set(SYNONYMS[key] ?? key, value, origin);
    else set(key, value, origin);
  }

  if (Object.keys(filters).length > 0) entry.tools = { ...filters, ...(isObject(entry.tools) && entry.tools) };
  if (typeof entry.type === "string") {
    const type = fold(entry.type);
    entry.type = type === "remote" ? undefined : Object.hasOwn(TRANSPORTS, type) ? TRANSPORTS[type] : type;
  } else if (origins.get("url")?.trim() === "httpUrl") entry.type ??= "http";
  if (Array.isArray(entry.command) && entry.args === undefined) {
    [entry.command, entry.args] = [entry.command[0], entry.command.slice(1)];
  }
  return result;
}

function entriesOf(container: unknown, path: Path): WrittenEntry[] {
  if (Array.isArray(container)) {
    return container.map((value, i) => {
      const name = isObject(value) ? (value.id ?? value.name ?? "") : "";
      return { name: String(name).trim(), path: [...path, i], value };
    });
  }
  if (!isObject(container)) return [];
  return Object.entries(container).map(([key, value]) => ({ name: key.trim(), path: [...path, key], value }));
}

function isEntry(value: unknown): boolean {
  return (
    isObject(value) && Object.entries(value).some(([key, item]) => ENDPOINTS.includes(key.trim()) && !isObject(item))
  );
}

function flag(value: unknown): boolean | undefined {
  const text = String(value).trim();
  return /^(true|yes|on|1)$/i.test(text) || (/^(false|no|off|0)$/i.test(text) ? false : undefined);
}
