import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { Client as OldClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as OldTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { BelayError, defineTool } from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, it, onTestFinished } from "vitest";
import { eventsIn, expertWith, startService } from "../service.ts";

const [ADA, BOB] = ["key-of-ada-0123456789", "key-of-bob-0123456789"];
const auth = {
  apiKeys: [
    { key: ADA, tenant: "acme", user: "ada" },
    { key: BOB, tenant: "bolt", user: "bob" },
  ],
};
const info = { name: "test", version: "1" };

/** The expert calls the tool that the message names. `hold` runs until the test calls its entry in `held`. */
async function start(options: Parameters<typeof startService>[0] = {}) {
  const held: (() => void)[] = [];
  const tools = [
    defineTool({
      name: "look",
      description: "",
      readOnly: true,
      run(_args, ctx) {
        ctx.progress({ progress: 1, total: 2 });
        ctx.progress({ message: "nearly there" });
        return { tenant: ctx.tenant };
      },
    }),
    defineTool({ name: "hold", description: "", run: () => new Promise<void>((resolve) => held.push(resolve)) }),
    defineTool({ name: "wipe", description: "", approval: true, run: () => "wiped" }),
  ];
  const model = scriptedModel(({ messages }) => {
    const { role, content = "" } = messages.at(-1) ?? {};
    if (content === "fail") return new BelayError("model_unavailable", "the provider is down");
    return role === "user" ? { calls: [{ name: content }] } : `Done after ${messages.length} messages.`;
  });
  const experts = [expertWith({ model, tools }), expertWith({ name: "bolts", tenants: ["bolt"] })];
  const service = await startService({ auth, experts, ...options });
  const statuses = async () =>
    (await service.as(ADA).get("/threads")).body.threads.map(({ status }: { status: string }) => status).sort();
  return { ...service, held, statuses };
}

describe.each(["v1", "v2", "v2 without negotiation"])("the %s client", (generation) => {
  async function connect(url: string, key = ADA) {
    const address = new URL("/mcp", url);
    const options = { requestInit: { headers: { authorization: `Bearer ${key}` } } };
    const client =
      generation === "v1"
        ? new OldClient(info)
        : new Client(info, generation === "v2" ? { versionNegotiation: { mode: "auto" } } : {});
    onTestFinished(() => client.close());
    if (client instanceof OldClient) await client.connect(new OldTransport(address, options));
    else await client.connect(new StreamableHTTPClientTransport(address, options));
    // Once it has the list, a client checks each result against its tool's output schema.
    const { tools } = await client.listTools();
    const call = async (args: Record<string, unknown>, more = {}, name = "probe") => {
      const params = { name, arguments: args };
      const result =
        client instanceof OldClient ? client.callTool(params, undefined, more) : client.callTool(params, more);
      return JSON.parse(JSON.stringify(await result));
    };
    return { client, tools, call };
  }

  it("is offered the caller's own experts, and can call no other", async () => {
    const { url } = await start();
    const { client, tools, call } = await connect(url);
    if (client instanceof Client)
      expect(client.getNegotiatedProtocolVersion()).toMatch(generation === "v2" ? /^2026/ : /^2025/);
    expect(tools).toMatchObject([{ name: "probe", description: "A probe.", inputSchema: { required: ["message"] } }]);
    expect((await connect(url, BOB)).tools).toMatchObject([{ name: "bolts" }, { name: "probe" }]);
    await expect(call({ message: "look" }, {}, "bolts")).rejects.toMatchObject({ code: -32602 });
    await expect(connect(url, "wrong")).rejects.toThrow(/401|not valid/);
  });

  it("gets text and the reply, and goes on in a thread that is the caller's alone", async () => {
    const { url } = await start();
    const { call } = await connect(url);
    const first = await call({ message: "look", threadId: null });
    const { threadId } = first.structuredContent;
    expect(first).toMatchObject({
      isError: false,
      content: [{ text: "Done after 3 messages." }, { text: `threadId: ${threadId}` }],
      structuredContent: { status: "completed", toolCalls: [{ name: "look", data: { tenant: "acme" } }] },
    });
    expect((await call({ message: "look", threadId })).content[0].text).toBe("Done after 7 messages.");
    const other = await (await connect(url, BOB)).call({ message: "look", threadId });
    expect(other.content[0].text).toBe("Done after 3 messages.");
  });

  it("is told of an argument that the expert does not take, and starts no thread", async () => {
    const { url, statuses } = await start();
    const { call } = await connect(url);
    expect(await call({ message: "look", thread_id: "t" })).toMatchObject({
      isError: true,
      content: [{ text: expect.stringMatching(/"thread_id"; did you mean "threadId"/) }],
    });
    expect(await call({ message: "look", tenant: "bolt" })).toMatchObject({ isError: true });
    expect(await statuses()).toEqual([]);
  });

  it("is told of progress, which only ever rises", async () => {
    const { call } = await connect((await start()).url);
    const reports: object[] = [];
    await call({ message: "look", threadId: "t" }, { onprogress: (report: object) => reports.push(report) });
    const messages = ["probe is at work in thread t", "Calling look", "1 of 2", "nearly there", "look: ok"];
    expect(reports).toMatchObject(messages.map((message, index) => ({ message, progress: index + 1 })));
  });

  it("reads of gaps, of a pause and where to answer it, of a failed run and of bad arguments", async () => {
    const { url } = await start();
    const { call } = await connect(url);
    expect((await call({ message: "guess" })).content[0].text).toMatch(/Gaps in this answer.*\n- `guess`: \[invalid\]/);
    const paused = await call({ message: "wipe", threadId: "a/b" });
    expect(paused).toMatchObject({ isError: false, structuredContent: { status: "interrupted", interrupts: [{}] } });
    expect(paused.content[0].text).toContain(`<${url}/#/threads/a%2Fb>`);
    expect(paused.content[0].text).toContain(`POST ${url}/api/v1/threads/a%2Fb/resume`);
    expect(await call({ message: "fail" })).toMatchObject({
      isError: true,
      content: [{ text: "The run failed (model_unavailable): the provider is down" }, {}],
    });
    expect(await call({})).toMatchObject({
      isError: true,
      content: [{ text: "[invalid_request] message: is required" }],
    });
  });

  it("cancels its own call, and not another client's of the same number", async () => {
    const { url, held, statuses } = await start();
    const [one, other] = [await connect(url), await connect(url)];
    const kept = other.call({ message: "hold" });
    await expect.poll(() => held).toHaveLength(1);
    const stop = new AbortController();
    const cancelled = one.call({ message: "hold" }, { signal: stop.signal });
    await expect.poll(() => held).toHaveLength(2);
    stop.abort();
    await expect(cancelled).rejects.toThrow();
    await expect.poll(statuses).toEqual(["cancelled", "running"]);
    held[0]?.();
    expect((await kept).structuredContent.status).toBe("completed");
  });
});

