import type { Problem } from "../../core/problem.ts";
import { isObject } from "../../util/json.ts";
import { didYouMean, fold, isSlipOf } from "../../util/suggest.ts";
import type { ConfigNode } from "../config-node.ts";
import { toBoolean } from "../lenient.ts";
import { errorAt, formatPath, warningAt } from "../problem.ts";
import type { WrittenEntry } from "./layouts.ts";
import { type Effect, remainders, type ToolRule } from "./tool-rules.ts";

/** What the settings beside a file's servers say about one server's tools. */
export interface Permissions {
  rules: ToolRule[];
  /** The rules that concern the server and cannot be read. */
  faults: Problem[];
}

/** A rule as a client writes it beside its servers. Its pattern matches whole names, which may start with the server's. */
interface WrittenRule {
  node: ConfigNode;
  pattern: string;
  /** If the rule cannot be read, this says what was expected. */
  effect: Effect | { expected: string };
  /** What the client puts before the names of a server's tools, if anything. */
  prefixOf?(server: string): string;
}

/** The keys at the top of a file that hold rules. */
const RULE_KEYS = ["tools", "permission", "permissions", "excludeTools", "disabledTools", "GOOSE_MODE"];

/** Names among the rules that concern no server: opencode's own tools, and settings of Gemini CLI and Claude Code. */
const CLIENTS_OWN = [
  "bash shell read write edit patch apply_patch multiedit glob grep list task subagent skill question lsp batch",
  "webfetch websearch codesearch todo* todoread todowrite external_directory doom_loop plan_enter plan_exit",
  "exclude core allowed sandbox autoAccept useRipgrep discoveryCommand callCommand",
  "allow ask deny defaultMode additionalDirectories disableBypassPermissionsMode",
].flatMap((line) => line.split(" "));

const STRICTEST_FIRST = ["deny", "ask", "allow"] as const;
const GOOSE_MODES = new Map<string, Effect>([
  ["auto", "allow"],
  ["smartapprove", "ask-for-writes"],
  ["approve", "ask"],
  ["chat", "deny"],
]);

/**
 * Reads the settings with which other clients switch tools off, or make them ask, for each of a file's `entries`.
 * A setting that seems to restrict, and that is not applied, is added to `problems`.
 */
export function readPermissions(
  root: ConfigNode,
  entries: WrittenEntry[],
  problems: Problem[],
): (server: string) => Permissions {
  // In a bare map of servers, `tools` is a server's name.
  const beside = root.children.filter(({ path }) => !entries.some(({ node }) => node.path[0] === path[0]));
  const written = writtenRules(root.with(Object.fromEntries(beside.map(({ path, value }) => [path[0], value]))));
  const servers = entries.map(({ name }) => name);
  for (const rule of written) {
    const isApplied = servers.some((server) => patternsFor(rule, server).length > 0);
    if (isApplied || rule.effect === "allow" || CLIENTS_OWN.includes(rule.pattern)) continue;
    const message = `${formatPath(rule.node.path)} matches no server of this file, and does not apply to other files`;
    problems.push(warningAt(rule.node.place, "ignored", message));
  }
  const unread = beside.filter(({ key }) => !RULE_KEYS.includes(key));
  problems.push(...unread.flatMap((node) => unappliedRestrictions(node, servers)));
  const misspelt = unread
    .filter(({ key }) => RULE_KEYS.some((known) => isSlipOf(key, known)))
    .map(({ key, place }) =>
      errorAt(place, "unknown_key", `is off: ${key} is not a known key${didYouMean(key, RULE_KEYS)}`),
    );

  return (server) => {
    const [rules, faults]: [ToolRule[], Problem[]] = [[], [...misspelt]];
    for (const rule of written) {
      const { node, effect } = rule;
      const patterns = patternsFor(rule, server);
      if (typeof effect === "string") rules.push(...patterns.map((pattern) => ({ pattern, effect })));
      else if (patterns.length > 0)
        faults.push(
          errorAt(node.place, "invalid_value", `is off: ${formatPath(node.path)} must be ${effect.expected}`),
        );
    }
    return { rules, faults };
  };
}

/** The rules of every client among a file's `settings`. A later rule overrules an earlier one. */
function writtenRules(settings: ConfigNode): WrittenRule[] {
  const mode = settings.get("GOOSE_MODE");
  const effect = GOOSE_MODES.get(fold(mode.text)) ?? { expected: '"auto", "smart_approve", "approve" or "chat"' };
  return [
    ...(mode.value === undefined ? [] : [{ node: mode, pattern: "*", effect }]),
    ...opencodeMap(settings.get("tools"), switchEffect),
    ...opencodePermissions(settings.get("permission")),
    ...opencodePermissions(settings.get("permissions")),
    // Claude Code's `allow` list cannot overrule these two.
    ...claudeList(settings.get("permissions", "ask"), "ask"),
    ...claudeList(settings.get("permissions", "deny"), "deny"),
    // Gemini CLI's names have no server before them.
    ...[["tools", "exclude"], ["excludeTools"], ["disabledTools"]].flatMap((keys) =>
      listed(settings.get(...keys), "deny"),
    ),
  ];
}

