import type { z } from "zod";
import type { Problem } from "../../core/problem.ts";
import { isObject, type JsonObject } from "../../util/json.ts";
import { isRestricting } from "../../util/restricting.ts";
import { closest, fold, isSlipOf } from "../../util/suggest.ts";
import type { ConfigNode } from "../config-node.ts";
import { isOneWord, toBoolean } from "../lenient.ts";
import { errorAt, type Locator, warningAt } from "../problem.ts";
import { type Env, needs } from "../variables.ts";
import { isGooseExtension } from "./layouts.ts";
import type { Effect, ToolRule } from "./tool-rules.ts";

/** Adds what one written key says to the translation. */
type Reader = (key: ConfigNode, to: Translation) => void;

const TRANSPORTS = new Map([
  ["streamablehttp", "http"],
  ["ws", "websocket"],
  ["local", "stdio"],
  ["remote", undefined],
]);

/** What each of Codex's approval modes asks for. Belay inherits no consent, so `approve` leaves its own default. */
const CODEX_MODES = new Map<string, Effect>([
  ["prompt", "ask"],
  ["writes", "ask-for-writes"],
  ["auto", "allow"],
  ["approve", "allow"],
]);

/** Other clients' keys that restrict, and so may not be blank. Each row has the spellings of one setting. */
const RESTRICTING = readers({
  enabled: renamed("disabled", (value) => (toBoolean(value) === undefined ? value : !toBoolean(value))),
  disabled: renamed("disabled", (value) => toBoolean(value) ?? value),
  "includeTools enabledTools allowedTools": ({ value }, to) => to.filter("include", value),
  "excludeTools disabledTools disallowedTools": ({ value }, to) => to.filter("exclude", value),
  // To Goose, an empty list means all tools.
  available_tools: ({ value }, to) => void (JSON.stringify(value) === "[]" || to.filter("include", value)),
  default_tools_approval_mode: (mode, to) => readApprovalMode(mode, to, "*"),
});

const OTHERS = readers({
  "type transport transportType": renamed("type", transportOf),
  "serverUrl httpUrl uri": renamed("url"),
  cmd: renamed("command"),
  workingDirectory: renamed("cwd"),
  "env environment envs": ({ value }, to) => to.merge("env", value),
  "headers http_headers": ({ value }, to) => to.merge("headers", value),
  // Codex passes on the variables that are set, and Goose needs all of them.
  env_vars: (names, to) => passOn(names, to, "optional"),
  env_keys: (names, to) => passOn(names, to, "required"),
  env_http_headers: readHeaderVariables,
  bearer_token_env_var: ({ text }, to) => to.set("auth", { type: "bearer", token: to.variable(text, "required") }),
  "bearer_token apiKey": renamed("auth", (token) => ({ type: "bearer", token })),
  requestOptions: readContinueOptions,
  auth_mode: readFredAuthMode,
  tools: readTools,
  "autoApprove alwaysAllow trust": warnOfConsent,
  timeout: readTimeout,
  tool_timeout_sec: renamed("timeoutMs", inMilliseconds),
  startup_timeout_sec: renamed("connectTimeoutMs", inMilliseconds),
  "startup_timeout_ms connectionTimeout": renamed("connectTimeoutMs"),
  // These only concern another client's own workings or display.
  "id name display_name source gallery version dev icon faviconUrl bundled encoding sse_read_timeout": () => {},
  "required startup_readiness supports_parallel_tool_calls codemode": () => {},
});

/** Words that restrict in some client, or elsewhere in Belay's entry. To ignore one could leave a tool open. */
const REFUSED_EVEN_IF_BLANK = ["allow", "deny", "readOnly"];
const REFUSED = ["enabled", "include", "exclude", "permissions", "confirm", ...REFUSED_EVEN_IF_BLANK];

/**
 * A server's entry with the keys of other MCP clients rewritten as Belay's own. An unknown key is refused if it resembles
 * one of Belay's or one that restricts, since it may have been meant as a safeguard. Any other gets a warning.
 */
export class Translation {
  /** Not yet validated. */
  readonly entry: JsonObject = {};
  readonly rules: ToolRule[] = [];
  readonly warnings: Problem[] = [];
  /** Why the entry cannot be used, such as two keys that say different things about one setting. */
  readonly faults: Problem[] = [];
  /** For each key of `entry`, the key that was written. */
  readonly #origins = new Map<PropertyKey | undefined, ConfigNode>();
  /** The key that is being read. */
  #current: ConfigNode;

