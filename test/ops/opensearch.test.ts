import { once } from "node:events";
import { describe, expect, it } from "vitest";
import { createOpsServer } from "../../src/ops/index.ts";
import { diagnoseShard } from "../../src/ops/opensearch/checks/shards.ts";
import { MAX_RESULT_LENGTH } from "../../src/ops/tool.ts";
import { against, json } from "./opensearch-stand-in.ts";

// What a healthy exchange looks like is tested against OpenSearch itself, in test/real/ops. These are the faults.

describe("settings", () => {
  it.each([
    [{ OPENSEARCH_URL: "" }, "OPENSEARCH_URL is not set"],
    [{ OPENSEARCH_URL: "admin:hunter2@127.0.0.1:9200" }, "not an http or https address"],
    [{ OPENSEARCH_URL: "http://127.0.0.1:9200", OPENSEARCH_PASSWORD: "hunter2" }, "Set both"],
  ])("refuses %j without quoting it", async (env, message) => {
    const error = await createOpsServer("opensearch", { env }).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: "invalid_config", message: expect.stringContaining(message) });
    expect(error.message).not.toContain("hunter2");
  });

  it.each([
    ["the address", (host) => ({ OPENSEARCH_URL: `http://ann:p%40ss@${host}/search/`, OPENSEARCH_USERNAME: "" })],
    [
      "variables",
      (host) => ({ OPENSEARCH_URL: `http://${host}/search`, OPENSEARCH_USERNAME: "ann", OPENSEARCH_PASSWORD: "p@ss" }),
    ],
  ])("logs in with credentials from %s, and keeps them out of errors", async (_where, settings) => {
    const echo = (response, request) => response.writeHead(401).end(request.headers.authorization);
    const { requests, failure } = await against(echo, settings);
    const text = await failure("os.health");
    expect(requests).toMatchObject([
      {
        url: expect.stringMatching("^/search/_cluster/health"),
        headers: { authorization: `Basic ${btoa("ann:p@ss")}` },
      },
    ]);
    expect(text).toContain("refused the login");
    expect(text).not.toMatch(/ann|p@ss|p%40ss|Basic/);
  });
});

describe("tools", () => {
  it("marks the remedies as destructive, and all else as read-only", async () => {
    const { client, requests } = await against(json({}));
    const { tools } = await client.listTools();
    expect(tools.filter((tool) => !tool.annotations.readOnlyHint)).toMatchObject([
      { name: "os.set_replicas", annotations: { destructiveHint: true } },
      { name: "os.retry_allocation", annotations: { destructiveHint: true } },
      { name: "os.clear_block", annotations: { destructiveHint: true } },
      { name: "os.cancel_task", annotations: { destructiveHint: true } },
      { name: "os.set_allocation", annotations: { destructiveHint: true } },
    ]);
    expect(requests).toEqual([]);
  });

  it("sends nothing for an index that is not a name, or for a remedy on more than one", async () => {
    const { requests, failure } = await against(json({}));
    for (const index of [
      "",
      ".",
      "..",
      "../_cluster",
      "a/_doc/1",
      "a?q=1",
      "a#",
      "_nodes",
      "a,_all",
      "a\n",
      "\ud800",
    ]) {
      expect(await failure("os.search", { index })).toContain("must be index names");
    }
    for (const index of ["logs-*", "a,b", "_all", "-a"]) {
      expect(await failure("os.set_replicas", { index, replicas: 0 })).toContain("one index");
      expect(await failure("os.clear_block", { index })).toContain("one index");
    }
    for (const id of ["", "_all", "node", "a:1,b:2", "a:1/../.."]) {
      expect(await failure("os.cancel_task", { id })).toContain("one task");
    }
    expect(requests).toEqual([]);
  });

  it("keeps an index with escapes in it to one segment of the path", async () => {
    const { requests, call } = await against(json({}));
    await call("os.mapping", { index: "%2e%2e%2fé-*,.hidden" });
    expect(requests[0].url.split("?")[0].split("/").map(decodeURIComponent)).toEqual([
      "",
      "%2e%2e%2fé-*,.hidden",
      "_mapping",
    ]);
  });

  it("cuts a huge result to size, and says so, and says when shards were missing", async () => {
    const hit = { _index: "logs", _id: "1", _source: { line: "😀".repeat(50_000), tags: Array(5000).fill("tag") } };
    const hits = { total: { value: 10_000, relation: "gte" }, hits: Array(10).fill(hit) };
    const { call } = await against(json({ took: 1, timed_out: false, _shards: { total: 3, successful: 2 }, hits }));
    const found = await call("os.search", { index: "logs" });
    expect(found).toMatchObject({ truncated: expect.any(String), totalAtLeast: 10_000, shardsNotSearched: 1 });
    expect(found.partial).toContain("1 of 3 shards");
    expect(found.hits).toHaveLength(10);
    expect(found.hits[0].document.line.isWellFormed()).toBe(true);
    expect(JSON.stringify(found).length).toBeLessThanOrEqual(MAX_RESULT_LENGTH);
  });
});