/** Reads one value for all tools, or a map from patterns to values. */
function opencodeMap(node: ConfigNode, read: (node: ConfigNode) => WrittenRule["effect"]): WrittenRule[] {
  if (isObject(node.value)) return node.children.map((child) => opencodeRule(child, child.key, read(child)));
  return node.value === undefined ? [] : [opencodeRule(node, "*", read(node))];
}

/** opencode 1 has a map, and opencode 2 has a list. */
function opencodePermissions(node: ConfigNode): WrittenRule[] {
  if (!Array.isArray(node.value)) return opencodeMap(node, permissionEffect);
  return node.children.flatMap((item) => {
    const rule = opencodeRule(item.get("effect"), item.get("action").text || "*", permissionEffect(item.get("effect")));
    // To allow a tool for some arguments is not to allow the tool.
    return rule.effect === "allow" && (item.get("resource").text || "*") !== "*" ? [] : [rule];
  });
}

function opencodeRule(node: ConfigNode, pattern: string, effect: WrittenRule["effect"]): WrittenRule {
  return { node, pattern, effect, prefixOf: (server) => `${server}_` };
}

/** Claude Code writes `mcp__server__tool`, or `mcp__server` for all of its tools. Its other names are its own tools. */
function claudeList(list: ConfigNode, effect: Effect): WrittenRule[] {
  return listed(list, effect)
    .filter(({ pattern }) => /^(mcp_|\*)/.test(pattern))
    .map(({ node, pattern }) => {
      const name = pattern.replace(/\(.*\)$/, "");
      const isWholeServer = name.split("__").length === 2 && !name.endsWith("*");
      return { node, pattern: isWholeServer ? `${name}__*` : name, effect, prefixOf: (server) => `mcp__${server}__` };
    });
}

function listed(list: ConfigNode, effect: Effect): WrittenRule[] {
  const items = typeof list.value === "string" ? [list] : Array.isArray(list.value) ? list.children : [];
  return items.map((node) => ({ node, pattern: node.text, effect }));
}

function switchEffect({ value }: ConfigNode): WrittenRule["effect"] {
  const isOn = toBoolean(value);
  if (isOn === undefined) return { expected: "true or false" };
  return isOn ? "allow" : "deny";
}

/** A map gives an effect for each kind of argument. Belay decides by the tool alone, so it takes the strictest. */
function permissionEffect(node: ConfigNode): WrittenRule["effect"] {
  const given = (isObject(node.value) ? node.children : [node]).map(({ text }) => fold(text));
  const isKnown = given.every((each) => STRICTEST_FIRST.some((effect) => effect === each));
  const strictest = STRICTEST_FIRST.find((effect) => given.includes(effect));
  return isKnown && strictest ? strictest : { expected: '"allow", "ask" or "deny"' };
}

/** Rewrites a rule's pattern for one server, as patterns of Belay's `server__tool` names. */
function patternsFor({ pattern, prefixOf }: WrittenRule, server: string): string[] {
  if (!prefixOf) return [pattern];
  const rests = remainders(pattern.replace(/[^\w*?-]/g, "_"), prefixOf(safeName(server))).filter(Boolean);
  return rests.some((rest) => /^\*+$/.test(rest)) ? ["*"] : rests.map((rest) => `${safeName(server)}__${rest}`);
}

/** Warns of any other setting that names a server beside a word that restricts, such as one agent's permissions. */
function unappliedRestrictions({ key, value, path, place }: ConfigNode, servers: string[]): Problem[] {
  const text = JSON.stringify(value) ?? "";
  const restricts = /deny|denied|"ask"|confirm|disable|exclude|block|false/i.test(`${key} ${text}`);
  const isReadElsewhere = /^(mcp|inputs)$|Servers$/.test(key);
  if (typeof value !== "object" || !restricts || isReadElsewhere) return [];
  const words = text.match(/[\w-]+/g) ?? [];
  const isNamed = (server: string): boolean => words.some((word) => `_${word}_`.includes(`_${safeName(server)}_`));
  return servers.filter(isNamed).map((server) => {
    const remedy = 'to restrict its tools, use "tools" and "approval" in its entry';
    const message = `${formatPath(path)} seems to restrict server "${server}", and Belay does not apply it; ${remedy}`;
    return warningAt(place, "ignored", message);
  });
}

function safeName(name: string): string {
  return name.replace(/[^\w-]/gu, "_");
}
