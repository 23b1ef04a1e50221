import { request as httpRequest } from "node:http";
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import SentinelExpert from "../../../experts/sentinel.ts";
import { MCPRuntime } from "../../../src/index.ts";
import { opsClient } from "../../ops/client.ts";
import { startService } from "../../service.ts";
import { startTwoNodes } from "./opensearch-node.ts";

// The incidents share two nodes. Those that leave a mark on a node's counters, or end a node, come last.

let cluster: Awaited<ReturnType<typeof startTwoNodes>>;
const request = (method: string, path: string, body?: object) => cluster.first.request(method, path, body);
const set = (transient: object) => request("PUT", "/_cluster/settings", { transient });
const setOnOrders = (settings: object) => request("PUT", "/orders/_settings", settings);
const write = (document: object = { item: "tea" }) => cluster.first.attempt("POST", "/orders/_doc", document);
const green = () => request("GET", "/_cluster/health?wait_for_status=green&wait_for_nodes=2&timeout=60s");
const has = (text: string) => expect.stringContaining(text);

async function connect(node = cluster.first) {
  const client = await opsClient("opensearch", { env: { OPENSEARCH_URL: node.url } });
  return {
    ...client,
    /** The findings of one check. */
    found: async (check: string) =>
      (await client.call("os.diagnostics")).findings.filter((finding) => finding.check === check),
    apply: ({ remedy }) => client.call(remedy.tool, remedy.arguments),
  };
}

async function reset() {
  await set({ "cluster.*": null, "indices.*": null, "search.*": null });
  await request("DELETE", "/*");
  await request("PUT", "/orders");
  await request("PUT", "/orders/_doc/1?refresh", { item: "tea" });
  await green();
}

beforeAll(async () => {
  cluster = await startTwoNodes();
  await green();
});
afterAll(() => cluster?.stop());

