import { expect, it } from "vitest";
import { bytesToKeepFree } from "../../src/ops/opensearch/watermarks.ts";
import { against, json } from "./opensearch-stand-in.ts";

// These are the states that take too long to stage on a real node. The others are in test/real/ops.

const disk = "cluster.routing.allocation.disk.watermark";
const defaults = {
  [`${disk}.low`]: "85%",
  [`${disk}.high`]: "90%",
  [`${disk}.flood_stage`]: "95%",
  "cluster.max_shards_per_node": "9000",
};
const counts = [
  "number_of_nodes",
  "number_of_data_nodes",
  "active_shards",
  "relocating_shards",
  "initializing_shards",
  "unassigned_shards",
  "number_of_pending_tasks",
  "active_shards_percent_as_number",
];

const heap = (used) => ({
  uptime_in_millis: 1,
  mem: { heap_used_percent: used, heap_max_in_bytes: 100, pools: { old: { used_in_bytes: used, max_in_bytes: 100 } } },
});
const stats = (changes = {}) => ({
  _nodes: {},
  nodes: {
    a: {
      name: "one",
      roles: ["data"],
      jvm: heap(20),
      process: {},
      fs: { data: [] },
      thread_pool: {},
      breakers: {},
      indices: { search: {} },
      ...changes,
    },
  },
});
const state = (blocks = {}) => ({ master_node: "a", nodes: { a: { name: "one" } }, blocks });
const indices = (names) =>
  Object.fromEntries(
    names.map((name, age) => [
      name,
      {
        state: "open",
        settings: { "index.creation_date": `${-age}`, "index.number_of_shards": "1", "index.number_of_replicas": "0" },
      },
    ]),
  );

/** The diagnosis of a healthy cluster, except for `changes`. A list gives one reply after another. */
async function diagnosisWith(changes) {
  const replies = {
    "/_cluster/state/master_node": state(),
    "/_cluster/state/metadata": { cluster_name: "shop" },
    "/_cluster/health": {
      cluster_name: "shop",
      status: "green",
      ...Object.fromEntries(counts.map((name) => [name, 1])),
    },
    "/_cluster/settings": { defaults, persistent: {}, transient: {} },
    "/_cluster/pending_tasks": { tasks: [] },
    "/_nodes/stats": stats(),
    "/_tasks": { tasks: [] },
    "/_alias": {},
    ...changes,
  };
  const { call, requests } = await against((response, { url }) => {
    const mappings = () =>
      Object.fromEntries(
        decodeURIComponent(url.split("/")[1])
          .split(",")
          .map((name) => [name, { mappings: {} }]),
      );
    const found = Object.entries(replies).find(([path]) => url.startsWith(path))?.[1] ?? mappings();
    const reply = Array.isArray(found) ? found.shift() : found;
    json(reply, reply.error ? reply.status : 200)(response);
  });
  return { ...(await call("os.diagnostics")), requests };
}

it("does not give an all-clear if a check was refused", async () => {
  const error = { type: "security_exception", reason: "no permissions for [cluster:monitor/nodes/stats]" };
  expect(await diagnosisWith({ "/_nodes/stats": { error, status: 403 } })).toMatchObject({
    partial: expect.stringMatching(/disk watermarks.*no permissions/),
    meaning: expect.stringContaining("not known whether the cluster is healthy"),
    findings: [],
    checked: expect.not.arrayContaining(["heap"]),
    notChecked: [{ checks: expect.arrayContaining(["heap"]), reason: expect.stringContaining("no permissions") }],
  });
});

it("does not count the indices as checked on a node that has never joined a cluster", async () => {
  const global = { 1: { description: "state not recovered / initialized", levels: ["read", "write"] } };
  expect(
    await diagnosisWith({ "/_cluster/state/master_node": { ...state({ global }), master_node: null } }),
  ).toMatchObject({
    findings: [{ check: "cluster manager" }, { cause: expect.stringContaining("has not formed") }],
    checked: expect.not.arrayContaining(["field limits"]),
  });
});

