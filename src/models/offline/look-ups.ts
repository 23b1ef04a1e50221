import { callsOf, intentOf } from "../../core/message.ts";
import type { ToolSpec } from "../../core/tool.ts";
import { type JsonObject, parseObject } from "../../util/json.ts";
import { asObject, asObjects, asText } from "../fields.ts";
import type { Step } from "../transcript.ts";
import type { PlannedCall } from "./commands.ts";

/** Of a group, only this many alerts are looked into, and only this many expressions are drawn. */
const MAX_ALERTS = 3;
const MAX_SERIES = 5;
/** A longer expression is sent as it is. */
const MAX_EXPRESSION = 2000;

/** The servers and tools that `firstLookUps` chooses among by itself. */
const LOOKED_UP = /__(prom|alerts)_|^kubernetes__|^search_runbooks$/;

/** An expression that ends by comparing with a number, and has no other condition. */
const THRESHOLD = /^(?!.*\b(?:and|or|unless)\b)(.+?)\s*(<=?|>=?|==|!=)\s*(-?[\d.]+(?:e[+-]?\d+)?)$/is;

type Wish = [tool: string, args: JsonObject];

/** The tools that an alert's words are matched against. Belay's own figures bear only on an alert about Belay. */
export function matchableTools(words: string, tools: readonly ToolSpec[]): ToolSpec[] {
  const isAboutBelay = /belay/i.test(words);
  return tools.filter(({ name }) => !LOOKED_UP.test(name) && (isAboutBelay || !name.startsWith("kpi__")));
}

/** What an engineer would read first: the alerts' rules, targets, pods and runbooks, and what else is firing. */
export function firstLookUps(alerts: readonly JsonObject[], words: string, tools: readonly ToolSpec[]): PlannedCall[] {
  if (alerts.length === 0) return [];
  const ofAlerts = examples(alerts).flatMap(({ labels }): Wish[] => {
    const [name, job, namespace, pod] = ["alertname", "job", "namespace", "pod"].map((key) =>
      asText(asObject(labels)[key]),
    );
    const wishes: (Wish | "")[] = [
      name ? ["prom_rules", { name }] : "",
      ["prom_targets", { ...(job && { job }), health: "down" }],
      namespace && pod ? ["pods_get", { namespace, name: pod }] : "",
      namespace ? ["events_list", { namespace }] : "",
    ];
    return wishes.filter((wish) => wish !== "");
  });
  const query = words.replace(/\s+/g, " ").trim().slice(0, 300);
  return planned(
    [...ofAlerts, ["alerts_list", { limit: 10 }], ...(query ? [["search_runbooks", { query }] as Wish] : [])],
    tools,
  );
}

/** The last hour of each rule's expression. If Prometheus gave no rule, the expression comes from the alert's link. */
export function secondLookUps(
  alerts: readonly JsonObject[],
  first: Step | undefined,
  tools: readonly ToolSpec[],
): PlannedCall[] {
  if (!first) return [];
  const rules = callsOf(first.message).flatMap(({ name }, index) =>
    name.endsWith("__prom_rules") ? asObjects(parseObject(first.results[index]?.content ?? "")?.rules) : [],
  );
  const expressions = examples(alerts).flatMap(({ labels, links }) => {
    const own = rules.filter(({ name }) => name === asObject(labels).alertname).map(({ query }) => asText(query));
    return own.length > 0 ? own : (URL.parse(asText([links].flat()[0]))?.searchParams.get("g0.expr") ?? []);
  });
  return planned(expressions.map(historyOf), tools).slice(0, MAX_ALERTS);
}

/** With its threshold, an expression has values only while it is breached, which hides what came before. */
function historyOf(expression: string): Wish {
  const [, query = expression, operator = "", bound] =
    (expression.length <= MAX_EXPRESSION && THRESHOLD.exec(expression)) || [];
  const isLow =
    operator.startsWith("<") ||
    (operator === "==" && Number(bound) === 0) ||
    (operator === "!=" && Number(bound) === 1);
  return ["prom_query_range", { query, start: "-1h", ...(isLow && { order: "lowest" }), limit: MAX_SERIES }];
}

/** The first alert of each name. */
function examples(alerts: readonly JsonObject[]): JsonObject[] {
  const names = alerts.map(({ labels }) => asObject(labels).alertname);
  return alerts.filter((_alert, index) => names.indexOf(names[index]) === index).slice(0, MAX_ALERTS);
}

/** Keeps one of each call that the expert has a tool for. Only a tool that reads is ever given an alert's values. */
function planned(wishes: readonly Wish[], tools: readonly ToolSpec[]): PlannedCall[] {
  const calls = wishes.flatMap(([wanted, args]) => {
    const tool = tools.find(({ name, readOnly }) => readOnly && (name === wanted || name.endsWith(`__${wanted}`)));
    return tool ? [{ name: tool.name, arguments: args }] : [];
  });
  return [...new Map(calls.map((call) => [intentOf(call), call])).values()];
}
