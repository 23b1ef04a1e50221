import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { createBelay } from "../../../src/index.ts";
import { opsClient } from "../../ops/client.ts";
import { startOpenSearch } from "./opensearch-node.ts";

let node: Awaited<ReturnType<typeof startOpenSearch>>;
const connect = () => opsClient("opensearch", { env: { OPENSEARCH_URL: node.url } });
const colour = async () => (await node.request("GET", "/_cluster/health")).status;
const createIndex = (name: string, settings: object) =>
  node.request("PUT", `/${name}?wait_for_active_shards=0`, { settings });
const setAllocation = (enable: string | null) =>
  node.request("PUT", "/_cluster/settings", { persistent: { "cluster.routing.allocation.enable": enable } });

beforeAll(async () => {
  node = await startOpenSearch();
});
afterAll(() => node?.stop());

// One node has no room for the replica that an index gets by default, so each test starts with a yellow cluster.
beforeEach(async () => {
  const properties = { level: { type: "keyword" }, http: { properties: { ms: { type: "integer" } } } };
  await node.request("PUT", "/logs", { mappings: { properties } });
  for (const [id, level] of ["info", "error", "error"].entries()) {
    await node.request("PUT", `/logs/_doc/${id}?refresh`, { level, line: `line ${id}`, http: { ms: id * 10 } });
  }
});
afterEach(async () => {
  await node.request("DELETE", "/*?expand_wildcards=all");
  await setAllocation(null);
});

