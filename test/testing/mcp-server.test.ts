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

it.each([
  [{}, "interrupted", "completed"],
  [{ readOnly: false }, "interrupted", "completed"],
  [{ destructive: true }, "interrupted", "interrupted"],
  [{ destructive: false }, "completed", "completed"],
  [{ readOnly: true }, "completed", "completed"],
])("leaves the run of a tool with %j %s if it is strict, and otherwise %s", async (hints, ...statuses) => {
  for (const [index, strict] of [true, undefined].entries()) {
    const server = await faulty({ strict, tools: { act: { ...hints, run: () => "done" } } });
    expect((await connect(server.entry).call("act")).status).toBe(statuses[index]);
    expect(server.calls).toHaveLength(statuses[index] === "completed" ? 1 : 0);
  }
});

it("applies a zod schema's defaults and refinements if it is strict", async () => {
  const schema = z.object({
    index: z.string().refine((name) => name !== "*", "is too wide"),
    size: z.int().default(10),
  });
  const server = await faulty({ strict: true, tools: { search: { readOnly: true, schema, run: (args) => args } } });
  const { call } = connect(server.entry);
  expect((await call("search", { index: "logs" })).data).toEqual({ index: "logs", size: 10 });
  expect(await call("search", { index: "*" })).toMatchObject({
    outcome: "error",
    text: expect.stringContaining("too wide"),
  });
  expect(server.calls).toHaveLength(1);
});

it("refuses a misspelt option, with which a test would prove something else", async () => {
  const drop = { destructiv: true, run: () => "" };
  await expect(testMcpServer({ tools: { drop } })).rejects.toThrow('did you mean "destructive"?');
});
