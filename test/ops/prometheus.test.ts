import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { createOpsServer } from "../../src/ops/index.ts";
import { findChange } from "../../src/ops/prometheus/change.ts";
import { summarise, toSeries } from "../../src/ops/prometheus/series.ts";
import { folder } from "../config/folder.ts";
import { listen } from "../listen.ts";
import { opsClient } from "./client.ts";

const success = (data, rest = {}) => ({ status: "success", data, ...rest });
const vector = (result) => success({ resultType: "vector", result });

/** A backend that gives `reply`, or the status and text that `reply` lists. */
async function prometheus(reply, { path = "", ...env } = {}) {
  const requests = [];
  const { url } = await listen((request, response) => {
    const { pathname, searchParams } = new URL(request.url, "http://backend");
    requests.push({ path: pathname, query: Object.fromEntries(searchParams), headers: request.headers });
    const given = typeof reply === "function" ? reply(requests.at(-1)) : reply;
    const [status, text] = Array.isArray(given) ? given : [200, JSON.stringify(given)];
    response.writeHead(status).end(text);
  });
  return { requests, ...(await opsClient("prometheus", { env: { PROMETHEUS_URL: url + path, ...env } })) };
}

describe("requests", () => {
  it.each(["/tenant-4/prom", "/tenant-4/prom/"])("keep the path %s, and a query as it is", async (path) => {
    const { call, requests } = await prometheus(vector([]), { path });
    const query = 'a{b=~"x+&y#é"} % 2';
    await call("prom.query", { query, time: "2026-01-01T01:00+01:00" });
    expect(requests).toMatchObject([{ path: "/tenant-4/prom/api/v1/query", query: { query, time: "1767225600" } }]);
  });

  it.each([
    [
      { PROMETHEUS_TOKEN: "t", PROMETHEUS_TENANT: "a|b" },
      { authorization: "Bearer t", "x-scope-orgid": "a|b" },
    ],
    [{ PROMETHEUS_USERNAME: "u", PROMETHEUS_PASSWORD: "p" }, { authorization: "Basic dTpw" }],
    [{ PROMETHEUS_TENANT: "a", PROMETHEUS_TENANT_HEADER: "THANOS-TENANT" }, { "thanos-tenant": "a" }],
  ])("carry %j", async (env, headers) => {
    const { call, requests } = await prometheus(vector([]), env);
    await call("prom.query", { query: "up" });
    expect(requests[0].headers).toMatchObject(headers);
  });

  it("read a token's file anew", async () => {
    const file = join(folder({ token: "one\n" }), "token");
    const { call, requests } = await prometheus(vector([]), { PROMETHEUS_TOKEN_FILE: file });
    await call("prom.query", { query: "up" });
    writeFileSync(file, "two");
    await call("prom.query", { query: "up" });
    expect(requests.map(({ headers }) => headers.authorization)).toEqual(["Bearer one", "Bearer two"]);
  });

  it.each([
    [{ PROMETHEUS_URL: "prometheus:9090" }, "PROMETHEUS_URL is not an http"],
    [{ PROMETHEUS_USERNAME: "u" }, "Set both PROMETHEUS_USERNAME and PROMETHEUS_PASSWORD"],
    [{ PROMETHEUS_TOKEN: "t", PROMETHEUS_TOKEN_FILE: "f" }, "Set only one of"],
    [{ PROMETHEUS_TENANT: "a\nb" }, "PROMETHEUS_TENANT has a character"],
  ])("are never made with %j", async (env, message) => {
    const server = createOpsServer("prometheus", { env: { PROMETHEUS_URL: "http://127.0.0.1", ...env } });
    await expect(server).rejects.toThrow(message);
  });

  it.each([
    [{ start: "2026-01-01T10:00:00" }, "start must be ISO 8601 with its zone"],
    [{ start: "-5m", end: "-1h" }, "start must be before end"],
    [{ step: "2h" }, "step is longer than the range"],
    [{ step: "fast" }, 'must be like "30s"'],
  ])("are never made for the range %j", async (range, message) => {
    const { failure, requests } = await prometheus(vector([]));
    expect(await failure("prom.query_range", { query: "up", ...range })).toContain(message);
    expect(requests).toEqual([]);
  });
});

