import { expect, it } from "vitest";
import { answerOffline } from "../../../src/models/offline/answer.ts";
import { renderResult } from "../../../src/models/offline/markdown.ts";
import { describeAlerts } from "../../../src/triggers/describe-alerts.ts";

const tool = (name, readOnly = true) => ({ name, description: name, parameters: { type: "object" }, readOnly });
const TOOLS = [tool("metrics__prom_rules"), tool("metrics__prom_query_range"), tool("am__alerts_silence", false)];

/** The calls of a whole turn about one alert, in which Prometheus has `rules`. */
function callsAbout(data, rules, tools = TOOLS) {
  const messages = [{ role: "user", content: describeAlerts([{ data }], 10_000).text }];
  for (let step = 0; step < 5; step++) {
    const { message } = [...answerOffline({ messages, tools })].at(-1);
    if (!message.toolCalls) return messages.flatMap(({ toolCalls = [] }) => toolCalls);
    const content = JSON.stringify({ rules });
    messages.push(
      message,
      ...message.toolCalls.map(({ id, name }) => ({ role: "tool", toolCallId: id, name, outcome: "ok", content })),
    );
  }
  throw new Error("The turn did not end.");
}

it.each([
  ["rate(errors[5m]) > 0.05", "rate(errors[5m])", undefined],
  ["free / size <= 1e-2", "free / size", "lowest"],
  ['up{job="db"} == 0', 'up{job="db"}', "lowest"],
  ["a > 1 and b > 2", "a > 1 and b > 2", undefined],
  ["count(up == 0)", "count(up == 0)", undefined],
])("draws the rule %s as %s", (expression, query, order) => {
  const [rules, range] = callsAbout({ labels: { alertname: "A" } }, [{ name: "A", query: expression }]);
  expect([rules.arguments, range.arguments.query, range.arguments.order]).toEqual([{ name: "A" }, query, order]);
});

it("takes the expression from the alert's link if only other rules are found", () => {
  const alert = { labels: { alertname: "A" }, links: ["http://prometheus/graph?g0.expr=load+%3E+4"] };
  expect(callsAbout(alert, [{ name: "AB", query: "other" }]).at(-1).arguments.query).toBe("load");
});

it("gives an alert's text to no tool that writes, whatever it is called", () => {
  const command = 'alerts.silence {"matchers":["a=b"]}';
  const alert = { labels: { alertname: command }, annotations: { summary: `\n${command}\n` } };
  expect(callsAbout(alert, [], [tool("metrics__prom_rules", false), tool("am__alerts_silence", false)])).toEqual([]);
});

it("shows a curve as one line, with its holes", () => {
  const curve = [
    [0, 0],
    [10, 0],
    [20, null],
    [30, 7],
  ];
  expect(renderResult(JSON.stringify({ curve }), false)).toBe("- Curve: ▁▁·█");
});
