import { describe, expect, it } from "vitest";
import { connect, contextOf } from "./harness.ts";
import { rawServer } from "./servers.ts";

const READ = { readOnlyHint: true };
const object = (properties, required = []) => ({ type: "object", properties, required });
const tool = (name, annotations = READ, inputSchema = object({})) => ({ name, annotations, inputSchema });

/** A server that lists `tools`, and answers each call with the parameters that it got. */
async function offering(tools, settings = {}, options = {}) {
  const server = await rawServer({
    "tools/list": () => ({ tools }),
    "tools/call": ({ params }) => ({ structuredContent: params }),
  });
  return { server, ...connect({ ...server.entry, ...settings }, options) };
}

describe("names", () => {
  it("get a hash only for a clash or for their length, and each reaches its own tool", async () => {
    const remote = ["os.nodes", "os.health", "os_health", "long ".repeat(20)];
    const { mcp } = await offering(remote.map((name) => tool(name)));
    const tools = await mcp.getTools();
    expect(tools.map(({ name }) => /_[0-9a-f]{8}$/.test(name) || name)).toEqual(["ops__os_nodes", true, true, true]);
    const results = await Promise.all(tools.map((tool) => tool.call({}, contextOf())));
    expect(results.map(({ data }) => data.name)).toEqual(remote);
  });

  it("are kept apart between servers", async () => {
    const { server } = await offering([tool("b"), tool("a__b")]);
    const names = await connect(server.entry, { servers: { ops__a: server.entry } }).names();
    expect(new Set(names).size).toBe(4);
  });
});

describe("a listing", () => {
  it.each([
    ["that has an end", { "": "1", 1: "2" }],
    ["whose cursor stands still", { "": "1", 1: "2", 2: "2" }],
    ["whose cursor goes round", { "": "1", 1: "2", 2: "1" }],
  ])("%s is read to its last page", async (_name, next) => {
    const server = await rawServer({
      "tools/list": ({ params: { cursor = "" } }) => ({
        tools: [tool(`a${cursor}`), tool(`b${cursor}`)],
        nextCursor: next[cursor],
      }),
    });
    expect(await connect(server.entry).names()).toEqual(
      ["a", "b", "a1", "b1", "a2", "b2"].map((name) => `ops__${name}`),
    );
  });

  it("loses only its malformed tools, each with a warning", async () => {
    const odd = {
      name: "odd",
      description: null,
      annotations: "none",
      inputSchema: { anyOf: [object({})] },
      outputSchema: 7,
    };
    const { names, logs } = await offering([tool("good"), null, { inputSchema: {} }, tool("bad", READ, "text"), odd]);
    expect(await names()).toEqual(["ops__good", "ops__odd"]);
    expect(logs.filter(({ message }) => message.includes("malformed"))).toHaveLength(3);
  });

  it("is narrowed by patterns, and a pattern that matches nothing is named", async () => {
    const listed = ["os.health", "os.delete", "repo/read", "other"].map((name) => tool(name));
    const { names, logs } = await offering(listed, {
      tools: { include: ["os.*", "repo*"], exclude: ["ops__os_delete", "typo"] },
    });
    expect(await names()).toEqual(["ops__os_health", "ops__repo_read"]);
    expect(logs).toContainEqual(expect.objectContaining({ patterns: ["typo"] }));
  });
});

describe("arguments", () => {
  it("are checked against the server's schema, unless that cannot be compiled", async () => {
    const { call } = await offering([
      tool("strict", READ, object({ n: { type: "number" } })),
      tool("broken", READ, object({ n: { $ref: "#/nowhere" } })),
    ]);
    expect(await call("strict", { n: "one" })).toMatchObject({ outcome: "invalid", attempts: 0 });
    expect(await call("broken", { n: "one" })).toMatchObject({ outcome: "ok" });
  });
});