describe("results", () => {
  it("are refused for a time in the future, as a wrong zone gives", async () => {
    const { failure } = await prometheus(vector([]));
    const time = new Date(Date.now() + 3_600_000).toISOString();
    expect(await failure("prom.query", { query: "up == 0", time })).toContain("time is in the future");
  });

  it.each([
    [[401, "no org id, with token-1234"], /401 to \/api\/v1\/query: no org id, with …\. Check PROMETHEUS_TOKEN/],
    [[503, '{"status":"error","error":"query timed out"}'], /503 .*: query timed out/],
    [[200, "<html>Sign in</html>"], /query\. That is not a reply of Prometheus/],
    [[302, ""], /follows no redirect/],
  ])("give the cause of %j", async (reply, message) => {
    const { failure } = await prometheus(reply, { PROMETHEUS_TOKEN: "token-1234" });
    expect(await failure("prom.query", { query: "up" })).toMatch(message);
  });

  it("do not let no series pass for good news", async () => {
    const { call } = await prometheus(vector([]));
    expect((await call("prom.query", { query: "up" })).note).toContain("not a value of 0");
  });

  it("keep NaN and the infinities, and sort NaN last", async () => {
    const { call } = await prometheus(vector(["NaN", "2", "+Inf", "-Inf"].map((v) => ({ metric: {}, value: [0, v] }))));
    const values = async (order) => (await call("prom.query", { query: "x", order })).series.map(({ value }) => value);
    expect(await values("highest")).toEqual(["+Inf", 2, "-Inf", "NaN"]);
    expect(await values("lowest")).toEqual(["-Inf", 2, "+Inf", "NaN"]);
  });

  it("let every series be reached, however few fit in one result", async () => {
    const all = Array.from({ length: 300 }, (_, n) => ({ metric: { path: "/".repeat(400) }, value: [0, `${n}`] }));
    const { call } = await prometheus(vector(all));
    const seen = [];
    for (let offset = 0, pages = 0; offset >= 0 && pages < 20; pages++) {
      const { series, shown, truncated } = await call("prom.query", { query: "x", limit: 200, offset });
      expect(truncated).toBeUndefined();
      seen.push(...series.map(({ value }) => value));
      offset = Number(/offset=(\d+)/.exec(shown)?.[1]);
    }
    expect(seen).toEqual(all.map((_, n) => 299 - n));
  });

  it("page through equal values in one order, whatever order they come in", async () => {
    const all = ["a", "b"].map((pod) => ({ metric: { pod }, value: [0, "1"] }));
    const { call } = await prometheus(() => vector(all.reverse()));
    const podAt = async (offset) => (await call("prom.query", { query: "up", limit: 1, offset })).series[0].labels.pod;
    expect([await podAt(0), await podAt(1)]).toEqual(["a", "b"]);
  });

  it("say that a step which skips samples may hide an outage", async () => {
    const { call } = await prometheus(success({ resultType: "matrix", result: [] }));
    expect((await call("prom.query_range", { query: "up", start: "-1d" })).stepNote).toContain("min_over_time");
    expect(await call("prom.query_range", { query: "up" })).not.toHaveProperty("stepNote");
  });

  it("give the times of raw samples, which may have stopped long ago", async () => {
    const values = [60, 120].map((time) => [time, "1"]);
    const { call } = await prometheus(success({ resultType: "matrix", result: [{ metric: {}, values }] }));
    expect((await call("prom.query", { query: "up[1h]", time: "1970-01-01T01:00Z" })).series).toMatchObject([
      { firstAt: "1970-01-01T00:01:00Z", lastAt: "1970-01-01T00:02:00Z" },
    ]);
  });

  it("hide the secrets in a target's URL, also where its error quotes it", async () => {
    const scrapeUrl = "http://user:secret@db/probe?api_key=secret&module=tcp&token=secret";
    const target = { labels: {}, health: "down", scrapeUrl, lastError: `Get "${scrapeUrl}": EOF` };
    const { call } = await prometheus(success({ activeTargets: [target] }));
    const url = "http://db/probe?api_key=…&module=tcp&token=…";
    expect((await call("prom.targets")).targets).toMatchObject([{ url, error: `Get "${url}": EOF` }]);
  });

  it("do not call a rule inactive before it was evaluated", async () => {
    const rules = [{ name: "Down", type: "alerting", query: "up == 0", state: "inactive", health: "unknown" }];
    const { call } = await prometheus(success({ groups: [{ name: "hourly", rules }] }));
    expect((await call("prom.rules")).rules).toMatchObject([{ state: "unevaluated" }]);
  });

  it("name an Alertmanager that does not answer, and a job that has lost its targets", async () => {
    const metrics = `# TYPE prometheus_notifications_dropped_total counter
prometheus_notifications_dropped_total 2
prometheus_notifications_errors_total{alertmanager="http://u:secret@alerts/api/v2/alerts"} 1
prometheus_sd_discovered_targets{config="config-0",name="notify"} 0
prometheus_sd_discovered_targets{config="db",name="scrape"} 1
prometheus_sd_discovered_targets{config="lost",name="scrape"} 0
`;
    const { call } = await prometheus(({ path }) =>
      path === "/metrics" ? [200, metrics] : success({ activeAlertmanagers: [{}] }),
    );
    expect((await call("prom.status")).findings).toEqual([
      expect.stringContaining("1 errors in sending alerts, and 2 alerts reached no Alertmanager"),
      expect.stringMatching(/no target for these jobs.*: lost\.$/),
    ]);
  });

  it("are partial if a server has only some of the routes, and an error if it has none", async () => {
    const some = await prometheus(({ path }) => (path.endsWith("tsdb") ? success({}) : [404, "404 page not found"]));
    expect((await some.call("prom.status")).partial).toContain("The state of the config could not be read");
    expect(await (await prometheus([404, ""])).failure("prom.status")).toContain("answered 404");
  });
});