describe("the endpoint", () => {
  const headers = { accept: "application/json, text/event-stream", "mcp-session-id": "from-another-replica" };
  const say = (message: string) => ({
    jsonrpc: "2.0",
    id: 1,
    method: "tools/call",
    params: { name: "probe", arguments: { message } },
  });

  it("needs no handshake with this process, and answers a reused request id anew", async () => {
    const { as, statuses } = await start();
    for (const _attempt of [1, 2]) {
      const { text } = await as(ADA).request("POST", "/mcp", say("look"), { headers });
      expect(eventsIn(text)).toMatchObject([{ id: 1, result: { isError: false } }]);
    }
    expect(await statuses()).toEqual(["completed", "completed"]);
  });

  it("takes neither an older client's lost connection nor someone else's word for a cancellation", async () => {
    const { as, held, statuses } = await start();
    const stop = new AbortController();
    const lost = as(ADA).request("POST", "/mcp", say("hold"), { headers, signal: stop.signal });
    await expect.poll(() => held).toHaveLength(1);
    stop.abort();
    await expect(lost).rejects.toThrow();
    const cancel = { jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: 1 } };
    expect((await as(BOB).request("POST", "/mcp", cancel, { headers })).status).toBe(202);
    held[0]?.();
    await expect.poll(statuses).toEqual(["completed"]);
  });

  it("counts each message of a batch, and starts none of a batch that is over the limit", async () => {
    const { as, statuses } = await start({ limits: { requestsPerMinute: 6 } });
    const send = (ids: number[]) =>
      as(ADA).request(
        "POST",
        "/mcp",
        ids.map((id) => ({ ...say("look"), id })),
        { headers },
      );
    expect((await send([1, 2, 3])).events).toHaveLength(3);
    expect(await statuses()).toHaveLength(3);
    expect(await send([4, 5, 6])).toMatchObject({ status: 429, events: [] });
  });

  it("takes a cancellation that comes in a batch", async () => {
    const { as, held, statuses } = await start();
    const holding = as(ADA).request("POST", "/mcp", say("hold"), { headers });
    await expect.poll(() => held).toHaveLength(1);
    const cancel = { jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: 1 } };
    await as(ADA).request("POST", "/mcp", [cancel], { headers });
    await holding;
    expect(await statuses()).toEqual(["cancelled"]);
  });

  it("is behind the same checks as every other route", async () => {
    const { request } = await start({ auth: undefined, limits: { bodyBytes: 200, requestsPerMinute: 3 } });
    const post = async (body: unknown, more = {}) =>
      (await request("POST", "/mcp", body, { headers: { ...headers, ...more } })).status;
    expect(await post(say("look"), { origin: "https://elsewhere.example" })).toBe(403);
    expect(await post(say("x".repeat(200)))).toBe(413);
    expect(await post("{")).toBe(400);
    expect(await post({ not: "JSON-RPC" })).toBe(400);
    expect(await post(say("look"))).toBe(429);
    expect((await request("GET", "/mcp")).status).toBe(405);
  });
});
