import { testMcpServer } from "belay/testing";
import { expect, it } from "vitest";
import { z } from "zod";
import { connect } from "../mcp/harness.ts";
import { faulty } from "../mcp/servers.ts";

const tools = {
  status: { readOnly: true, schema: z.object({ of: z.string() }), run: ({ of }) => ({ [of]: "green" }) },
  ticket: { run: () => "made" },
  drop: { destructive: true, run: () => "dropped" },
  broken: { run: () => Promise.reject(new Error("disk full")) },
};

it("offers its tools with their schemas and safety, and records the calls", async () => {
  const server = await faulty({ tools, auth: true });
  const { call } = connect(server.entry);
  expect(await call("status", { of: "db" })).toMatchObject({ outcome: "ok", data: { db: "green" } });
  expect(await call("status")).toMatchObject({ outcome: "invalid" });
  expect(await call("drop")).toMatchObject({ status: "interrupted" });
  expect(await call("broken")).toMatchObject({ outcome: "error", text: "disk full" });
  expect(server.calls).toEqual([
    { tool: "status", arguments: { of: "db" }, meta: {}, clientId: "test" },
    { tool: "broken", arguments: {}, meta: {}, clientId: "test" },
  ]);
});

it.each([
  [429, "ok", 1],
  [500, "unknown", 0],
  ["lose_reply", "unknown", 1],
  ["hang", "unknown", 1],
])("meets a write with %s, which ends as %s and runs %i times", async (fault, outcome, runs) => {
  const server = await faulty({ tools });
  server.fail(fault);
  const { call } = connect({ ...server.entry, timeoutMs: fault === "hang" ? 200 : undefined });
  expect((await call("ticket")).outcome).toBe(outcome);
  await expect.poll(() => server.calls.length).toBe(runs);
});

it("keeps a fault for the tool that it names, and repeats it as often as asked", async () => {
  const server = await faulty({ tools });
  server.fail("lose_reply", { tool: "status", times: 2 });
  const { call } = connect(server.entry);
  expect(await call("ticket")).toMatchObject({ outcome: "ok", attempts: 1 });
  expect(await call("status", { of: "db" })).toMatchObject({ outcome: "ok", attempts: 3 });
});

it("refuses a misspelt option, with which a test would prove something else", async () => {
  const drop = { destructiv: true, run: () => "" };
  await expect(testMcpServer({ tools: { drop } })).rejects.toThrow('did you mean "destructive"?');
});
