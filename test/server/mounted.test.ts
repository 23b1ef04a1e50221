import { defineTool } from "belay";
import express, { type RequestHandler } from "express";
import { describe, expect, it } from "vitest";
import { plan, planningModel } from "../harness.ts";
import { listen } from "../listen.ts";
import { clientOf, expertWith, startService } from "../service.ts";

const CHAT = "/api/v1/experts/probe/chat";
const nested = (depth: number) => `{"message": "hi", "context": ${'{"a":'.repeat(depth - 1)}1${"}".repeat(depth - 1)}}`;
const withLongId = `{"message": ${JSON.stringify(plan([{ name: "id" }]))}, "context": {"id": 9007199254740993}}`;

async function mount(...before: RequestHandler[]) {
  const id = defineTool({ name: "id", description: "", run: (_args, ctx) => `id ${ctx.context.id}` });
  const experts = [expertWith({ model: planningModel(), tools: [id] })];
  const { belay } = await startService({ experts, limits: { bodyBytes: 80_000, jsonDepth: 8 } });
  const { url } = await listen(express().use("/ops/belay", ...before, belay.handler));
  return { url, ...clientOf(`${url}/ops/belay`) };
}

describe.each([
  ["express.json", [express.json(), express.urlencoded()]],
  ["express.raw", [express.raw({ type: "*/*" })]],
  ["express.text", [express.text({ type: "*/*" })]],
  ["no parser", []],
])("under a prefix, behind %s", (name, parsers) => {
  it("serves every face, and a request with no body", async () => {
    const { chat, request } = await mount(...parsers);
    expect((await chat("hé", { threadId: "t" })).body.status).toBe("completed");
    expect((await request("POST", "/api/v1/threads/t/cancel")).body).toEqual({ threadId: "t", cancelled: false });
    const messages = [{ role: "user", content: "hi" }];
    expect((await request("POST", "/v1/chat/completions", { model: "probe", messages })).status).toBe(200);
    const headers = { accept: "application/json, text/event-stream" };
    const list = await request("POST", "/mcp", { jsonrpc: "2.0", id: 1, method: "tools/list" }, { headers });
    expect(list.events).toMatchObject([{ result: { tools: [{ name: "probe" }] } }]);
  });

  it("keeps the checks of type, size and depth", async () => {
    const { request } = await mount(...parsers);
    const form = { headers: { "content-type": "application/x-www-form-urlencoded" } };
    const chunked = { body: new Blob([`{"message": "${"x".repeat(80_000)}"}`]).stream(), duplex: "half" as const };
    expect((await request("POST", CHAT, "message=hi", form)).status).toBe(415);
    expect((await request("POST", CHAT, undefined, chunked)).body.detail).toContain("limits.bodyBytes");
    expect((await request("POST", CHAT, nested(8))).status).toBe(200);
    for (const depth of [9, 12_000])
      expect((await request("POST", CHAT, nested(depth))).body.detail).toContain("limits.jsonDepth");
  });

  it("never passes a rounded integer on", async () => {
    const { status, text } = await (await mount(...parsers)).request("POST", CHAT, withLongId);
    const expected = name === "express.json" ? [400, "send it as a string"] : [200, "id 9007199254740993"];
    expect([status, text]).toEqual([expected[0], expect.stringContaining(String(expected[1]))]);
  });
});

it("says so if the body was read and not kept", async () => {
  const { chat } = await mount((req, _res, next) => void req.resume().on("end", next));
  expect((await chat("hi")).body).toMatchObject({
    status: 500,
    detail: expect.stringContaining("mount belay.handler"),
  });
});

it("names its prefix in the API's description, and gives the console an address that ends in a slash", async () => {
  const { url, request } = await mount();
  expect((await request("GET", "/openapi.json")).body.servers).toEqual([{ url: "/ops/belay" }]);
  expect((await fetch(`${url}/ops/belay`)).url).toBe(`${url}/ops/belay/`);
});
