import type { z } from "zod";
import { isObject, type JsonObject } from "../../util/json.ts";
import { isRestricting } from "../../util/restricting.ts";
import { closest, fold, isSlipOf } from "../../util/suggest.ts";
import { isOneWord, toBoolean } from "../lenient.ts";
import { type Env, needs, type Unfilled } from "../variables.ts";
import { settingOf } from "./layouts.ts";
import type { ToolRule } from "./tool-rules.ts";

/** What an entry's keys are read with. */
export interface Context {
  /** Belay's own keys. */
  own: Record<string, z.ZodType>;
  env: Env;
  /** Whether the file's client is known to count `timeout` in seconds. */
  countsSeconds: boolean;
}

/** An entry in Belay's own keys, not yet validated. */
export class Translation {
  readonly entry: JsonObject = {};
  /** For each key of `entry`, the key that was written. */
  readonly origins = new Map<string, string>();
  readonly warnings: { key: string; message: string }[] = [];
  /** The variables that it names without a placeholder, and that are not set. */
  readonly unfilled: Unfilled[] = [];
  readonly rules: ToolRule[] = [];
  /** Why it cannot be translated, such as two keys that say different things about one setting. */
  fault?: { key: string; message: string };
}

/** One written key, and the ways in which it can add to the translation. */
class Key {
  readonly name: string;

  constructor(
    readonly origin: string,
    readonly result: Translation,
    readonly context: Context,
  ) {
    this.name = origin.trim();
  }

  set(name: string, value: unknown): void {
    const { entry, origins } = this.result;
    const earlier = origins.get(name);
    if (earlier !== undefined && entry[name] !== value) this.fail(`has both ${earlier} and ${this.name}; keep one`);
    entry[name] = value;
    origins.set(name, this.origin);
  }

  /** Adds to a map that several keys can fill. A value that is no map is left for validation to refuse. */
  merge(name: "env" | "headers", map: unknown): void {
    const { entry, origins } = this.result;
    const earlier = entry[name] ?? {};
    if (!isObject(earlier)) return;
    entry[name] = isObject(map) ? { ...earlier, ...map } : map;
    origins.set(name, this.origin);
  }

  /** Exclusions add up. Inclusions are patterns, whose overlap cannot be written as one list, so they must agree. */
  filter(kind: "include" | "exclude", value: unknown): void {
    const tools = this.result.entry.tools || {};
    if (!isObject(tools)) return;
    const earlier = tools[kind];
    let merged = value;
    if (earlier !== undefined && kind === "exclude") {
      const lists = [value, earlier];
      const unreadable = lists.filter((list) => !Array.isArray(list) && !isOneWord(list));
      // One that is no list is left for validation to refuse.
      merged = unreadable.length > 0 ? unreadable[0] : [...new Set(lists.flat())].sort();
    } else if (earlier !== undefined && JSON.stringify(earlier) !== JSON.stringify(value)) {
      this.fail(`has both ${this.name} and tools.${kind}; keep one`);
    }
    this.result.entry.tools = { ...tools, [kind]: merged };
  }

  /** The value of the variable that this key names. Without one that is `required`, the server is disabled. */
  variable(written: unknown, { required }: { required: boolean }): string | undefined {
    const name = String(written).trim();
    // People put the secret itself here, and a message must not repeat it.
    if (!/^[a-z_]\w*$/i.test(name))
      return void this.fail(`has something in ${this.name} that is not a variable's name`);
    const value = Object.hasOwn(this.context.env, name) ? this.context.env[name] : undefined;
    if (value) return value;
    if (required) this.result.unfilled.push({ path: [this.origin], reason: needs(name), isUnset: true });
    else this.warn(`which names ${name}; that is not set, so it is left out`);
    return undefined;
  }

  warn(message: string): void {
    this.result.warnings.push({ key: this.origin, message: `has ${this.name.split(/[:=]/)[0]}, ${message}` });
  }

  fail(message: string): void {
    this.result.fault = { key: this.origin, message };
  }
}

type Reader = (value: unknown, key: Key) => void;

const TRANSPORTS = new Map([
  ["streamablehttp", "http"],
  ["ws", "websocket"],
  ["local", "stdio"],
  ["remote", undefined],
]);

/** What each of Codex's approval modes asks for. Belay inherits no consent, so `approve` leaves its own default. */
const CODEX_MODES = new Map<string, ToolRule["effect"]>([
  ["prompt", "ask"],
  ["writes", "ask-for-writes"],
  ["auto", "allow"],
  ["approve", "allow"],
]);