describe("looking", () => {
  it("reports health, nodes and pending tasks", async () => {
    const { call } = await connect();
    expect(await call("os.health")).toMatchObject({ status: "yellow", unassignedShards: 1, activeShardsPercent: 50 });
    const { nodes } = await call("os.nodes");
    expect(nodes).toMatchObject([{ clusterManager: true, heapMaxBytes: 512 * 2 ** 20, roles: expect.any(String) }]);
    expect(nodes[0].diskAvailableBytes).toBeGreaterThan(0);
    await expect.poll(() => call("os.pending_tasks")).toEqual({ total: 0, tasks: [] });
  });

  it("lists indices and shards, worst first and within the limit", async () => {
    await node.request("PUT", "/audit", { settings: { number_of_replicas: 0 } });
    const { call } = await connect();
    const logs = { index: "logs", health: "yellow", status: "open", primaries: 1, replicas: 1, documents: 3 };
    expect(await call("os.indices", { limit: 1 })).toEqual({
      total: 2,
      indices: [{ ...logs, sizeBytes: expect.any(Number) }],
    });
    expect(await call("os.indices", { index: "au*", sort_by: "size" })).toMatchObject({
      indices: [{ index: "audit" }],
    });
    expect((await call("os.shards")).shards).toMatchObject([
      { index: "logs", shard: 0, primary: false, state: "unassigned", unassignedReason: "INDEX_CREATED" },
      { index: "audit", state: "started" },
      { index: "logs", primary: true, documents: 3 },
    ]);
  });

  it("shows mappings and settings", async () => {
    await setAllocation("all");
    const { call } = await connect();
    const fields = { level: "keyword", "http.ms": "integer", line: "text", "line.keyword": "keyword" };
    expect((await call("os.mapping")).indices).toEqual([{ index: "logs", fieldCount: 4, fields }]);
    expect(await call("os.settings", { index: "logs" })).toMatchObject({
      indices: [{ settings: { "index.number_of_replicas": "1" } }],
    });
    expect(await call("os.settings")).toMatchObject({ persistent: { "cluster.routing.allocation.enable": "all" } });
  });

  it("explains an unassigned shard by default, and any shard when asked", async () => {
    const { call, failure } = await connect();
    expect(await call("os.allocation_explain")).toMatchObject({
      index: "logs",
      canAllocate: "no",
      nodes: [{ refusals: [{ decider: "same_shard" }] }],
    });
    expect(await call("os.allocation_explain", { index: "logs", primary: true })).toMatchObject({ state: "started" });
    expect(await failure("os.allocation_explain", { index: "logs", shard: 7 })).toContain("no such shard");
  });

  it("searches by query string or by DSL, sorts and aggregates", async () => {
    const { call } = await connect();
    const slowest = { index: "logs", query: "level:error", sort: "http.ms:desc", fields: ["line"], size: 1 };
    expect(await call("os.search", slowest)).toEqual({
      total: 2,
      tookMs: expect.any(Number),
      hits: [{ index: "logs", id: "2", document: { line: "line 2" } }],
    });
    const query = { range: { "http.ms": { lt: 15 } } };
    const aggregations = { ms: { sum: { field: "http.ms" } } };
    expect(await call("os.search", { index: "l*", query, aggregations, size: 0 })).toMatchObject({
      aggregations: { ms: { value: 10 } },
      hits: [],
    });
  });

  it("says what a pattern passed over, and lists hidden indices", async () => {
    await node.request("PUT", "/logs-hidden", { settings: { hidden: true } });
    await node.request("PUT", "/.system", { settings: { hidden: true } });
    await node.request("PUT", "/logs-hidden/_doc/1?refresh", { line: "unseen" });
    await node.request("PUT", "/logs-closed");
    await node.request("POST", "/logs-closed/_close");
    const { call } = await connect();
    const found = await call("os.search", { index: "logs*,lgos-*" });
    expect(found.total).toBe(3);
    expect(found.partial).toMatch(/No index matches "lgos-\*".*closed.*"logs-closed".*hidden.*"logs-hidden"/);
    const whole = await call("os.search", { index: "logs*,-logs-c*", include_hidden: true });
    expect([whole.total, whole.partial]).toEqual([4, undefined]);
    expect((await call("os.search", { index: "*" })).note).toContain('".system"');
    expect((await call("os.search", { index: "lgos-*" })).partial).toContain("nothing was searched");
    for (const tool of ["os.indices", "os.shards", "os.mapping", "os.settings"]) {
      expect(JSON.stringify(await call(tool, { index: "*-h*" }))).toContain("logs-hidden");
      expect(await call(tool, { index: "lgos-*" })).toMatchObject({
        total: 0,
        note: expect.stringMatching(/^No index/),
      });
    }
  });

  it("does not call a search of a data stream partial, though its indices are hidden", async () => {
    await node.request("PUT", "/_index_template/events", { index_patterns: ["events*"], data_stream: {} });
    await node.request("POST", "/events-web/_doc?refresh", { "@timestamp": "2026-01-01" });
    const { call, failure } = await connect();
    const found = await call("os.search", { index: "events-*" });
    const refused = await failure("os.set_replicas", { index: "events-web", replicas: 0 });
    await node.request("DELETE", "/_data_stream/events-web");
    expect([found.total, found.partial]).toEqual([1, undefined]);
    expect(refused).toContain("data stream");
  });

  it("says that a search is partial if shards failed or are not running, and why", async () => {
    await node.request("PUT", "/numbers", { mappings: { properties: { level: { type: "long" } } } });
    await createIndex("lost", { "index.routing.allocation.enable": "none" });
    const { call } = await connect();
    expect(await call("os.search", { index: "logs,numbers", query: { term: { level: "error" } } })).toMatchObject({
      total: 2,
      partial: expect.stringMatching(/^1 of 2 shards.*numbers: .*number_format_exception/),
    });
    expect((await call("os.search", { index: "logs,lost" })).partial).toMatch(/^1 of 2 shards/);
    expect((await call("os.indices")).partial).toContain('"lost"');
  });

  it("passes on OpenSearch's own reason for a failure", async () => {
    const { failure } = await connect();
    expect(await failure("os.search", { index: "lgos" })).toContain("no such index [lgos]");
    expect(await failure("os.search", { index: "logs", query: "level:(" })).toContain("Failed to parse query");
  });
});

