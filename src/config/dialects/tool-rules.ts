import type { ServerEntry } from "../../mcp/settings.ts";

export type Effect = "allow" | "ask" | "ask-for-writes" | "deny";

/** What another client's file says about some of one server's tools. Of the rules that match a tool, the last counts. */
export interface ToolRule {
  /** As in `tools.exclude`. */
  pattern: string;
  effect: Effect;
}

/**
 * Writes `rules` into an entry, as its `tools` and `approval`. They never lift a restriction that it has. Where Belay's
 * settings cannot express a rule, they are stricter, and `warn` gets a message for each tool that stays off as a result.
 */
export function withToolRules(entry: ServerEntry, rules: ToolRule[], warn: (message: string) => void): ServerEntry {
  // A rule has no effect if a later rule covers every name that it matches.
  const live = rules.filter((rule, i) => !rules.slice(i + 1).some((later) => overrules(later, rule)));
  const patternsOf = (...effects: Effect[]): string[] =>
    live.filter(({ effect }) => effects.includes(effect)).map(({ pattern }) => pattern);

  const tools = { ...entry.tools };
  let denied = patternsOf("deny");
  if (denied.includes("*") && !tools.include) {
    tools.include = patternsOf("allow", "ask");
    denied = denied.filter((pattern) => pattern !== "*");
  }
  if (denied.length > 0) tools.exclude = [...(tools.exclude ?? []), ...denied];
  for (const allowed of patternsOf("allow", "ask")) {
    const wider = denied.find((pattern) => covers(pattern, allowed));
    if (wider) warn(`keeps ${allowed} off, since ${wider} is off; list the tools that you want in tools.include`);
  }

  let { approval } = entry;
  const asked = patternsOf("ask");
  if (asked.includes("*")) approval = ["*"];
  else if (asked.length > 0 && (Array.isArray(approval) || approval === "never")) {
    approval = [...(approval === "never" ? [] : approval), ...asked];
  } else if (asked.length > 0) {
    // A list under `approval` would stop destructive tools from asking, so these count as writes, and writes ask.
    approval = "writes";
    tools.overrides = { ...tools.overrides };
    for (const pattern of asked) tools.overrides[pattern] = { ...tools.overrides[pattern], readOnly: false };
  } else if (patternsOf("ask-for-writes").length > 0 && !Array.isArray(approval)) approval = "writes";

  return { ...entry, ...(approval && { approval }), ...(Object.keys(tools).length > 0 && { tools }) };
}

/** A rule that is only about approval does not switch a tool back on. */
function overrules(later: ToolRule, earlier: ToolRule): boolean {
  return later.effect !== "ask-for-writes" && covers(later.pattern, earlier.pattern);
}

/** Whether `wide` matches every name that `narrow` does. */
function covers(wide: string, narrow: string): boolean {
  return remainders(wide, narrow).some((rest) => /^\**$/.test(rest));
}

/**
 * The patterns that the rest of a name can match, if it starts with `prefix` and all of it is to match `pattern`.
 * After `ops_`, the pattern `ops_create*` leaves `create*`, and `*_delete` leaves `*_delete` and `delete`.
 */
export function remainders(pattern: string, prefix: string): string[] {
  const skipStars = (rest: string): string[] => (rest.startsWith("*") ? [rest, ...skipStars(rest.slice(1))] : [rest]);
  let rests = [pattern];
  for (const char of prefix) {
    const next = rests.flatMap(skipStars).flatMap((rest) => {
      if (rest.startsWith("*")) return [rest];
      return rest.startsWith(char) || (rest.startsWith("?") && char !== "*") ? [rest.slice(1)] : [];
    });
    rests = [...new Set(next)];
  }
  return rests;
}
