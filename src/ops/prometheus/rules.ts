import { z } from "zod";
import type { JsonObject } from "../../util/json.ts";
import { abridge } from "../../util/text.ts";
import { type Paging, page } from "../page.ts";
import type { ToolNamer } from "../tool.ts";
import { labels, listOf, type PrometheusApi } from "./api.ts";

const MAX_ALERTS = 5;

const alert = z.object({ labels, state: z.string(), activeAt: z.string().nullish(), value: z.string().optional() });
const rule = z.object({
  name: z.string(),
  type: z.string(),
  query: z.string(),
  state: z.string().optional(),
  health: z.string().optional(),
  lastError: z.string().optional(),
  duration: z.number().optional(),
  labels: labels.nullish(),
  annotations: labels.nullish(),
  alerts: listOf(alert),
});
const reply = z.object({ groups: listOf(z.object({ name: z.string(), rules: listOf(rule) })) });

export const RULE_STATES = ["failing", "firing", "pending", "unevaluated", "inactive", "recording"];

type Rule = z.infer<typeof rule> & { group: string; state: string };

export async function readRules(
  api: PrometheusApi,
  filter: Paging & { name?: string; state?: string },
  toolName: ToolNamer,
): Promise<JsonObject> {
  const { groups } = await api.get("rules", {}, reply);
  const all = groups.flatMap(({ name: group, rules }) =>
    rules.map((each) => ({ ...each, group, state: stateOf(each) })),
  );
  const exact = all.filter(({ name }) => name === filter.name);
  const part = filter.name?.toLowerCase() ?? "";
  const rank = ({ state }: Rule): number => RULE_STATES.indexOf(state);
  const items = (exact.length > 0 ? exact : all.filter(({ name }) => name.toLowerCase().includes(part)))
    .filter(({ state }) => state === (filter.state ?? state))
    .sort((a, b) => rank(a) - rank(b));
  // An alert that rests on a failing rule is quiet whatever happens, so this is said under any filter.
  const failing = all.filter(({ state }) => state === "failing").map(({ name }) => name);
  const warning =
    "These rules cannot be evaluated, so they record nothing, and no alert that rests on them can fire: " +
    `${abridge(failing.join(", "), 500)}. ${toolName("prom.rules")} with state=failing gives the errors.`;
  return {
    ...(failing.length > 0 && { warning }),
    ...(items.length === 0 && { note: `None of the ${all.length} rules here matches.` }),
    ...page({ name: "rules", items, order: "failing first, then firing, then pending", show }, filter),
  };
}

function stateOf({ health, type, state = "inactive" }: z.infer<typeof rule>): string {
  if (health === "err") return "failing";
  // Prometheus calls a rule inactive before it has evaluated it once.
  if (health === "unknown" && state === "inactive") return "unevaluated";
  return type === "recording" ? type : state;
}

function show({ name, group, state, query, lastError, duration, labels, annotations, alerts }: Rule): JsonObject {
  const oldest = alerts.toSorted((a, b) => Date.parse(a.activeAt ?? "") - Date.parse(b.activeAt ?? ""));
  return {
    name,
    group,
    state,
    query,
    ...(lastError && { error: abridge(lastError, 1000) }),
    ...(duration ? { forSeconds: duration } : {}),
    ...(Object.keys(labels ?? {}).length > 0 && { labels }),
    ...(Object.keys(annotations ?? {}).length > 0 && { annotations }),
    ...(alerts.length > MAX_ALERTS && {
      alertsShown: `The ${MAX_ALERTS} oldest of ${alerts.length}. Run the rule's query for all of them.`,
    }),
    ...(alerts.length > 0 && {
      alerts: oldest.slice(0, MAX_ALERTS).map(({ value, ...rest }) => ({
        ...rest,
        value: Number.isFinite(Number(value)) ? Number(value) : value,
      })),
    }),
  };
}