describe("diagnosing and mending", () => {
  it("turns the cluster green with the remedy that it names", async () => {
    const { call } = await connect();
    const { findings } = await call("os.diagnostics");
    expect(findings).toMatchObject([{ index: "logs", cause: expect.stringContaining("more replicas than") }]);
    const { tool, arguments: input } = findings[0].remedy;
    expect(await call(tool, input)).toMatchObject({ acknowledged: true, health: { status: "green" } });
    expect(await call("os.diagnostics")).toMatchObject({ status: "green", findings: [] });
    expect(await call("os.allocation_explain")).toEqual({ explanation: "No such shard is unassigned." });
  });

  it("refuses to set replicas through an alias, or where OpenSearch chooses them", async () => {
    await node.request("PUT", "/logs/_alias/current");
    await createIndex("elastic", { auto_expand_replicas: "1-3" });
    const { call, failure } = await connect();
    expect(await failure("os.set_replicas", { index: "current", replicas: 0 })).toMatch(/alias.*"logs"/);
    expect(await failure("os.set_replicas", { index: "elastic", replicas: 0 })).toContain("auto_expand_replicas");
    expect(await failure("os.set_replicas", { index: "lgos", replicas: 0 })).toMatch(/no (such )?index/);
    expect((await call("os.indices")).indices).toMatchObject([{ replicas: 1 }, { replicas: 1 }]);
    await node.request("GET", "/_cluster/health?wait_for_status=yellow&wait_for_no_initializing_shards");
    const { findings } = await call("os.diagnostics", { index: "elastic" });
    expect(findings).toMatchObject([{ index: "elastic", fix: expect.stringContaining("1-3") }]);
    expect(findings[0].remedy).toBeUndefined();
  });

  it("gives each red index its own cause, ahead of the yellow one", async () => {
    await createIndex("pinned", { number_of_shards: 2, "index.routing.allocation.require._name": "absent" });
    await createIndex("stopped", { "index.routing.allocation.enable": "none" });
    expect(await (await connect()).call("os.diagnostics")).toMatchObject({
      status: "red",
      findings: [
        { index: "pinned", problem: "2 primary shards unassigned", evidence: expect.stringContaining("absent") },
        { index: "stopped", cause: expect.stringContaining("switched off") },
        { index: "logs", problem: "1 replica shard unassigned" },
        { index: "stopped", check: "allocation setting" },
      ],
    });
  });

  it("gets a shard going that OpenSearch had given up on", async () => {
    const { call } = await connect();
    const indices = join(node.data, "nodes/0/indices");
    chmodSync(indices, 0o500);
    try {
      await createIndex("unlucky", { number_of_replicas: 0 });
      await expect
        .poll(async () => (await call("os.diagnostics")).findings[0])
        .toMatchObject({ remedy: { tool: "os.retry_allocation" }, evidence: expect.stringContaining("AccessDenied") });
    } finally {
      chmodSync(indices, 0o700);
    }
    expect(await colour()).toBe("red");
    await call("os.retry_allocation");
    await expect.poll(colour).toBe("yellow");
  });
});

describe("Sentinel, as packaged and with no model", () => {
  it("finds the unassigned replica and its cause, and turns the cluster green only once that is approved", async () => {
    const dir = mkdtempSync(join(tmpdir(), "belay-sentinel-"));
    onTestFinished(() => rmSync(dir, { recursive: true }));
    const belay = await createBelay({ dir, env: { OPENSEARCH_URL: node.url }, port: 0, logLevel: "error" });
    onTestFinished(() => belay.close());
    const url = await belay.listen();
    const post = async (path: string, body: object) => {
      const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body) };
      return (await fetch(`${url}/api/v1/${path}`, request)).json();
    };
    const chat = (message: string, threadId?: string) => post("experts/sentinel/chat", { message, threadId });

    const found = await chat("Why is the cluster yellow?");
    expect(found).toMatchObject({ status: "completed", gaps: [] });
    expect(found.answer).toContain("1 replica shard unassigned");
    expect(found.answer).toContain("two copies of a shard never share a node");
    const { remedy } = found.toolCalls.find((call) => call.name === "opensearch__os_diagnostics").data.findings[0];
    expect(remedy.tool).toBe("opensearch__os_set_replicas");

    const decide = async (approved: boolean) => {
      const paused = await chat(`${remedy.tool} ${JSON.stringify(remedy.arguments)}`, found.threadId);
      expect(paused).toMatchObject({
        status: "interrupted",
        interrupts: [{ toolCall: { arguments: { index: "logs", replicas: 0 } } }],
      });
      expect(await colour()).toBe("yellow");
      return post(`threads/${found.threadId}/resume`, { answers: { [paused.interrupts[0].id]: { approved } } });
    };
    expect(await decide(false)).toMatchObject({ status: "completed", toolCalls: [{ outcome: "denied" }] });
    expect(await decide(true)).toMatchObject({ status: "completed", toolCalls: [{ outcome: "ok", attempts: 1 }] });
    expect(await colour()).toBe("green");

    const usage = await chat("tool_calls tool=opensearch__os_set_replicas");
    expect(usage.toolCalls).toMatchObject([{ data: { calls: 2, outcomes: { denied: 1, ok: 1 } } }]);
  });
});
