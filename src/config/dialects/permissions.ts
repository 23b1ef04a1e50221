import { isObject } from "../../core/json.ts";
import { fold, isSlipOf } from "../../core/suggest.ts";
import { toBoolean, valueAt } from "../lenient.ts";
import { formatPath, type Locator, type Path, type Problem, problemAt } from "../problem.ts";
import { pathAsWritten, settingOf, type WrittenEntry } from "./layouts.ts";
import { remainders, type ToolRule } from "./tool-rules.ts";

/** A rule as a client writes it beside its servers: about whole names, which start with the server's. */
interface WrittenRule {
  path: Path;
  pattern: string;
  /** Missing if it cannot be read. */
  effect: ToolRule["effect"] | undefined;
  /** What the client puts before the names of a server's tools. */
  prefixOf(server: string): string;
}

/** What the settings beside a file's servers say about one server's tools. */
export interface Permissions {
  rules: ToolRule[];
  /** The rules that concern it and cannot be read. */
  faults: Problem[];
}

const EFFECTS = ["deny", "ask", "allow"] as const;
const GOOSE_MODES: Record<string, ToolRule["effect"]> = {
  auto: "allow",
  smartapprove: "ask-for-writes",
  approve: "ask",
  chat: "deny",
};
/** The keys at the top of a file that `writtenRules` reads. */
const READ = ["tools", "permission", "permissions", "excludeTools", "amp.tools.disable", "GOOSE_MODE"];
/** Those of opencode's own permissions whose names look like a server's tools. */
const OPENCODE_OWN = /^(external_directory|doom_loop|apply_patch|plan_(enter|exit)|(todo|lsp|skill)\w*\*?)$/;

const opencodePrefix = (server: string): string => `${safeName(server)}_`;
const claudePrefix = (server: string): string => `mcp__${safeName(server)}__`;
const noPrefix = (): string => "";

/**
 * Reads the settings with which other clients switch tools off, or make them ask, for each of a file's `entries`.
 * What seems to restrict and is not applied is added to `problems`.
 */
export function readPermissions(
  root: unknown,
  entries: WrittenEntry[],
  locate: Locator,
  problems: Problem[],
): (server: string) => Permissions {
  // In a bare map of servers, `tools` is a server's name.
  const settings = Object.fromEntries(
    Object.entries(isObject(root) ? root : {}).filter(([key]) => !entries.some(({ path }) => path[0] === key)),
  );
  const written = writtenRules(settings);
  const names = entries.map(({ name }) => name);
  for (const rule of written) {
    const isAboutAServer = /[_*]/.test(rule.pattern) && !OPENCODE_OWN.test(rule.pattern);
    if (rule.effect === "allow" || !isAboutAServer || names.some((name) => patternsFor(rule, name).length > 0))
      continue;
    const message = `${formatPath(rule.path)} matches no server of this file, and does not apply to other files`;
    problems.push(problemAt(locate(rule.path), message, "warning"));
  }
  const unread = Object.keys(settings).filter((key) => !READ.includes(key.trim()));
  const slips = unread.flatMap((key) => {
    const meant = READ.find((known) => isSlipOf(key, known));
    return meant ? [problemAt(locate([key]), `is off: ${key} is not a known key; did you mean "${meant}"?`)] : [];
  });
  for (const key of unread) problems.push(...unapplied(settings[key], [key], names, locate));

  return (server) => {
    const own = written.filter((rule) => patternsFor(rule, server).length > 0);
    const unreadable = ({ path }: WrittenRule): Problem =>
      problemAt(locate(path), `is off: ${formatPath(path)} must be ${expectedAt(path)}`);
    return {
      rules: own.flatMap(({ effect, ...rule }) =>
        effect ? patternsFor(rule, server).map((pattern) => ({ pattern, effect })) : [],
      ),
      faults: [...slips, ...own.filter(({ effect }) => !effect).map(unreadable)],
    };
  };
}

/** In the order in which they overrule each other. */
function writtenRules(settings: unknown): WrittenRule[] {
  const at = (...keys: string[]): { path: Path; value: unknown } => {
    const path = pathAsWritten(settings, keys);
    return { path, value: valueAt(settings, path) };
  };
  const listed = (keys: string[], effect: ToolRule["effect"], prefixOf: WrittenRule["prefixOf"]): WrittenRule[] => {
    const { path, value } = at(...keys);
    const names = typeof value === "string" || Array.isArray(value) ? [value].flat() : [];
    return names.map((name, i) => ({ path: [...path, i], pattern: String(name).trim(), effect, prefixOf }));
  };
  // Claude Code's list of consents cannot overrule these two. It names a whole server as `mcp__server`.
  const claude = [
    ...listed(["permissions", "ask"], "ask", claudePrefix),
    ...listed(["permissions", "deny"], "deny", claudePrefix),
    ...listed(["amp.tools.disable"], "deny", claudePrefix),
  ]
    .filter(({ pattern }) => /^(mcp__|\*)/.test(pattern))
    .map((rule) => ({
      ...rule,
      pattern: rule.pattern.replace(/\(.*\)$/, "").replace(/^mcp__(?!.*__).*[^*]$/, "$&__*"),
    }));
  const gemini = [...listed(["excludeTools"], "deny", noPrefix), ...listed(["tools", "exclude"], "deny", noPrefix)];
  const { path, value: mode } = at("GOOSE_MODE");
  const goose =
    mode === undefined ? [] : [{ path, pattern: "*", effect: GOOSE_MODES[fold(String(mode))], prefixOf: noPrefix }];
  return [...goose, ...opencodeRules(at("tools"), at("permission"), at("permissions")), ...claude, ...gemini];
}

