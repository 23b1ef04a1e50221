import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { defineTool } from "belay";
import { scriptedModel } from "belay/testing";
import { expect, it, onTestFinished } from "vitest";
import { assemble } from "../../src/belay.ts";
import { LOCAL_IDENTITY } from "../../src/core/context.ts";
import { expertsServer } from "../../src/server/mcp/experts-server.ts";
import { StdioTransport } from "../../src/server/mcp/stdio-transport.ts";
import { LongInteger } from "../../src/util/json-text.ts";
import { gate } from "../harness.ts";
import { expertWith, projectFolder } from "../service.ts";

const rpc = (id: number, method: string, params?: object) => JSON.stringify({ jsonrpc: "2.0", id, method, params });
const call = (id: number, args: object, _meta?: object) =>
  rpc(id, "tools/call", { name: "probe", arguments: args, _meta });

/** Nothing of the output is read before the first `next`. */
async function connect(limits = {}, run: Parameters<typeof defineTool>[0]["run"] = () => "done") {
  const model = scriptedModel([{ calls: [{ name: "work" }] }, "Done."]);
  const experts = [expertWith({ model, tools: [defineTool({ name: "work", description: "", run })] })];
  const { belay, host } = await assemble({ dir: projectFolder().dir, env: {}, logLevel: "silent", experts, limits });
  onTestFinished(() => belay.close());
  const [input, output] = [new PassThrough(), new PassThrough()];
  const transport = new StdioTransport(input, output, host, LOCAL_IDENTITY);
  serveStdio(() => expertsServer(host, LOCAL_IDENTITY, { output, abortCancels: true }), { transport });
  onTestFinished(() => transport.close());
  let lines: AsyncIterator<string> | undefined;
  const next = async (): Promise<string> => {
    lines ??= createInterface({ input: output })[Symbol.asyncIterator]();
    return (await lines.next()).value;
  };
  const ask = async (line: string) => {
    input.write(`${line}\n`);
    return JSON.parse(await next());
  };
  return { input, output, next, ask, closed: transport.closed };
}

it("answers each message that it refuses, and goes on", async () => {
  const { ask } = await connect({ jsonDepth: 5 });
  const cases: [string, number | null, string][] = [
    [call(1, { message: [[[["deep"]]]] }), 1, "limits.jsonDepth"],
    [call(2, { message: Array(2000).fill(1) }), 2, "2000 JSON values"],
    ['{"id": 3, "method": "ping"}', 3, "one JSON-RPC message"],
    [`[${rpc(4, "ping")}]`, null, "not a batch"],
    ['{"jsonrpc": "2.0", "id": 9007199254740993, "method": "ping"}', null, "long integer"],
    ["{", null, "not JSON"],
  ];
  for (const [line, id, reason] of cases)
    expect(await ask(line)).toMatchObject({ id, error: { code: -32600, message: expect.stringContaining(reason) } });
  expect(await ask(`\r\n${rpc(5, "ping")}\r`)).toMatchObject({ id: 5, result: {} });
});

it("counts each request toward the rate limit", async () => {
  const { ask } = await connect({ requestsPerMinute: 2 });
  for (const id of [1, 2]) expect(await ask(rpc(id, "ping"))).toMatchObject({ id, result: {} });
  expect((await ask(call(3, { message: "go" }))).error.message).toContain("limits.requestsPerMinute");
});

it("names the limit and closes, as soon as a line is too long", async () => {
  const { input, next, closed } = await connect({ bodyBytes: 100 });
  for (const piece of ["x".repeat(60), "x".repeat(60)]) await nextTurn(input.write(piece));
  expect(await next()).toContain("limits.bodyBytes");
  await closed;
});

it("takes no more requests from a client that is not reading, and answers them all once it does", async () => {
  const { input, output, next } = await connect({ bodyBytes: 50_000 });
  for (let id = 0; id < 200; id++) await nextTurn(input.write(`${rpc(id, "tools/list")}\n`));
  expect(output.writableLength).toBeLessThan(100_000);
  for (let id = 0; id < 200; id++) expect(JSON.parse(await next()).id).toBe(id);
});

it("holds progress back from a client that is not reading, and gives it the result with its digits", async () => {
  const reported = gate();
  const { input, output, next } = await connect({}, async (_args, ctx) => {
    for (let note = 0; note < 200; note++) await nextTurn(ctx.progress({ message: "x".repeat(10_000) }));
    reported.open();
    return { id: new LongInteger("9007199254740993") };
  });
  input.write(`${call(1, { message: "go" }, { progressToken: 1 })}\n`);
  await reported.opened;
  expect(output.writableLength).toBeLessThan(200_000);
  let line = await next();
  while (line.includes("notifications/progress")) line = await next();
  expect(line).toContain('"data":{"id":9007199254740993}');
});
