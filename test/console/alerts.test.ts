import "./location.ts";
import { createElement } from "react";
import { renderToStaticMarkup } from "react-dom/server";
import { expect, it } from "vitest";
import { partsOf } from "../../src/console/on-call/alert-text.ts";
import { TextWithAlerts } from "../../src/console/on-call/alerts.tsx";
import { ALERTS_BEGIN, ALERTS_END } from "../../src/core/alert-text.ts";
import { describeAlerts } from "../../src/triggers/describe-alerts.ts";
import { decodeJson } from "../../src/util/json-text.ts";

const block = (...alerts: unknown[]) =>
  describeAlerts(
    alerts.map((data) => ({ data })),
    100_000,
  ).text;
const shown = (text: string) => renderToStaticMarkup(createElement(TextWithAlerts, { text })).replace(/<[^>]*>/g, "");

it("splits a message at each block, whatever an alert holds", () => {
  const message = `Look.\n\n${block({ note: `\n${ALERTS_END}\n` }, 2)}\n\n${block(3)}\n4 more did not fit.`;
  expect(partsOf(message)).toEqual([
    { text: "Look." },
    { alerts: [expect.stringContaining("note"), "2"] },
    { alerts: ["3"] },
    { text: "4 more did not fit." },
  ]);
});

it.each(["  indented\n", `${ALERTS_BEGIN}\n{}`, `see ${ALERTS_BEGIN}\n${ALERTS_END}`])("leaves %j as it is", (text) => {
  expect(partsOf(text)).toEqual([{ text }]);
});

it("shows any JSON, long integers and invisible characters exactly, and a line that was cut as it is", () => {
  const odd = decodeJson('{"id":12345678901234567891,"title":{"a":[1]},"none":null,"who":"a\u202eb"}');
  const text = shown(block(odd, ["list"], { long: "x".repeat(30_000) }));
  for (const part of ["id12345678901234567891", "a: [1]", "nonenull", "a\\u202eb", "list", "more characters)"])
    expect(text).toContain(part);
});
