import { z } from "zod";
import type { JsonObject } from "../../util/json.ts";
import { Backend } from "../backend.ts";
import type { Env } from "../http-api.ts";
import { paging } from "../page.ts";
import { duration, TIME_FORMS } from "../time.ts";
import { type OpsResult, type OpsTool, opsTool, type ToolNamer } from "../tool.ts";
import { PrometheusApi } from "./api.ts";
import { findLabels, findMetrics } from "./names.ts";
import { instantQuery, rangeQuery } from "./query.ts";
import { RULE_STATES, readRules } from "./rules.ts";
import { readStatus } from "./status.ts";
import { readTargets } from "./targets.ts";

const query = z.string().min(1).max(16_000).describe("A PromQL expression.");
const time = (byDefault: string): z.ZodDefault<z.ZodString> => z.string().default(byDefault).describe(`${TIME_FORMS}.`);
const nameFilter = {
  search: z.string().max(200).optional().describe("Words that each must contain."),
  match: z.string().optional().describe('Only of the series that match this selector, such as {job="api"}.'),
  start: time("-1d"),
  ...paging(50),
};

/** The tools of the `prometheus` server. Throws `invalid_config` if the `PROMETHEUS_*` variables are wrong. */
export function prometheusTools(env: Env): OpsTool[] {
  const backend = new Backend("Prometheus", "http://prometheus.internal:9090", env);
  const reading =
    <Input>(read: (api: PrometheusApi, input: Input, toolName: ToolNamer) => Promise<JsonObject>) =>
    async (input: Input, signal: AbortSignal, toolName: ToolNamer): Promise<OpsResult> => {
      const api = new PrometheusApi(backend, signal);
      const result = await read(api, input, toolName);
      return { ...api.notes, ...result };
    };
  return [
    opsTool({
      name: "prom.query",
      description: "Evaluates a PromQL query in Prometheus at one moment, and gives each series' value.",
      input: { query, time: time("now"), order: z.enum(["highest", "lowest"]).default("highest"), ...paging(20) },
      run: reading(instantQuery),
    }),
    opsTool({
      name: "prom.query_range",
      description:
        "Evaluates a PromQL query in Prometheus over a range, to show what changed and when. Each series has its min, " +
        "max, first and last value, its main change (a step, ramp, spike or dip), beganAt or endedAt if it appeared " +
        "or vanished, and a thinned curve of [seconds after start, value].",
      input: {
        query,
        start: time("-1h"),
        end: time("now"),
        step: z
          .union([duration, z.number().positive()], 'must be like "30s" or "5m", or a number of seconds')
          .optional()
          .describe('Such as "30s". It is chosen if not given, and widened if it is too fine.'),
        order: z.enum(["highest", "lowest", "changed"]).default("highest").describe("Which series come first."),
        ...paging(10),
      },
      run: reading(rangeQuery),
    }),
    opsTool({
      name: "prom.metrics",
      description:
        "Finds the names of Prometheus metrics, with each one's type and help. Use it before guessing a name.",
      input: nameFilter,
      run: reading(findMetrics),
    }),
    opsTool({
      name: "prom.labels",
      description: "Lists the names of Prometheus labels, or the values of one label.",
      input: {
        label: z
          .string()
          .regex(/^[a-zA-Z_][\w.]*$/, "must be a label's name")
          .optional()
          .describe("The label whose values to list."),
        ...nameFilter,
      },
      run: reading(findLabels),
    }),
    opsTool({
      name: "prom.targets",
      description:
        "Lists the targets that Prometheus scrapes, those that are down first, with the error and its cause.",
      input: { job: z.string().optional(), health: z.enum(["up", "down", "unknown"]).optional(), ...paging(20) },
      run: reading(readTargets),
    }),
    opsTool({
      name: "prom.rules",
      description:
        "Lists the alerting and recording rules of Prometheus, failing and firing ones first, with each one's " +
        "expression, error and active alerts. Start here to see why an alert fires.",
      input: {
        name: z.string().optional().describe("An alert's or rule's name, or a part of it."),
        state: z.enum(RULE_STATES).optional(),
        ...paging(20),
      },
      run: reading(readRules),
    }),
    opsTool({
      name: "prom.status",
      description:
        "Checks Prometheus itself: whether its last config reload failed, whether its alerts reach an Alertmanager, " +
        "which jobs have lost all their targets, and which metrics and labels have the highest cardinality.",
      input: {},
      run: reading(readStatus),
    }),
  ];
}