/** The keys that restrict, which may not be blank. Each row has the spellings of one setting. */
const RESTRICTING = readers([
  ["enabled", (value, key) => key.set("disabled", toBoolean(value) === undefined ? value : !toBoolean(value))],
  ["disabled", (value, key) => key.set("disabled", toBoolean(value) ?? value)],
  ["includeTools enabledTools allowedTools", (value, key) => key.filter("include", value)],
  ["excludeTools disabledTools disallowedTools", (value, key) => key.filter("exclude", value)],
  // To Goose, an empty list means all of them.
  ["available_tools", (value, key) => void (JSON.stringify(value) === "[]" || key.filter("include", value))],
  ["default_tools_approval_mode", (value, key) => readApprovalMode(value, key, "*")],
]);

const OTHERS = readers([
  ["type transport transportType", (value, key) => key.set("type", transportOf(value))],
  ["serverUrl httpUrl uri", (value, key) => key.set("url", value)],
  ["cmd", (value, key) => key.set("command", value)],
  ["workingDirectory", (value, key) => key.set("cwd", value)],
  ["env environment envs", (value, key) => key.merge("env", value)],
  ["headers http_headers", (value, key) => key.merge("headers", value)],
  // Codex passes on those that are set, and Goose needs them all.
  ["env_vars", (names, key) => passOn(names, key, { required: false })],
  ["env_keys", (names, key) => passOn(names, key, { required: true })],
  ["env_http_headers", readHeaderVariables],
  [
    "bearer_token_env_var",
    (name, key) => key.set("auth", { type: "bearer", token: key.variable(name, { required: true }) }),
  ],
  ["bearer_token apiKey", (token, key) => key.set("auth", { type: "bearer", token })],
  ["requestOptions", readRequestOptions],
  ["auth_mode", readAuthMode],
  ["tools", readTools],
  ["autoApprove alwaysAllow trust", warnOfConsent],
  ["timeout", readTimeout],
  ["tool_timeout_sec", (value, key) => key.set("timeoutMs", inMilliseconds(value))],
  ["startup_timeout_sec", (value, key) => key.set("connectTimeoutMs", inMilliseconds(value))],
  ["startup_timeout_ms connectionTimeout", (value, key) => key.set("connectTimeoutMs", value)],
  // These only concern another client's own workings or display.
  ["id name display_name source gallery version dev icon faviconUrl bundled encoding sse_read_timeout", () => {}],
  ["required startup_readiness supports_parallel_tool_calls codemode", () => {}],
]);

/** Words that restrict in some client, or in another place in Belay's entry. To ignore one could leave a tool open. */
const RESTRICTING_WORDS = ["enabled", "include", "exclude", "allow", "deny", "permissions", "readOnly", "confirm"];

/**
 * Rewrites the keys of other MCP clients as Belay's own. A key that resembles one of those, or one that restricts, is
 * refused, since it may have been meant as a safeguard. Any other is dropped with a warning.
 */
export function translate(written: JsonObject, context: Context): Translation {
  const result = new Translation();
  const { entry, origins } = result;
  const keys = Object.keys(written).map((origin) => new Key(origin, result, context));
  // Belay's own `tools` and `timeoutMs` come first, so that other clients' keys can add to them or give way.
  const isBase = ({ name }: Key): boolean => name === "tools" || name === "timeoutMs";
  for (const key of [...keys.filter(isBase), ...keys.filter((each) => !isBase(each))]) {
    const value = written[key.origin];
    const meant = closest(key.name, Object.keys(context.own));
    const field = context.own[meant ?? ""];
    const isSafeguard = field ? isRestricting(field) : ["allow", "deny", "readOnly"].includes(key.name);
    const restricting = RESTRICTING.get(fold(key.name));
    const reader = restricting ?? OTHERS.get(fold(key.name));
    if (value === null && !restricting && (reader || !isSafeguard)) continue;
    // opencode's way to say that there is no sign-in.
    if (key.name === "oauth" && toBoolean(value) === false) continue;
    if (reader) reader(value, key);
    else if (meant) key.set(key.name, value);
    else refuseOrDrop(key);
  }
  if (origins.get("url")?.trim() === "httpUrl") entry.type ??= "http";
  if (Array.isArray(entry.command) && entry.args === undefined) {
    [entry.command, entry.args] = [entry.command[0], entry.command.slice(1)];
  }
  return result;
}

function refuseOrDrop(key: Key): void {
  const word = RESTRICTING_WORDS.find((each) => isSlipOf(key.name, each));
  if (word === undefined) key.warn("which Belay does not know, and ignores");
  else if (word === "enabled") key.fail(`has ${key.name}, which is not a known key; did you mean "enabled"?`);
  else key.fail(`has ${key.name}, which Belay cannot apply; restrict its tools with "tools" or "approval"`);
}

function readers(rows: [spellings: string, read: Reader][]): Map<string, Reader> {
  return new Map(rows.flatMap(([spellings, read]) => spellings.split(" ").map((name) => [fold(name), read])));
}

