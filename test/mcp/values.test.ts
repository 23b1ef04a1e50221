import { LongInteger } from "belay";
import { describe, expect, it } from "vitest";
import { connect, connectInService } from "./harness.ts";
import { faulty, KINDS } from "./servers.ts";
import { result, said, textServer } from "./text-server.ts";

const DIGITS = "7340032118845512193";
const ID = new LongInteger(DIGITS);
const INT64 = `{"type":"integer","maximum":9223372036854775807}`;
const nested = (depth) => `${"[".repeat(depth)}${DIGITS}${"]".repeat(depth)}`;

describe.each(KINDS)("over %s", (kind) => {
  it("a long integer keeps its digits in arguments, injected values and results", async () => {
    const schema = `{"properties":{"id":${INT64},"org":${INT64}}}`;
    const server = await textServer(kind, ({ id }) => result(id, `{"structuredContent":{"n":${DIGITS}}}`), { schema });
    const { call } = connect({ ...server.entry, inject: { org: "context.org" } });
    const reply = await call("write", { id: ID }, { context: { org: ID } });
    expect(server.received[0]).toContain(`"arguments":{"id":${DIGITS},"org":${DIGITS}}`);
    expect(reply).toMatchObject({ outcome: "ok", text: `{"n":${DIGITS}}`, data: { n: ID } });
    expect((await call("write", { id: new LongInteger("9223372036854775808") })).outcome).toBe("invalid");
  });

  it("a long integer keeps its digits in a form and its answer", async () => {
    const form = `{"message":"Which?","requestedSchema":{"type":"object","properties":{"id":${INT64},"or":{"type":"integer","default":${DIGITS}}}}}`;
    const question = `"method":"elicitation/create","params":${form}`;
    let finish: () => void;
    const server = await textServer(kind, ({ id, method, params }, send) => {
      if (params?.inputResponses) return said(id, "done");
      if (!method) return finish();
      if (kind.startsWith("modern"))
        return result(id, `{"resultType":"input_required","inputRequests":{"q":{${question}}}}`);
      finish = () => void send(said(id, "done"));
      return `{"jsonrpc":"2.0","id":"q",${question}}`;
    });
    const { call, answer } = connect(server.entry);
    expect((await answer(await call("write"), { id: ID })).text).toBe("done");
    expect(server.received[1]).toContain(`"content":{"or":${DIGITS},"id":${DIGITS}}`);
  });

  it("NaN and Infinity are read as words", async () => {
    const json = `{"structuredContent":{"a":NaN,"b":[Infinity,-Infinity],"c":"NaN \\" NaN"}}`;
    const { call } = connect((await textServer(kind, ({ id }) => result(id, json))).entry);
    expect((await call("read")).data).toEqual({ a: "NaN", b: ["Infinity", "-Infinity"], c: 'NaN " NaN' });
  });

  it("a reply that cannot be read fails its call, which would otherwise wait for an hour", async () => {
    const replies = [
      (id) => result(id, `{"a":undefined}`),
      (id) => `{"result":{"a":1,},"jsonrpc":"2.0","id":${id}}`,
      () => `{"result":{"content":[{"type":"te`,
      (id) => `{"id":${id},"result":"done"}`,
    ];
    const server = await textServer(kind, ({ id, params }) => replies[params.arguments.n](id));
    const { call } = connect({ ...server.entry, timeoutMs: 3_600_000 });
    for (const n of replies.keys())
      expect(await call("write", { n })).toMatchObject({ outcome: "unknown", attempts: 1 });
  });

  it("a reply that nests too deeply fails its call, and names the limit", async () => {
    const replies = [
      (id) => result(id, `{"structuredContent":{"a":${nested(20_000)}}}`),
      (id) => `{"jsonrpc":"2.0","id":${id},"error":{"code":-32602,"message":"no","data":${nested(20_000)}}}`,
    ];
    const { call } = connect((await textServer(kind, ({ id, params }) => replies[params.arguments.n](id))).entry);
    for (const n of replies.keys()) {
      const text = expect.stringMatching(/limit of 500 levels.*Do not repeat/s);
      expect(await call("write", { n })).toMatchObject({ status: "completed", outcome: "unknown", text });
    }
  });
});

describe.each(["stdio", "sse", "http"])("over %s, one tenant's", (kind) => {
  it.each([
    ["oversized", `{"result":{"a":"${"x".repeat(400_000)}"}}`, "limit of 100000 bytes"],
    ["broken", `{"result":{"a":`, "not valid JSON-RPC"],
  ])("%s reply leaves another's write alone", async (_what, reply, why) => {
    let finish: () => void;
    const server = await textServer(kind, async ({ id, params }, send) => {
      if (params.name === "write") return new Promise((resolve) => (finish = () => resolve(said(id, "written"))));
      send(reply);
      finish();
    });
    const { call, status } = await connectInService(server.entry, { limits: { mcpMessageBytes: 100_000 } });
    const write = call("write", {}, { tenant: "globex" });
    await expect.poll(() => finish).toBeDefined();
    expect((await call("read", {}, { tenant: "acme" })).text).toContain(why);
    expect(await write).toMatchObject({ outcome: "ok", text: "written" });
    expect(status()).toMatchObject({ state: "connected", refreshes: 0 });
  });
});

it("skips a notification, a stray reply and a log line that cannot be used, and reads the reply after them", async () => {
  const server = await textServer("stdio", ({ id }, send) => {
    send(`{"jsonrpc":"2.0","method":"notifications/message","params":{"data":${nested(20_000)}}}`);
    send(result("stray", nested(20_000)));
    send(`{"jsonrpc":"2.0","method":"notifications/message","params":{`);
    send(`{"id":${id},"level":"info","error":"none"}`);
    return said(id, "done");
  });
  expect((await connect(server.entry).call("write")).text).toBe("done");
});

it("refuses a long integer for a parameter that must go in a header", async () => {
  const schema = `{"properties":{"id":{"type":"integer","x-mcp-header":"Id"}}}`;
  const server = await textServer("modern http", ({ id }) => said(id, "done"), { schema });
  const { text } = await connect(server.entry).call("write", { id: ID });
  expect(text).toContain(`"id" in a header, which cannot hold ${DIGITS}`);
  expect(server.received).toEqual([]);
});

it("keeps digits through the test server", async () => {
  const server = await faulty({ tools: { echo: { run: (args) => args } } });
  expect(await connect(server.entry).call("echo", { id: ID })).toMatchObject({
    text: `{"id":${DIGITS}}`,
    data: { id: ID },
  });
  expect(server.calls[0].arguments).toEqual({ id: ID });
});