  constructor(
    readonly written: ConfigNode,
    ownKeys: Record<string, z.ZodType>,
    private readonly env: Env,
  ) {
    this.#current = written;
    // Belay's own `tools` and `timeoutMs` are read first, so that other clients' keys can add to them or give way.
    const rank = ({ key }: ConfigNode): number => (key === "tools" || key === "timeoutMs" ? 0 : 1);
    for (const key of written.children.sort((a, b) => rank(a) - rank(b))) this.#read(key, ownKeys);
    const { entry } = this;
    if (this.#origins.get("url")?.key === "httpUrl") entry.type ??= "http";
    if (Array.isArray(entry.command) && entry.args === undefined)
      [entry.command, entry.args] = [entry.command[0], entry.command.slice(1)];
  }

  /** Finds where a part of `entry` was written. */
  readonly locate: Locator = (path) => {
    const origin = this.#origins.get(path[0]);
    return this.written.locate(origin ? [...origin.path, ...path.slice(1)] : [...this.written.path, ...path]);
  };

  set(name: string, value: unknown): void {
    const earlier = this.#origins.get(name);
    if (earlier && this.entry[name] !== value) this.#conflict(earlier.key, this.#current.key);
    this.entry[name] = value;
    this.#origins.set(name, this.#current);
  }

  /** Adds to a map that several keys can fill. A value that is not a map is left for validation to refuse. */
  merge(name: "env" | "headers", map: unknown): void {
    const earlier = this.entry[name] ?? {};
    if (!isObject(earlier)) return;
    this.entry[name] = isObject(map) ? { ...earlier, ...map } : map;
    this.#origins.set(name, this.#current);
  }

  /** Exclusions add up. Inclusions are patterns, whose overlap cannot be written as one list, so they must agree. */
  filter(kind: "include" | "exclude", value: unknown): void {
    const tools = this.entry.tools || {};
    if (!isObject(tools)) return;
    const earlier = tools[kind];
    let merged = value;
    if (earlier !== undefined && kind === "exclude") {
      // A value that is not a list is left for validation to refuse.
      const unreadable = [value, earlier].filter((list) => !Array.isArray(list) && !isOneWord(list));
      merged = unreadable.length > 0 ? unreadable[0] : [...new Set([value, earlier].flat())].sort();
    } else if (earlier !== undefined && JSON.stringify(earlier) !== JSON.stringify(value)) {
      this.#conflict(this.#current.key, `tools.${kind}`);
    }
    this.entry.tools = { ...tools, [kind]: merged };
  }

  /** The value of a variable that the current key names. If a required one is not set, the server is disabled. */
  variable(name: string, need: "required" | "optional"): string | undefined {
    const value = Object.hasOwn(this.env, name) ? this.env[name] : undefined;
    // People put the secret itself here, and a message must not repeat it.
    if (!/^[a-z_]\w*$/i.test(name)) this.fail(`has something in ${this.#current.key} that is not a variable's name`);
    else if (value) return value;
    else if (need === "required") this.fail(needs(name), "unset_variable");
    else this.warn(`which names ${name}; that is not set, so it is left out`, "unset_variable");
    return undefined;
  }

  /** `message` follows the name of the current key. */
  warn(message: string, code: Problem["code"] = "ignored"): void {
    const { key, place } = this.#current;
    this.warnings.push(warningAt(place, code, `has ${key.split(/[:=]/)[0]}, ${message}`));
  }

  fail(message: string, code: Problem["code"] = "invalid_value"): void {
    this.faults.push(errorAt(this.#current.place, code, message));
  }

  #conflict(one: string, other: string): void {
    this.fail(`has both ${one} and ${other}; keep one`, "duplicate");
  }

  #read(node: ConfigNode, ownKeys: Record<string, z.ZodType>): void {
    this.#current = node;
    const { key, value } = node;
    const own = ownKeys[closest(key, Object.keys(ownKeys)) ?? ""];
    const [restricting, other] = [RESTRICTING.get(fold(key)), OTHERS.get(fold(key))];
    const mayBeBlank = !restricting && (other || !(own ? isRestricting(own) : REFUSED_EVEN_IF_BLANK.includes(key)));
    if (value === null && mayBeBlank) return;
    // This is opencode's way to say that there is no sign-in.
    if (key === "oauth" && toBoolean(value) === false) return;
    // A misspelling of one of Belay's keys is passed on too, so that validation refuses it with a suggestion.
    const read = restricting ?? other ?? (own ? renamed(key) : refuseOrIgnore);
    read(node, this);
  }
}

function readers(rows: Record<string, Reader>): Map<string, Reader> {
  return new Map(Object.entries(rows).flatMap(([names, read]) => names.split(" ").map((name) => [fold(name), read])));
}

function renamed(name: string, convert = (value: unknown): unknown => value): Reader {
  return ({ value }, to) => to.set(name, convert(value));
}

function refuseOrIgnore({ key }: ConfigNode, to: Translation): void {
  const word = REFUSED.find((each) => isSlipOf(key, each));
  if (word === undefined) to.warn("which Belay does not know, and ignores");
  else if (word === "enabled") to.fail(`has ${key}, which is not a known key; did you mean "enabled"?`, "unknown_key");
  else to.fail(`has ${key}, which Belay cannot apply; restrict its tools with "tools" or "approval"`, "unknown_key");
}

function transportOf(value: unknown): unknown {
  const name = fold(String(value));
  return TRANSPORTS.has(name) ? TRANSPORTS.get(name) : name;
}

/** Passes variables of the service on to the server's process. Codex may write each as `{ name, source }`. */
function passOn(list: ConfigNode, to: Translation, need: "required" | "optional"): void {
  for (const item of Array.isArray(list.value) ? list.children : [list]) {
    const name = item.get("name").text || item.text;
    const value = to.variable(name, need);
    if (value) to.merge("env", { [name]: value, ...Object(to.entry.env) });
  }
}

function readHeaderVariables({ key, value, children }: ConfigNode, to: Translation): void {
  if (!isObject(value)) to.fail(`needs a map of headers to variables in ${key}`);
  for (const header of isObject(value) ? children : []) {
    const found = to.variable(header.text, "optional");
    if (found) to.merge("headers", { [header.key]: found });
  }
}

function readContinueOptions(options: ConfigNode, to: Translation): void {
  for (const { key, value } of typeof options.value === "object" ? options.children : [options]) {
    if (key === "headers") to.merge("headers", value);
    else to.warn(`of which Belay reads only headers, and ignores ${key}`);
  }
}

function readFredAuthMode({ key, text }: ConfigNode, to: Translation): void {
  if (fold(text) === "usertoken") to.set("auth", { type: "forward" });
  else if (fold(text) !== "notoken") to.fail(`has an ${key} that is neither "no_token" nor "user_token"`);
}

/** `tools` holds Belay's own map, or Copilot's list of the tools to offer, or Codex's table for each tool. */
function readTools({ value, children }: ConfigNode, to: Translation): void {
  const isCodexTable = (node: ConfigNode): boolean =>
    isObject(value) &&
    node.key !== "overrides" &&
    (node.get("approval_mode").value ?? node.get("enabled").value) !== undefined;
  const [tables, own] = [children.filter(isCodexTable), children.filter((node) => !isCodexTable(node))];
  if (Array.isArray(value)) to.filter("include", value);
  else if (tables.length === 0) to.set("tools", value);
  else if (own.length > 0) to.set("tools", Object.fromEntries(own.map((node) => [node.key, node.value])));
  for (const { key: tool, children: settings } of tables) {
    for (const setting of settings) {
      if (setting.key === "approval_mode") readApprovalMode(setting, to, tool);
      else if (setting.key !== "enabled") to.warn(`in which Belay ignores ${tool}.${setting.key}`);
      else if (!toBoolean(setting.value)) to.filter("exclude", [tool]);
    }
  }
}

function readApprovalMode(mode: ConfigNode, to: Translation, pattern: string): void {
  const effect = CODEX_MODES.get(fold(mode.text));
  if (!effect) to.fail(`has an approval mode that is not one of ${[...CODEX_MODES.keys()].join(", ")}`);
  else if (effect !== "allow") to.rules.push({ pattern, effect });
  else if (fold(mode.text) === "approve") warnOfConsent(mode, to);
}

function warnOfConsent({ key, value }: ConfigNode, to: Translation): void {
  const grants = Array.isArray(value) ? value.length > 0 : toBoolean(value) !== false;
  const what = key === "approval_mode" ? "with a consent that" : "which";
  if (grants) to.warn(`${what} Belay does not inherit; set approval to choose which calls ask first`);
}

function readTimeout(node: ConfigNode, to: Translation): void {
  const { value } = node;
  if (isObject(value)) {
    // opencode 2 gives each in milliseconds.
    const [startup, call] = [node.get("startup").value, node.get("execution").value ?? node.get("request").value];
    if (startup !== undefined) to.set("connectTimeoutMs", startup);
    if (call !== undefined) to.set("timeoutMs", call);
    return;
  }
  if ("timeoutMs" in to.entry || value === 0) return;
  // Goose counts seconds. So does Cline, up to an hour. Gemini CLI counts milliseconds, usually in whole seconds.
  const [amount, isGoose] = [Number(value), isGooseExtension(to.written)];
  const isSeconds = isGoose || amount < 1000 || (amount <= 3600 && amount % 500 !== 0);
  to.set("timeoutMs", isSeconds ? inMilliseconds(value) : value);
  if (amount > 0 && !isGoose)
    to.warn(
      `whose unit differs between clients; read as ${isSeconds ? "" : "milli"}seconds. Use timeoutMs`,
      "likely_mistake",
    );
}

/** A value that is not a number is left for validation to refuse. */
function inMilliseconds(seconds: unknown): unknown {
  return /^\s*\d+(\.\d+)?\s*$/.test(String(seconds)) ? Math.round(Number(seconds) * 1000) : seconds;
}