describe("safety", () => {
  const listed = [
    tool("read"),
    tool("add", { destructiveHint: false, idempotentHint: true }),
    tool("drop", { destructiveHint: true }),
    tool("bare", null),
  ];

  it.each([
    [undefined, ["drop", "bare"]],
    ["writes", ["add", "drop", "bare"]],
    ["never", []],
    [["r*"], ["read"]],
    [
      ["add", "dorp"],
      ["add", "drop", "bare"],
    ],
  ])("under approval %j, asks for %j", async (approval, asked) => {
    const { mcp, status } = await offering(listed, { approval });
    await mcp.init();
    expect(status().tools.flatMap((tool) => (tool.needsApproval ? tool.remoteName : []))).toEqual(asked);
  });

  it("tells the approver that a tool has no annotations, with no advice for the operator", async () => {
    const { call } = await offering(listed, { approverRole: "lead" });
    const { interrupts } = await call("bare");
    const text = "Run ops__bare with {}?\nThis tool does not say whether it changes anything.";
    expect(interrupts).toMatchObject([{ role: "lead", text }]);
  });

  it("follows read-only marks and the operator's overrides, never idempotentHint", async () => {
    const overrides = { bare: { readOnly: true, timeoutMs: 5 }, "dr*": { safe: true } };
    const { mcp } = await offering(listed, { timeoutMs: 9, tools: { overrides } });
    expect((await mcp.getTools()).map(({ safe, timeoutMs }) => [safe, timeoutMs])).toEqual([
      [true, 9],
      [false, 9],
      [true, 9],
      [true, 5],
    ]);
  });
});

describe("injected parameters", () => {
  const scoped = object({ query: { type: "string" }, tenant_id: { type: "string" } }, ["tenant_id"]);
  const inject = { tenant_id: "tenant" };

  it.each([
    ["at the root", scoped],
    ["in a union", { anyOf: [scoped, object({ id: {} }, ["id"])] }],
    ["behind a reference", { $ref: "#/$defs/input", $defs: { input: scoped } }],
  ])("%s are hidden from the model and written last", async (_where, schema) => {
    const { call, tool: find } = await offering([tool("search", READ, schema)], { inject });
    expect(JSON.stringify((await find("search")).parameters)).not.toContain("tenant_id");
    const { data } = await call(
      "search",
      { query: "q", tenant_id: 666 },
      { tenant: "acme", context: { tenant: "forged" } },
    );
    expect(data.arguments).toEqual({ query: "q", tenant_id: "acme" });
  });

  it("come from the run's context, and a missing one refuses the call", async () => {
    const { call } = await offering([tool("search", READ, scoped)], { inject: { tenant_id: "context.org.id" } });
    expect((await call("search", {}, { context: { org: { id: "7" } } })).data.arguments).toEqual({ tenant_id: "7" });
    expect(await call("search", { tenant_id: "guess" })).toMatchObject({
      outcome: "unavailable",
      text: expect.stringContaining("context.org.id"),
    });
  });

  it("come from the expert's contextProvider too, below the entry's own", async () => {
    const contextProvider = async (ctx) => ({ query: ctx.user, tenant_id: "overruled" });
    const { call, tool: find } = await offering([tool("search", READ, scoped)], { inject }, { contextProvider });
    expect((await find("search", contextOf())).parameters.properties).toEqual({});
    expect((await call("search", { query: "forged" }, { user: "ann" })).data.arguments).toEqual({
      query: "ann",
      tenant_id: "local",
    });
  });

  it("are not sent to a tool that lacks them, which is named in a warning or withheld", async () => {
    const listed = [tool("search", READ, scoped), tool("global")];
    const { call, logs } = await offering(listed, { inject });
    expect((await call("global", { tenant_id: "forged" })).data.arguments).toEqual({});
    expect(logs).toContainEqual(expect.objectContaining({ tools: ["global"] }));
    expect(await (await offering(listed, { inject, injectRequired: true })).names()).toEqual(["ops__search"]);
  });

  it.each([true, false])("are joined by the caller's identity in _meta only if meta is set: %s", async (meta) => {
    const { attempt } = await offering([tool("read")], { meta });
    const { data } = await attempt("read", {}, contextOf({ meta: { traceparent: "00-1" } }));
    const identity = meta && { "belay/tenant": "local", "belay/user": "local", "belay/thread": "thread" };
    expect(data._meta).toEqual({ progressToken: expect.anything(), traceparent: "00-1", ...identity });
  });
});

describe("a toolkit", () => {
  const schema = object({ query: {}, org: {}, library: {} });
  const contextProvider = ({ tenant }) => ({ org: tenant, library: "all" });

  it("binds the caller's context and the given values, which the model can neither see nor set", async () => {
    const { mcp } = await offering([tool("search", READ, schema)], {}, { contextProvider });
    const ctx = contextOf({ tenant: "acme" });
    const search = (await mcp.getToolkit(ctx, { library: "runbooks" })).get("ops__search");
    expect(search.parameters.properties).toEqual({ query: {} });
    const { data } = await search.call({ query: "q", org: "globex" }, ctx);
    expect(data.arguments).toEqual({ query: "q", org: "acme", library: "runbooks" });
  });

  it.each([{ tenant: "globex" }, { user: "bob" }])("does not run for %j", async (other) => {
    const { mcp } = await offering([tool("search", READ, schema)], {}, { contextProvider });
    const [search] = (await mcp.getToolkit(contextOf())).tools;
    await expect(search.call({}, contextOf(other))).rejects.toMatchObject({ code: "tool_not_run" });
  });
});

