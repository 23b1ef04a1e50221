import { isObject } from "../../util/json.ts";
import { fold } from "../../util/suggest.ts";
import { toBoolean, valueAt } from "../lenient.ts";
import type { Path } from "../problem.ts";
import { pathAsWritten, settingOf } from "./layouts.ts";
import type { ToolRule } from "./tool-rules.ts";

/** Missing if it cannot be read. */
type Effect = ToolRule["effect"] | undefined;

/** A rule as a client writes it beside its servers: about whole names, which may start with the server's. */
export interface WrittenRule {
  path: Path;
  pattern: string;
  effect: Effect;
  /** What the client puts before the names of a server's tools, if anything. */
  prefixOf?(server: string): string;
}

/** A part of the file, and where it is. */
interface Setting {
  path: Path;
  value: unknown;
}

/** The keys at the top of a file that hold rules. */
export const RULE_KEYS = ["tools", "permission", "permissions", "excludeTools", "disabledTools", "GOOSE_MODE"];

const STRICTEST_FIRST = ["deny", "ask", "allow"] as const;
const GOOSE_MODES = new Map<string, Effect>([
  ["auto", "allow"],
  ["smartapprove", "ask-for-writes"],
  ["approve", "ask"],
  ["chat", "deny"],
]);

/** The rules of any client that are among a file's `settings`, in the order in which they overrule each other. */
export function writtenRules(settings: unknown): WrittenRule[] {
  const at = (...keys: string[]): Setting => {
    const path = pathAsWritten(settings, keys);
    return { path, value: valueAt(settings, path) };
  };
  return [
    ...gooseMode(at("GOOSE_MODE")),
    ...opencodeMap(at("tools"), switchEffect),
    ...opencodePermissions(at("permission")),
    ...opencodePermissions(at("permissions")),
    // Claude Code's list of consents cannot overrule these two.
    ...claudeList(at("permissions", "ask"), "ask"),
    ...claudeList(at("permissions", "deny"), "deny"),
    // Gemini CLI's names have no server before them.
    ...[at("tools", "exclude"), at("excludeTools"), at("disabledTools")].flatMap((list) => listed(list, "deny")),
  ];
}

/** What a rule at `path` may say. */
export function expectedAt([key]: Path): string {
  if (String(key).trim() === "GOOSE_MODE") return '"auto", "smart_approve", "approve" or "chat"';
  return String(key).trim() === "tools" ? "true or false" : '"allow", "ask" or "deny"';
}

function gooseMode({ path, value }: Setting): WrittenRule[] {
  return value === undefined ? [] : [{ path, pattern: "*", effect: GOOSE_MODES.get(fold(String(value))) }];
}

/** One value for all tools, or a map from patterns to values. */
function opencodeMap({ path, value }: Setting, read: (value: unknown) => Effect): WrittenRule[] {
  if (value === undefined) return [];
  if (!isObject(value)) return [opencodeRule(path, "*", read(value))];
  return Object.entries(value).map(([pattern, each]) => opencodeRule([...path, pattern], pattern, read(each)));
}

/** opencode 1 has a map, and opencode 2 a list. */
function opencodePermissions({ path, value }: Setting): WrittenRule[] {
  if (!Array.isArray(value)) return opencodeMap({ path, value }, permissionEffect);
  return value.flatMap((item, i) => {
    const [action = "*", resource = "*"] = [settingOf(item, "action"), settingOf(item, "resource")];
    const effect = permissionEffect(settingOf(item, "effect"));
    // A consent for some arguments is none for the tool.
    const isPartial = effect === "allow" && String(resource).trim() !== "*";
    return isPartial ? [] : [opencodeRule([...path, i, "effect"], String(action), effect)];
  });
}

function opencodeRule(path: Path, pattern: string, effect: Effect): WrittenRule {
  return { path, pattern: pattern.trim(), effect, prefixOf: (server) => `${server}_` };
}

/** Claude Code writes `mcp__server__tool`, or `mcp__server` for all of its tools. Its other names are its own tools. */
function claudeList(list: Setting, effect: Effect): WrittenRule[] {
  return listed(list, effect)
    .filter(({ pattern }) => /^(mcp_|\*)/.test(pattern))
    .map(({ path, pattern: written }) => {
      const name = written.replace(/\(.*\)$/, "");
      const isWholeServer = name.split("__").length === 2 && !name.endsWith("*");
      return { path, pattern: isWholeServer ? `${name}__*` : name, effect, prefixOf: (server) => `mcp__${server}__` };
    });
}

function listed({ path, value }: Setting, effect: Effect): WrittenRule[] {
  const names = typeof value === "string" || Array.isArray(value) ? [value].flat() : [];
  return names.map((name, i) => ({ path: [...path, i], pattern: String(name).trim(), effect }));
}

function switchEffect(value: unknown): Effect {
  const isOn = toBoolean(value);
  if (isOn === undefined) return undefined;
  return isOn ? "allow" : "deny";
}

/** A map gives an effect for each kind of argument. Belay decides by the tool alone, so it takes the strictest. */
function permissionEffect(value: unknown): Effect {
  const given = (isObject(value) ? Object.values(value) : [value]).map((each) => fold(String(each)));
  const isKnown = given.every((each) => STRICTEST_FIRST.some((effect) => effect === each));
  return isKnown ? STRICTEST_FIRST.find((effect) => given.includes(effect)) : undefined;
}