describe("failures", () => {
  it.each([
    ["a lost reply", (response) => response.destroy()],
    ["a gateway time-out", json({}, 504)],
    ["no acknowledgement", json({ acknowledged: false })],
  ])("sends a remedy once, and after %s says that it may have been applied", async (_what, respond) => {
    const metadata = { indices: { logs: { state: "open", settings: {} } } };
    const { requests, failure } = await against((response, { method }) =>
      (method === "GET" ? json({ cluster_name: "shop", metadata }) : respond)(response),
    );
    expect(await failure("os.set_replicas", { index: "logs", replicas: 0 })).toContain("may have been applied");
    expect(requests.map(({ method }) => method)).toEqual(["GET", "PUT"]);
  });

  it("sends no remedy if it cannot see what that would change", async () => {
    const { requests, failure } = await against(json({}, 504));
    expect(await failure("os.clear_block", { index: "logs" })).not.toContain("may have been applied");
    expect(requests).toMatchObject([{ method: "GET" }]);
  });

  it("does not call a task cancelled that ended just before", async () => {
    const task = { node: "a", id: 1, action: "search", running_time_in_nanos: 1, cancellable: true };
    const node_failures = [{ type: "failed_node_exception", caused_by: { type: "resource_not_found_exception" } }];
    const { failure } = await against(json({ completed: false, task, nodes: {}, node_failures }));
    expect(await failure("os.cancel_task", { id: "a:1" })).toContain("already ended");
  });

  it("hides the credentials if a gateway's error quotes them", async () => {
    const echo = (response, { headers }) => json({ message: `Bad ${headers.authorization} hunter2` }, 403)(response);
    const { failure } = await against(echo, (host) => ({ OPENSEARCH_URL: `http://ann:hunter2@${host}` }));
    expect(await failure("os.health")).toContain("403: Bad Basic *** ***.");
  });

  it("does not doubt a remedy that found nobody listening", async () => {
    const { server, failure } = await against(json({}));
    await once(server.close(), "close");
    expect(await failure("os.retry_allocation")).toMatch(/ECONNREFUSED.*OPENSEARCH_URL\.$/);
  });

  it("reports a remedy as done even if the look at the cluster afterwards fails", async () => {
    const { call } = await against((response, { method }) =>
      method === "POST" ? json({ acknowledged: true })(response) : response.destroy(),
    );
    expect(await call("os.retry_allocation")).toEqual({ acknowledged: true });
  });

  it("says so if the address is that of something else", async () => {
    const { failure } = await against((response) => response.end("<html>Dashboards</html>"));
    expect(await failure("os.health")).toContain("is not what OpenSearch sends");
  });

  it("drops the request when the call is cancelled", async () => {
    const { client, server } = await against(() => {});
    const cancel = new AbortController();
    const pending = client.callTool({ name: "os.health", arguments: {} }, { signal: cancel.signal });
    const [, response] = await once(server, "request");
    cancel.abort();
    await Promise.all([once(response, "close"), expect(pending).rejects.toThrow()]);
  });
});

describe("diagnosis on more than one node", () => {
  const refusedBy = (...nodes: string[][]) => ({
    index: "logs",
    state: "unassigned",
    canAllocate: "no",
    nodes: nodes.map((deciders) => ({ refusals: deciders.map((decider) => ({ decider, explanation: decider })) })),
  });

  it("blames what keeps the shard off the free node, and does not offer to drop replicas", () => {
    const diagnosis = diagnoseShard(refusedBy(["same_shard", "filter"], ["disk_threshold"]), 1);
    expect(diagnosis).toMatchObject({ cause: expect.stringContaining("disk watermark"), evidence: "disk_threshold" });
    expect(diagnosis.remedy).toBeUndefined();
  });

  it("keeps the replicas that do have a node", () => {
    const diagnosis = diagnoseShard({ ...refusedBy(["same_shard"], ["same_shard"]), unassignedReason: "NODE_LEFT" }, 2);
    expect(diagnosis).toMatchObject({
      fix: expect.stringMatching(/^Bring back/),
      remedy: { arguments: { replicas: 1 } },
    });
  });

  it("knows a lost primary, and passes on a rule that it does not know", () => {
    expect(diagnoseShard({ ...refusedBy([]), canAllocate: "no_valid_shard_copy" }, 0).fix).toContain("snapshot");
    expect(diagnoseShard(refusedBy(["from_a_plugin"]), 1).evidence).toBe("from_a_plugin");
  });
});

it("says that a green cluster may be blocked, if its blocks cannot be read", async () => {
  const counts = [
    "number_of_nodes",
    "number_of_data_nodes",
    "active_primary_shards",
    "active_shards",
    "relocating_shards",
    "initializing_shards",
    "unassigned_shards",
    "delayed_unassigned_shards",
    "number_of_pending_tasks",
    "active_shards_percent_as_number",
  ];
  const health = json({ cluster_name: "c", status: "green", ...Object.fromEntries(counts.map((name) => [name, 1])) });
  const { call } = await against((response, request) =>
    request.url.includes("/health") ? health(response) : response.writeHead(403).end(),
  );
  expect(await call("os.health")).toMatchObject({
    status: "green",
    partial: expect.stringContaining("whether writes are blocked"),
  });
});
