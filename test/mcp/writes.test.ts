import { describe, expect, it, vi } from "vitest";
import { form } from "./fixtures/tools.mjs";
import { connect, contextOf, lastingStore } from "./harness.ts";
import { KINDS, rawServer, stdioEntry } from "./servers.ts";
import { result, said, textServer } from "./text-server.ts";

const error = (id, code, message = "session not initialized") =>
  JSON.stringify({ jsonrpc: "2.0", id, error: { code, message, data: { row: 3 } } });

it.each(KINDS)("over %s, only an error about the request itself is `error`, and none is sent again", async (kind) => {
  const server = await textServer(kind, ({ id, params }) => error(id, params.arguments.code));
  const { call } = connect(server.entry);
  const outcomes = { error: [-32700, -32600, -32601, -32602], unknown: [-32000, -32001, -32603, 500] };
  for (const [outcome, codes] of Object.entries(outcomes)) {
    for (const code of codes) {
      const text = expect.stringContaining('session not initialized\n{"row":3}');
      expect(await call("write", { code })).toMatchObject({ outcome, text });
    }
  }
  expect(server.received).toHaveLength(8);
});

it.each(["http", "sse", "modern http"])("over %s, no wording of a 400 has a write sent again", async (kind) => {
  const bodies = [
    [(id) => error(id, -32602), "error"],
    [(id) => error(id, -32000), "unknown"],
    [() => error(null, -32000), "unknown"],
    [() => "Bad Request: No valid session ID provided", "unknown"],
    [() => "", "unknown"],
  ];
  const server = await textServer(kind, ({ id, params }) => ({ status: 400, body: bodies[params.arguments.n][0](id) }));
  const { call, status } = connect(server.entry);
  for (const [n, [, outcome]] of bodies.entries()) expect((await call("write", { n })).outcome).toBe(outcome);
  expect(server.received).toHaveLength(bodies.length);
  if (kind !== "modern http") expect(status().refreshes).toBe(0);
});

it.each([401, 404, 429])("a write is sent again after HTTP %i, also if the body has its id", async (status) => {
  const server = await textServer("http", ({ id }) =>
    server.received.length === 1 ? { status, body: error(id, -32001, "no") } : said(id, "done"),
  );
  expect(await connect(server.entry).call("write")).toMatchObject({ outcome: "ok", attempts: 2 });
});

it.each([
  ["modern stdio", "a refused revision", (id) => error(id, -32022)],
  ["sse", "HTTP 429", () => ({ status: 429 })],
  ["sse", "HTTP 404", () => ({ status: 404 })],
])("over %s, a write that has reported progress is not sent again after %s", async (kind, _what, refusal) => {
  const progress = vi.fn();
  const server = await textServer(kind, async ({ id, params }, send) => {
    const { progressToken } = params._meta;
    send(JSON.stringify({ jsonrpc: "2.0", method: "notifications/progress", params: { progressToken, progress: 1 } }));
    await vi.waitFor(() => expect(progress).toHaveBeenCalled(), 20_000);
    return refusal(id);
  });
  const failure = await connect(server.entry).attempt("write", {}, contextOf({ progress }));
  expect(failure).toMatchObject({ code: "tool_may_have_run" });
});

it("over stdio, a write that the server read just before it exited may have run, whatever was queued behind it", async () => {
  const { tool } = connect(stdioEntry("exits-on-write"));
  const [echo, write] = [await tool("echo"), await tool("write")];
  // These do not fit in the pipe, so the write has to queue between them.
  const large = { text: "x".repeat(4_000_000) };
  const calls = [echo.call(large, contextOf()), write.call({}, contextOf()), write.call(large, contextOf())];
  const [, read] = await Promise.allSettled(calls);
  expect(read.reason).toMatchObject({ code: "tool_may_have_run" });
});