it("fails if it could check nothing, unless the reason is a cause in itself", async () => {
  expect(await (await against(json({}, 502))).failure("os.diagnostics")).toContain("answered 502");
  const { call } = await against(json({ error: { type: "master_not_discovered_exception", reason: null } }, 503));
  expect(await call("os.diagnostics")).toMatchObject({ status: "unknown", findings: [{ check: "cluster manager" }] });
});

it.each([
  ["a heap that stays full", { jvm: heap(88) }, { jvm: heap(89) }, [{ check: "heap", node: "one" }]],
  ["a heap that was full for a moment", { jvm: heap(95) }, { jvm: heap(30) }, []],
  [
    "rejections that go on",
    { thread_pool: { search: { rejected: 5 } } },
    { thread_pool: { search: { rejected: 9 } } },
    [{ severity: "critical" }],
  ],
  [
    "rejections that have stopped",
    { thread_pool: { search: { rejected: 5 } } },
    { thread_pool: { search: { rejected: 5 } } },
    [{ severity: "past" }],
  ],
])("reads a node twice to judge %s", async (_what, first, second, expected) => {
  expect((await diagnosisWith({ "/_nodes/stats": [stats(first), stats(second)] })).findings).toMatchObject(expected);
});

it("names the highest watermark that the fullest disk is over", async () => {
  const data = [50, 8].map((free) => ({ total_in_bytes: 100, available_in_bytes: free }));
  expect((await diagnosisWith({ "/_nodes/stats": stats({ fs: { data } }) })).findings).toMatchObject([
    { problem: "A disk is over the high watermark", evidence: expect.stringContaining("92% full") },
  ]);
});

it.each([
  ["75%", 250],
  ["0.75", 250],
  ["20b", 20],
  ["1.5KB", 1536],
  ["2g", 2 ** 31],
])("reads the watermark %s", (watermark, bytes) => {
  expect(bytesToKeepFree(watermark, 1000)).toBe(bytes);
});

it("names slow tasks and a queue at the cluster manager, but neither children nor persistent tasks", async () => {
  const task = (id, action, more) => ({
    node: "a",
    id,
    action,
    running_time_in_nanos: 9e10,
    cancellable: true,
    ...more,
  });
  const { findings } = await diagnosisWith({
    "/_tasks": {
      tasks: [
        task(1, "search"),
        task(2, "search[phase/query]", { parent_task_id: "a:1" }),
        task(3, "replication[c]"),
        task(4, "forcemerge", { cancellable: false }),
        task(5, "search", { running_time_in_nanos: 1e9 }),
      ],
    },
    "/_cluster/pending_tasks": { tasks: [{ priority: "HIGH", source: "put-mapping", time_in_queue_millis: 60_000 }] },
  });
  expect(findings.map(({ check, remedy }) => [check, remedy?.arguments.id])).toEqual([
    ["long-running tasks", "a:1"],
    ["long-running tasks", undefined],
    ["pending tasks", undefined],
  ]);
});

it("on a large cluster, shows the newest blocked indices and every other kind, and says what it left out", async () => {
  const names = Array.from({ length: 1200 }, (_, age) => `application-logs-${age}`);
  const blocked = Object.fromEntries(
    names.toReversed().map((name) => [name, { 8: { description: "", levels: ["write"] } }]),
  );
  const { findings, findingsLeftOut, partial, requests } = await diagnosisWith({
    "/_cluster/state/master_node": state({ indices: blocked }),
    "/_cluster/state/metadata": { cluster_name: "shop", metadata: { indices: indices(names) } },
    "/_cluster/settings": { defaults, persistent: { "cluster.routing.allocation.enable": "none" }, transient: {} },
  });
  expect([findings[0].index, findings.at(-1).check, findingsLeftOut]).toEqual([names[0], "allocation setting", 1181]);
  expect(partial).toContain("newest 1000 of 1200");
  expect(Math.max(...requests.map(({ url }) => url.length))).toBeLessThan(4000);
});