/** `tools` is a map to booleans, `permission` one effect or a map to effects, and `permissions` a list of rules. */
function opencodeRules(...[tools, permission, permissions]: { path: Path; value: unknown }[]): WrittenRule[] {
  const rule = (path: Path, pattern: unknown, effect: WrittenRule["effect"]): WrittenRule => ({
    path,
    pattern: String(pattern).trim(),
    effect,
    prefixOf: opencodePrefix,
  });
  const mapped = (setting: typeof tools, read: (value: unknown) => WrittenRule["effect"]): WrittenRule[] =>
    Object.entries(isObject(setting?.value) ? setting.value : {}).map(([pattern, value]) =>
      rule([...(setting?.path ?? []), pattern], pattern, read(value)),
    );
  const switched = (value: unknown): WrittenRule["effect"] =>
    toBoolean(value) === undefined ? undefined : toBoolean(value) ? "allow" : "deny";
  const forAll = permission?.value === undefined || isObject(permission.value) ? [] : [permission];
  const list = Array.isArray(permissions?.value) ? permissions.value : [];
  return [
    ...mapped(tools, switched),
    ...forAll.map(({ path, value }) => rule(path, "*", effectOf(value))),
    ...mapped(permission, effectOf),
    ...list.flatMap((item, i) => {
      const [action = "*", resource = "*"] = [settingOf(item, "action"), settingOf(item, "resource")];
      const effect = effectOf(settingOf(item, "effect"));
      // A consent for some arguments is none for the tool.
      const isPartial = effect === "allow" && String(resource).trim() !== "*";
      return isPartial ? [] : [rule([...(permissions?.path ?? []), i, "effect"], action, effect)];
    }),
  ];
}

/** A map gives an effect for each kind of argument. Belay decides by the tool alone, so it takes the strictest. */
function effectOf(value: unknown): WrittenRule["effect"] {
  const given = (isObject(value) ? Object.values(value) : [value]).map((each) => fold(String(each)));
  const isKnown = given.every((each) => EFFECTS.some((effect) => effect === each));
  return isKnown ? EFFECTS.find((effect) => given.includes(effect)) : undefined;
}

function expectedAt([key]: Path): string {
  if (String(key).trim() === "GOOSE_MODE") return '"auto", "smart_approve", "approve" or "chat"';
  return String(key).trim() === "tools" ? "true or false" : '"allow", "ask" or "deny"';
}

/** A rule's patterns for one server. They match `server__tool`, which is spelt in the same characters as there. */
function patternsFor({ pattern, prefixOf }: Omit<WrittenRule, "effect">, server: string): string[] {
  const prefix = prefixOf(server);
  if (!prefix) return [pattern];
  const rests = remainders(pattern.replace(/[^\w*?-]/g, "_"), prefix).filter(Boolean);
  return rests.some((rest) => /^\*+$/.test(rest)) ? ["*"] : rests.map((rest) => `${safeName(server)}__${rest}`);
}

/** Warns of any other setting that names a server beside a word that restricts, such as one agent's permissions. */
function unapplied(value: unknown, path: Path, servers: string[], locate: Locator): Problem[] {
  const text = JSON.stringify(value) ?? "";
  const restricts = /deny|denied|"ask"|confirm|disable|exclude|block|false/i.test(`${formatPath(path)} ${text}`);
  if (typeof value !== "object" || !restricts || /^(mcp|inputs)$|Servers$/.test(String(path[0]).trim())) return [];
  const words = new Set(text.match(/[\w-]+/g));
  const isNamed = (server: string): boolean => [...words].some((word) => `_${word}_`.includes(`_${safeName(server)}_`));
  return servers.filter(isNamed).map((server) => {
    const remedy = 'to restrict its tools, use "tools" and "approval" in its entry';
    const message = `${formatPath(path)} seems to restrict server "${server}", and Belay does not apply it; ${remedy}`;
    return problemAt(locate(path), message, "warning");
  });
}

function safeName(name: string): string {
  return name.replace(/[^\w-]/gu, "_");
}