function transportOf(value: unknown): unknown {
  const name = fold(String(value));
  return TRANSPORTS.has(name) ? TRANSPORTS.get(name) : name;
}

/** Codex may also write each as `{ name, source }`. */
function passOn(list: unknown, key: Key, need: { required: boolean }): void {
  for (const item of [list].flat()) {
    const name = String(settingOf(item, "name") ?? item).trim();
    const value = key.variable(name, need);
    if (value) key.merge("env", { [name]: value, ...Object(key.result.entry.env) });
  }
}

function readHeaderVariables(headers: unknown, key: Key): void {
  if (!isObject(headers)) key.fail(`needs a map of headers to variables in ${key.name}`);
  else
    for (const [header, name] of Object.entries(headers)) {
      const value = key.variable(name, { required: false });
      if (value) key.merge("headers", { [header]: value });
    }
}

/** Continue's. */
function readRequestOptions(options: unknown, key: Key): void {
  for (const [name, value] of Object.entries(Object(options))) {
    if (name.trim() === "headers") key.merge("headers", value);
    else key.warn(`of which Belay reads only headers, and ignores ${name}`);
  }
}

/** Fred's. */
function readAuthMode(value: unknown, key: Key): void {
  const mode = fold(String(value));
  if (mode === "usertoken") key.set("auth", { type: "forward" });
  else if (mode !== "notoken") key.fail(`has an ${key.name} that is neither "no_token" nor "user_token"`);
}

/** Belay's own map, or Copilot's list of the tools to offer, or Codex's table for each tool. */
function readTools(value: unknown, key: Key): void {
  if (Array.isArray(value)) key.filter("include", value);
  else if (isObject(value)) readToolTables(value, key);
  else key.set("tools", value);
}

function readToolTables(tools: JsonObject, key: Key): void {
  const isCodexTable = ([name, table]: [string, unknown]): boolean =>
    name.trim() !== "overrides" && (settingOf(table, "approval_mode") ?? settingOf(table, "enabled")) !== undefined;
  const own = Object.entries(tools).filter((entry) => !isCodexTable(entry));
  if (own.length > 0 || Object.keys(tools).length === 0) key.set("tools", Object.fromEntries(own));
  for (const [name, table] of Object.entries(tools).filter(isCodexTable)) {
    for (const [setting, value] of Object.entries(Object(table))) {
      if (setting.trim() === "approval_mode") readApprovalMode(value, key, name.trim());
      else if (setting.trim() !== "enabled") key.warn(`in which Belay ignores ${name}.${setting}`);
      else if (!toBoolean(value)) key.filter("exclude", [name]);
    }
  }
}

function readApprovalMode(mode: unknown, key: Key, pattern: string): void {
  const effect = CODEX_MODES.get(fold(String(mode)));
  if (!effect) key.fail(`has an approval mode that is not one of ${[...CODEX_MODES.keys()].join(", ")}`);
  else if (effect !== "allow") key.result.rules.push({ pattern, effect });
  else if (fold(String(mode)) === "approve") warnOfConsent(true, key);
}

function warnOfConsent(value: unknown, key: Key): void {
  const grants = Array.isArray(value) ? value.length > 0 : toBoolean(value) !== false;
  const what = key.name === "tools" ? "with a consent that" : "which";
  if (grants) key.warn(`${what} Belay does not inherit; set approval to choose which calls ask first`);
}

function readTimeout(value: unknown, key: Key): void {
  if (isObject(value)) {
    // opencode 2 gives each in milliseconds.
    const [startup, call] = [settingOf(value, "startup"), settingOf(value, "execution") ?? settingOf(value, "request")];
    if (startup !== undefined) key.set("connectTimeoutMs", startup);
    if (call !== undefined) key.set("timeoutMs", call);
    return;
  }
  if ("timeoutMs" in key.result.entry || value === 0) return;
  const { countsSeconds } = key.context;
  // Seconds in Cline, where an hour is the most; milliseconds in Gemini CLI, where whole seconds are usual.
  const amount = Number(value);
  const isSeconds = countsSeconds || amount < 1000 || (amount <= 3600 && amount % 500 !== 0);
  key.set("timeoutMs", isSeconds ? inMilliseconds(value) : value);
  if (amount > 0 && !countsSeconds)
    key.warn(`whose unit differs between clients; read as ${isSeconds ? "" : "milli"}seconds. Use timeoutMs`);
}

/** What is not a number is left for validation to refuse. */
function inMilliseconds(seconds: unknown): unknown {
  return /^\s*\d+(\.\d+)?\s*$/.test(String(seconds)) ? Math.round(Number(seconds) * 1000) : seconds;
}