describe("a series", () => {
  const pointsOf = (value) =>
    Array.from({ length: 360 }, (_, n) => [1.8e9 + n * 10, value(n) + ((n * 7919) % 13) / 13]);

  it.each([
    ["step", (n) => (n < 200 ? 10 : 50), 200],
    ["step", (n) => (n < 359 ? 10 : 90), 359],
    ["ramp", (n) => 1e9 + Math.max(0, n - 100) * 1e6, 100],
    ["ramp", (n) => -100 * n, 0],
    ["spike", (n) => (n === 77 ? 900 : 10), 77],
    ["dip", (n) => (n >= 30 && n < 90 ? 0 : 100), 30],
  ])("has its %s found", (kind, value, index) => {
    expect(findChange(pointsOf(value))).toMatchObject({ kind, at: 1.8e9 + index * 10 });
  });

  it.each([() => 5, (n) => 100 * (n % 40)])("has no change made up from noise or a cycle", (value) => {
    expect(findChange(pointsOf(value))).toBeUndefined();
  });

  it("says when it began, ended and had no points", () => {
    const samples = [
      [20, "1"],
      [30, "NaN"],
      [50, "1"],
    ];
    expect(summarise(toSeries({}, samples), { start: 0, end: 90, step: 10 }, 20)).toMatchObject({
      beganAt: "1970-01-01T00:00:20Z",
      endedAt: "1970-01-01T00:00:50Z",
      missingPoints: 1,
      notFinite: { NaN: 1 },
      curve: [
        [20, 1],
        [30, null],
        [50, 1],
      ],
    });
  });

  it.each([
    ["+Inf", { min: 1, max: "+Inf", maxAt: "1970-01-01T00:00:10Z" }],
    ["-Inf", { min: "-Inf", max: 1 }],
    ["NaN", { min: 1, max: 1 }],
  ])("that turns to %s is neither steady nor over", (odd, figures) => {
    const samples = ["1", odd, odd].map((value, n) => [n * 10, value]);
    const summary = summarise(toSeries({}, samples), { start: 0, end: 20, step: 10 }, 20);
    expect(summary).toMatchObject({
      ...figures,
      last: odd,
      change: "see notFinite",
      firstNotFiniteAt: "1970-01-01T00:00:10Z",
    });
    expect(summary).not.toHaveProperty("endedAt");
  });

  it("keeps its extremes and its ends in a short curve", () => {
    const values = fc.array(fc.integer({ min: -1e5, max: 1e5 }), { minLength: 1, maxLength: 500, size: "max" });
    const keeps = fc.property(values, (all) => {
      const series = toSeries(
        {},
        all.map((value, n) => [n, `${value}`]),
      );
      const drawn = summarise(series, { start: 0, end: all.length - 1, step: 1 }, 20).curve.map(([, value]) => value);
      const figures = (list) => [Math.min(...list), Math.max(...list), list[0], list.at(-1)];
      expect(figures(drawn)).toEqual(figures(all));
      expect(drawn.length).toBeLessThanOrEqual(22);
    });
    fc.assert(keeps, { seed: 19, numRuns: 50 });
  });
});