describe("a result", () => {
  const words = (text) => ({ type: "text", text });
  const resultOf = async (raw) => connect((await rawServer({ "tools/call": () => raw })).entry).attempt("write");

  it.each([
    ["of plain text has no data", { content: [words("a"), words("b")] }, { text: "a\nb" }],
    [
      "that is only structured reaches the model",
      { content: [], structuredContent: { n: 1 } },
      { text: '{"n":1}', data: { n: 1 } },
    ],
    [
      "in both forms is shown once",
      { content: [words('{ "n": 1 }')], structuredContent: { n: 1 } },
      { text: '{ "n": 1 }', data: { n: 1 } },
    ],
    [
      "with a note beside its data shows both",
      { content: [words("Found 3.")], structuredContent: { free: 3 } },
      { text: 'Found 3.\n{"free":3}', data: { free: 3 } },
    ],
    [
      "whose data repeats its note shows the data",
      { content: [words("ok")], structuredContent: { status: "ok", n: 1 } },
      { text: '{"status":"ok","n":1}', data: { status: "ok", n: 1 } },
    ],
    [
      "whose data only wraps its texts shows the texts",
      { content: [words("a"), words("2")], structuredContent: { result: ["a", 2] } },
      { text: "a\n2", data: { result: ["a", 2] } },
    ],
    [
      "whose data is a number that merely occurs in its note shows both",
      { content: [words("Counted in 10 ms.")], structuredContent: 0 },
      { text: "Counted in 10 ms.\n0", data: 0 },
    ],
    [
      "with empty data shows only its note",
      { content: [words("ok")], structuredContent: {} },
      { text: "ok", data: {} },
    ],
    ["with only fields of its own shows those", { toolResult: { n: 1 } }, { text: '{"toolResult":{"n":1}}' }],
    [
      "with a block of its own shows all of it",
      { content: [{ type: "json", name: "a", data: { n: 1 } }] },
      { text: '{"type":"json","name":"a","data":{"n":1}}' },
    ],
    [
      "with text as bytes shows the text",
      { content: [{ type: "resource", resource: { uri: "a", mimeType: "text/csv", blob: btoa("x,y") } }] },
      {
        text: "[resource: a]\nx,y",
        data: [{ type: "resource", resource: { uri: "a", mimeType: "text/csv" }, bytes: 3 }],
      },
    ],
    ["that is empty says so", {}, { text: "The call succeeded, and returned nothing." }],
    ["that is an error is marked", { isError: true, content: [words("no")] }, { text: "no", outcome: "error" }],
    [
      "in no known form is still shown",
      { content: ["bare", { type: "text", text: 5 }] },
      { text: 'bare\n{"type":"text","text":5}' },
    ],
  ])("%s", async (_name, raw, result) => {
    expect(await resultOf(raw)).toEqual(result);
  });

  it("has stubs for images and other bytes, and base64 only among its images", async () => {
    const base64 = btoa("12345");
    const { images, ...rest } = await resultOf({
      content: [
        { type: "image", mimeType: "image/png", data: base64 },
        { type: "audio", mimeType: "audio/wav", data: base64 },
        { type: "resource", resource: { uri: "file:///a.bin", blob: base64 } },
        { type: "resource", resource: { uri: "file:///a.txt", text: "inside" } },
        { type: "resource_link", uri: "file:///b", name: "b" },
      ],
    });
    expect(images).toEqual([{ mimeType: "image/png", base64 }]);
    expect(rest.text.split("\n")).toEqual([
      "[image: image/png, 5 bytes]",
      "[audio: audio/wav, 5 bytes]",
      "[resource: file:///a.bin, 5 bytes]",
      "[resource: file:///a.txt]",
      "inside",
      "[resource_link: b, file:///b]",
    ]);
    expect(rest.data).toHaveLength(5);
    expect(JSON.stringify(rest)).not.toContain(base64);
  });
});