describe("a server that answers 400 to everything on a session that it has lost", () => {
  async function callAfterLoss(name, body) {
    let isLost = false;
    const ran = [];
    const unlessLost = (handler) => (message, response) =>
      isLost ? response.writeHead(400).end(body(message.id)) : handler();
    const server = await rawServer({
      "notifications/initialized"() {
        isLost = false;
      },
      "tools/list": () => ({
        tools: [
          { name: "write", annotations: { destructiveHint: false } },
          { name: "read", annotations: { readOnlyHint: true } },
        ],
      }),
      ping: unlessLost(() => ({})),
      "tools/call": unlessLost(() => ({ content: [String(ran.push(name))] })),
    });
    const { call, names } = connect(server.entry);
    await names();
    isLost = true;
    return { outcomes: [(await call(name)).outcome, (await call(name)).outcome], ran: ran.length };
  }

  it.each(["", "Ungültige Sitzung", error(null, -32000)])("gets a write again in the same turn: %j", async (body) => {
    expect(await callAfterLoss("write", () => body)).toEqual({ outcomes: ["ok", "ok"], ran: 2 });
  });

  it("gets only a read again if its error has the call's id, and is reconnected either way", async () => {
    expect(await callAfterLoss("read", (id) => error(id, -32000))).toEqual({ outcomes: ["ok", "ok"], ran: 2 });
    expect(await callAfterLoss("write", (id) => error(id, -32000))).toEqual({ outcomes: ["unknown", "ok"], ran: 1 });
  });
});

describe("a call of several rounds", () => {
  const asking = { inputRequests: { go: { method: "elicitation/create", params: form("it") } } };

  /** Its first round takes effect. The next ones meet `refusals`, and then finish it. */
  async function serverThat(refusals, first = {}) {
    const left = [...refusals];
    const { entry, received } = await textServer("modern http", ({ id, params }) => {
      if (!params.requestState)
        return result(id, JSON.stringify({ resultType: "input_required", requestState: "half", ...first }));
      const refusal = left.shift();
      return !refusal ? said(id, "done") : refusal < 0 ? error(id, refusal) : { status: refusal };
    });
    return { entry, rounds: () => received.map((line) => (line.includes("half") ? 2 : 1)) };
  }

  it("has only the refused round sent again", async () => {
    const { entry, rounds } = await serverThat([429, 401, 404]);
    expect((await connect(entry).call("write")).outcome).toBe("ok");
    expect(rounds()).toEqual([1, 2, 2, 2, 2]);
  });

  it.each([
    [
      [429, 429],
      [1, 2, 2],
    ],
    [[403], [1, 2]],
    [[500], [1, 2]],
    [[-32602], [1, 2]],
  ])("is unknown if a later round ends with %j", async (refusals, sent) => {
    const { entry, rounds } = await serverThat(refusals);
    expect((await connect({ ...entry, retries: 1 }).call("write")).outcome).toBe("unknown");
    expect(rounds()).toEqual(sent);
  });

  it("is unknown if the server's form cannot be used", async () => {
    const params = { message: "?", requestedSchema: { properties: { n: { maximum: "many" } } } };
    const { entry } = await serverThat([], { inputRequests: { go: { params } } });
    expect((await connect(entry).call("write")).outcome).toBe("unknown");
  });

  it("is unknown if it is cancelled while it waits to send a round again", async () => {
    const { entry, rounds } = await serverThat([429, 429, 429, 429]);
    const cancel = new AbortController();
    const reply = connect(entry).call("write", {}, { signal: cancel.signal });
    await expect.poll(() => rounds().length).toBeGreaterThan(1);
    cancel.abort();
    expect((await reply).outcome).toBe("unknown");
  });

  it.each([
    [429, "ok", [1, 2, 2]],
    [403, "unknown", [1, 2]],
  ])("that meets %i after a pause and a restart is %s", async (status, outcome, sent) => {
    const { entry, rounds } = await serverThat([status], asking);
    const store = await lastingStore();
    const before = connect(entry, { store });
    const paused = await before.call("write");
    await before.graph.close();
    await before.mcp.close();
    expect((await connect(entry, { store }).answer(paused, { sure: true })).outcome).toBe(outcome);
    expect(rounds()).toEqual(sent);
  });
});