describe("on a green cluster", () => {
  beforeEach(reset);

  it("finds nothing wrong with a healthy one, and says how far it looked", async () => {
    const diagnosis = await (await connect()).call("os.diagnostics");
    expect(diagnosis).toMatchObject({ status: "green", findings: [], notChecked: [], meaning: has("not rule out") });
    expect(diagnosis.checked).toEqual(expect.arrayContaining(["blocks", "disk watermarks", "heap"]));
    expect(diagnosis.partial).toBeUndefined();
  });

  it("names a mapping at its field limit, counting fields as OpenSearch does", async () => {
    await setOnOrders({ "index.mapping.total_fields.limit": 5 });
    expect((await write({ price: { net: 1, gross: 2 } })).ok).toBe(true);
    expect(await (await connect()).found("field limits")).toMatchObject([
      { index: "orders", severity: "critical", evidence: expect.stringMatching(/5 fields.*limit is 5/) },
    ]);
    expect((await write({ more: 1 })).text).toContain("Limit of total fields [5]");
  });

  it("names the settings that stop new indices, and the allocation of one index", async () => {
    await set({ "action.auto_create_index": false });
    onTestFinished(() => set({ "action.auto_create_index": null }));
    await setOnOrders({ "index.routing.allocation.enable": "none" });
    expect((await cluster.first.attempt("POST", "/tomorrow/_doc", {})).text).toContain("no such index [tomorrow]");
    expect((await (await connect()).call("os.diagnostics")).findings).toMatchObject([
      { check: "allocation setting", index: "orders", evidence: "index.routing.allocation.enable is none." },
      { check: "index creation", evidence: "action.auto_create_index is false." },
    ]);
  });

  it("names the shard limit", async () => {
    await set({ "cluster.max_shards_per_node": 1 });
    expect((await cluster.first.attempt("PUT", "/tomorrow")).text).toContain("[2]/[2] maximum");
    expect(await (await connect()).found("shard limit")).toMatchObject([
      { severity: "critical", evidence: has("2 of 2 shards"), fix: has("cluster.max_shards_per_node") },
    ]);
  });

  it("names a write block, and under any entry's name an approved remedy ends it", async () => {
    await setOnOrders({ "index.blocks.write": true });
    const health = await (await connect()).call("os.health");
    expect(health).toMatchObject({ status: "green", warning: has('"orders"') });
    class Renamed extends SentinelExpert {
      override mcp = new MCPRuntime(this.settings, { servers: ["shop"] });
    }
    const shop = { builtin: "opensearch", env: { OPENSEARCH_URL: cluster.first.url } };
    const { belay } = await startService({ experts: [Renamed], mcpServers: { shop } });
    const { threadId, toolCalls } = await belay.chat("sentinel", "Why does the orders index refuse writes?");
    const [{ remedy, ...finding }] = toolCalls.find(({ name }) => name === "shop__os_diagnostics").data.findings;
    expect(finding).toMatchObject({ index: "orders", problem: has("refuse writes"), cause: has("index.blocks.write") });
    expect(remedy).toEqual({ tool: "shop__os_clear_block", arguments: { index: "orders" } });

    const message = `${remedy.tool} ${JSON.stringify(remedy.arguments)}`;
    const { interrupts } = await belay.chat("sentinel", message, { threadId });
    expect((await write()).ok).toBe(false);
    await belay.resume(threadId, { [interrupts[0].id]: { approved: true } });
    expect((await write()).ok).toBe(true);

    const searched = await belay.chat("sentinel", 'shop__os_search {"index":"odrers-*"}');
    expect(searched.gaps).toMatchObject([{ kind: "partial_result", reason: has("nothing was searched") }]);
  });

  it("clears only the blocks that the call names, in an order that works", async () => {
    const { call, found, apply, failure } = await connect();
    await request("PUT", "/orders/_alias/current");
    await setOnOrders({ "index.blocks.write": true, "index.blocks.read": true, "index.blocks.read_only": true });
    expect(await failure("os.clear_block", { index: "current" })).toContain("is an alias");
    expect(await call("os.clear_block", { index: "orders" })).toMatchObject({ remaining: ["read"] });
    expect((await write()).ok).toBe(true);
    expect(await failure("os.clear_block", { index: "orders" })).toContain("no write block");

    await setOnOrders({ "index.blocks.metadata": true });
    const blocks = await found("blocks");
    expect(blocks).toMatchObject([{ cause: has("index.blocks.metadata") }, { problem: has("searches") }]);
    for (const finding of blocks) await apply(finding);
    expect((await call("os.search", { index: "orders" })).total).toBeGreaterThan(0);
  });

  it("names a block on the whole cluster", async () => {
    await set({ "cluster.blocks.read_only": true });
    const findings = await (await connect()).found("blocks").finally(() => set({ "cluster.blocks.read_only": null }));
    expect(findings).toMatchObject([{ problem: has("cluster refuses writes"), fix: has("cluster.blocks.read_only") }]);
  });

  it("names a full disk, refuses to clear its block while it is full, and clears it afterwards", async () => {
    const { call, found, apply, failure } = await connect();
    const disk = "cluster.routing.allocation.disk";
    const watermarks = { low: "3pb", high: "2pb", flood_stage: "1pb" };
    await set({ [disk]: { threshold_enabled: true, watermark: watermarks } });
    await expect.poll(async () => (await write()).text).toContain("flood-stage");

    const { status, findings } = await call("os.diagnostics");
    const full = { check: "disk watermarks", severity: "critical", evidence: has("flood_stage is 1pb") };
    expect([status, ...findings.slice(0, 2)]).toMatchObject(["green", full, full]);
    const blocked = findings.find(({ index }) => index === "orders");
    expect(blocked).toMatchObject({ cause: has("flood stage"), fix: has("Free disk space") });
    expect(blocked.remedy).toBeUndefined();
    expect(await failure("os.clear_block", { index: "orders" })).toContain("still over the flood stage");

    // With its watermarks off again, OpenSearch does not lift the block by itself.
    await set({ [`${disk}.*`]: null });
    await apply((await found("blocks")).find(({ index }) => index === "orders"));
    expect((await write()).ok).toBe(true);
    await request("PUT", "/_cluster/settings", { persistent: { "cluster.blocks.create_index": null } });
  });

  it("names a missing pipeline, a closed index, an alias with no write index and an index that never refreshes", async () => {
    await request("PUT", "/_ingest/pipeline/kept", { processors: [] });
    await request("PUT", "/bulk", { settings: { refresh_interval: -1, default_pipeline: "kept" } });
    await request("PUT", "/old", { aliases: { current: { is_write_index: false } } });
    await request("POST", "/old/_close");
    await setOnOrders({ default_pipeline: "deleted" });
    await green();
    expect((await write()).text).toContain("does not exist");
    expect((await (await connect()).call("os.diagnostics")).findings).toMatchObject([
      { index: "orders", severity: "critical", evidence: has('"deleted"') },
      { index: "old", problem: has("Closed") },
      { problem: 'The alias "current" refuses writes' },
      { index: "bulk", evidence: has("refresh_interval") },
    ]);
  });

  it("names a task that would run for hours, and cancels that task and no other", async () => {
    const { call, found, apply, failure } = await connect();
    const slowly = "wait_for_completion=false&requests_per_second=0.0001&scroll_size=1";
    const { task: id } = await request("POST", `/orders/_update_by_query?${slowly}`);
    await expect.poll(() => found("long-running tasks")).toMatchObject([{ evidence: has("update-by-query [orders]") }]);
    expect((await call("os.tasks", { actions: "*byquery" })).tasks).toMatchObject([{ id, progress: { total: 1 } }]);
    expect(await failure("os.cancel_task", { id, action: "indices:data/read/search" })).toContain(
      "Nothing was changed",
    );

    expect(await apply((await found("long-running tasks"))[0])).toMatchObject({ id, cancelled: true });
    await expect.poll(async () => (await request("GET", `/_tasks/${id}`)).completed).toBe(true);
    expect(await failure("os.cancel_task", { id })).toContain("already ended");
    expect(await failure("os.cancel_task", { id: "gone:1" })).toMatch(/isn't part of the cluster/);
  });

  it("names allocation that was left off, before and after it holds a replica back, and switches it on", async () => {
    const { found, apply } = await connect();
    await set({ "cluster.routing.allocation.enable": "primaries" });
    expect(await found("allocation setting")).toMatchObject([{ evidence: has("is primaries") }]);
    await request("PUT", "/tomorrow");
    const [finding] = await found("unassigned shards");
    expect(finding).toMatchObject({ index: "tomorrow", cause: has("switched off for the cluster") });
    expect(await apply(finding)).toMatchObject({ enable: "all", enableBefore: "primaries" });
    await green();
  });

  it("blames the filter on the free node, and does not offer to drop the replica", async () => {
    await request("PUT", "/pinned", { settings: { "index.routing.allocation.exclude._name": "second" } });
    const [finding] = await (await connect()).found("unassigned shards");
    expect(finding).toMatchObject({ index: "pinned", cause: has("filter"), evidence: has("second") });
    expect(finding.remedy).toBeUndefined();
  });

  it("names rejected writes, and shows the busy threads", async () => {
    const { call, failure, found } = await connect();
    const burst = () => Promise.all(Array.from({ length: 40 }, () => write()));
    await expect.poll(async () => JSON.stringify(await burst()), { timeout: 10_000 }).toContain("rejected_execution");
    expect(await found("rejected work")).toContainEqual(
      expect.objectContaining({ problem: has("write thread pool"), evidence: has("since the node started") }),
    );
    const whileBusy = async () => (await Promise.all([call("os.hot_threads", { node: "first" }), burst()]))[0].threads;
    await expect.poll(whileBusy).toContainEqual({
      node: "first",
      thread: has("opensearch[first]"),
      cpuPercent: expect.any(Number),
      stack: expect.arrayContaining([has(".java:")]),
    });
    expect(await failure("os.hot_threads", { node: "third" })).toContain('"second"');
  });

  it("names a tripped breaker, also when it refuses the diagnosis's own requests", async () => {
    const { call, found, failure } = await connect();
    await set({ "indices.breaker.request.limit": "1b" });
    const aggregations = { items: { terms: { field: "item.keyword" } } };
    expect(await failure("os.search", { index: "orders", aggregations })).toContain("circuit_breaking_exception");
    expect(await found("circuit breakers")).toContainEqual(
      expect.objectContaining({ problem: has("request circuit breaker"), evidence: has("limit is 1 bytes") }),
    );

    await set({ "indices.breaker.request.limit": null, "indices.breaker.total.limit": "1mb" });
    const diagnosis = await call("os.diagnostics").finally(() => set({ "indices.breaker.total.limit": null }));
    expect(diagnosis.partial).toContain("field limits");
    expect(diagnosis.findings[0]).toMatchObject({ check: "circuit breakers", severity: "critical" });
  });
});

describe("when nodes fail", () => {
  beforeAll(async () => {
    await reset();
    await request("PUT", "/unreplicated", {
      settings: { number_of_replicas: 0, "routing.allocation.require._name": "second" },
    });
  });

  it("names the missing cluster manager in every tool that needs one, until it is back", async () => {
    const { call, failure, found } = await connect(cluster.second);
    await cluster.first.kill();
    await expect.poll(() => found("cluster manager")).toHaveLength(1);
    const diagnosis = await call("os.diagnostics");
    expect(diagnosis).toMatchObject({ meaning: has("no cluster manager"), partial: has("unassigned shards") });
    expect(diagnosis.findings.slice(0, 2)).toMatchObject([{ check: "cluster manager" }, { node: "first" }]);
    const failures = await Promise.all([
      ...["os.health", "os.indices", "os.shards", "os.nodes", "os.settings", "os.pending_tasks"].map((tool) =>
        failure(tool),
      ),
      failure("os.set_replicas", { index: "orders", replicas: 0 }),
      failure("os.set_allocation", { enable: "all" }),
    ]);
    for (const text of failures) expect(text).toMatch(/^The cluster has no cluster manager/);

    await cluster.first.restart();
    await green();
    expect(await found("cluster manager")).toEqual([]);
  });

  it("names a heap that is nearly full", async () => {
    // The node keeps each unfinished upload on its heap.
    const part = Buffer.alloc(15 * 2 ** 20, " ");
    async function upload() {
      const headers = { "content-type": "application/json", "content-length": part.length + 1 };
      const pending = httpRequest(`${cluster.second.url}/_bulk`, { method: "POST", headers }).on("error", () => {});
      onTestFinished(() => void pending.destroy());
      await new Promise((resolve) => pending.write(part, resolve));
    }
    const { found } = await connect();
    let findings = [];
    for (let count = 1; count <= 26 && findings.length === 0; count++) {
      await upload();
      if (count >= 20) findings = (await found("heap")).filter(({ node }) => node === "second");
    }
    expect(findings).toMatchObject([{ evidence: has("of 512 MiB") }]);
  });

  it("names a node that hangs; once it has left, what was lost with it, and a remedy for the rest", async () => {
    const { call, found, apply } = await connect();
    cluster.second.freeze();
    const [diagnosis, tasks] = await Promise.all([call("os.diagnostics"), call("os.tasks")]);
    expect(diagnosis).toMatchObject({ status: "green", partial: has("gave no answer") });
    expect(diagnosis.findings[0]).toMatchObject({ check: "unresponsive nodes", node: "second" });
    expect(tasks.partial).toContain("gave no answer");

    await cluster.second.kill();
    await expect
      .poll(() => found("unassigned shards"))
      .toMatchObject([
        { index: "unreplicated", severity: "critical", evidence: has("node_left"), fix: has("snapshot") },
        { index: "orders", cause: has("A node has left") },
      ]);
    await apply((await found("unassigned shards"))[1]);
    expect((await call("os.indices", { index: "orders" })).indices).toMatchObject([{ health: "green" }]);
  });
});
