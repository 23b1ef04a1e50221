import type { IncomingHttpHeaders } from "node:http";
import { buffer } from "node:stream/consumers";
import { agentTool, BelayError, defineTool, MCPRuntime } from "belay";
import { type ScriptedStep, scriptedModel, testMcpServer } from "belay/testing";
import { expect, it, onTestFinished } from "vitest";
import { silentLogger } from "../../src/core/logger.ts";
import { startTracing } from "../../src/middleware/tracing.ts";
import { listen } from "../listen.ts";
import { delta, finish, provider, streams } from "../models/provider.ts";
import { expertWith, startService } from "../service.ts";

const ERROR = 2;
const call = (name: string, args = {}) => ({ calls: [{ name, arguments: args }] });

type Attribute = { key: string; value: object };
type Span = Record<"name" | "traceId" | "spanId" | "parentSpanId", string> & {
  attributes: Attribute[];
  status: object;
};
const flat = (attributes: Attribute[]) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]));

/** An OTLP collector on loopback. `spans` reads what came as JSON, in the order in which the spans ended. */
async function startCollector(status = 200) {
  const requests: { url?: string; headers: IncomingHttpHeaders; body: string }[] = [];
  const { url: endpoint } = await listen(async (req, res) => {
    requests.push({ url: req.url, headers: req.headers, body: String(await buffer(req)) });
    res.writeHead(status, { connection: "close" }).end();
  });
  const spans = () =>
    requests
      .flatMap(({ body }): Span[] => JSON.parse(body).resourceSpans[0].scopeSpans[0].spans)
      .map((span) => ({ ...span, attributes: flat(span.attributes) }));
  const env = { OTEL_EXPORTER_OTLP_ENDPOINT: endpoint, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" };
  return { endpoint, env, requests, spans };
}

function recordingLogger() {
  const warnings: string[] = [];
  return { warnings, logger: { ...silentLogger, warn: (_fields: object, text: string) => void warnings.push(text) } };
}

/** Runs one chat, in which `probe` plays `steps` and may ask `helper`, who calls an MCP server. Then closes. */
async function traceChat(env: Record<string, string>, steps: ScriptedStep[]) {
  const server = await testMcpServer({ tools: { look: { readOnly: true, run: () => "SECRET result" } } });
  onTestFinished(() => server.stop());
  const helper = expertWith(({ settings }) => ({
    name: "helper",
    model: scriptedModel([call("ops__look", { q: "SECRET argument" }), "SECRET finding"]),
    mcp: new MCPRuntime(settings, { servers: ["ops"] }),
  }));
  const wipe = defineTool({ name: "wipe", description: "", approval: true, run: () => "" });
  const probe = expertWith({ model: scriptedModel(steps), tools: [agentTool("helper"), wipe] });
  const { belay } = await startService({ env, experts: [probe, helper], mcpServers: { ops: server.entry } });
  server.expireSessions();
  const reply = await belay.chat("probe", "SECRET question");
  await belay.close();
  return { reply, server };
}

const delegating = [call("helper", { message: "SECRET task" }), "SECRET answer"];

it("sends a run's spans by the time it has closed, nested and without content, and tells the MCP server", async () => {
  const collector = await startCollector();
  const { reply, server } = await traceChat(collector.env, delegating);
  const spans = collector.spans();
  const nameOf = (id: string) => spans.find(({ spanId }) => spanId === id)?.name;
  expect(spans.map(({ name, parentSpanId }) => [name, nameOf(parentSpanId)])).toEqual([
    ["chat scripted", "invoke_agent probe"],
    ["chat scripted", "execute_tool helper"],
    ["execute_tool ops__look", "execute_tool helper"],
    ["chat scripted", "execute_tool helper"],
    ["execute_tool helper", "invoke_agent probe"],
    ["chat scripted", "invoke_agent probe"],
    ["invoke_agent probe", undefined],
  ]);
  const [chat, , look] = spans;
  expect(chat?.attributes).toMatchObject({
    "gen_ai.operation.name": "chat",
    "gen_ai.conversation.id": reply.threadId,
    "gen_ai.provider.name": "belay",
    "gen_ai.request.model": "scripted",
    "gen_ai.usage.input_tokens": 1,
    "belay.run.id": reply.runId,
  });
  expect(look?.attributes).toMatchObject({
    "gen_ai.agent.name": "helper",
    "gen_ai.tool.name": "ops__look",
    "belay.tool.outcome": "ok",
    "belay.tool.attempts": 2,
  });
  expect(server.calls[0]?.meta.traceparent).toBe(`00-${chat?.traceId}-${look?.spanId}-01`);
  expect(JSON.stringify(collector.requests)).not.toContain("SECRET");
});

it("includes content when that is asked for", async () => {
  const collector = await startCollector();
  await traceChat({ ...collector.env, OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: "true" }, delegating);
  const [chat, , look] = collector.spans();
  expect(JSON.parse(chat?.attributes["gen_ai.input.messages"])).toEqual([
    { role: "user", parts: [{ type: "text", content: "SECRET question" }] },
  ]);
  expect(look?.attributes).toMatchObject({
    "gen_ai.tool.call.arguments": '{"q":"SECRET argument"}',
    "gen_ai.tool.call.result": "SECRET result",
  });
});

it("hides in content what `ctx.secret` has given out, also where the content is cut", async () => {
  const collector = await startCollector();
  const env = { ...collector.env, OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: "true", ROUTE: "hunter2-route" };
  const page = defineTool({ name: "page", description: "", run: (_, ctx) => `${ctx.secret("ROUTE")} `.repeat(1000) });
  const prompt = (ctx) => `Use ${ctx.secret("ROUTE")}`;
  const probe = expertWith({ model: scriptedModel([call("page"), "Paged."]), tools: [page], prompt });
  const { belay } = await startService({ env, experts: [probe] });
  await belay.chat("probe", "Page.");
  await belay.close();
  expect(collector.spans()[1]?.attributes["gen_ai.tool.call.result"]).toMatch(/^\[hidden\] /);
  expect(JSON.stringify(collector.requests)).not.toContain("hunter");
});

it("marks failures by their code alone, and takes a pause for none", async () => {
  const collector = await startCollector();
  await traceChat(collector.env, [call("SECRET_name"), new BelayError("model_refused", "it said SECRET")]);
  await traceChat(collector.env, [call("wipe")]);
  const failed = collector.spans().filter(({ attributes }) => attributes["error.type"]);
  expect(failed).toMatchObject([
    { name: "execute_tool", status: { code: ERROR }, attributes: { "error.type": "invalid" } },
    { name: "chat scripted", status: { code: ERROR }, attributes: { "error.type": "model_refused" } },
    { name: "invoke_agent probe", status: { code: ERROR }, attributes: { "error.type": "model_refused" } },
  ]);
  expect(collector.spans().at(-1)?.attributes["belay.run.status"]).toBe("interrupted");
  expect(JSON.stringify(collector.requests)).not.toContain("SECRET");
});

it("gives each run its own trace, also one that waited behind another", async () => {
  const collector = await startCollector();
  const { belay } = await startService({
    env: collector.env,
    experts: [expertWith({ model: scriptedModel(() => "Hm.") })],
  });
  await Promise.all(["a", "a", "b"].map((threadId) => belay.chat("probe", "Hello", { threadId })));
  await belay.close();
  const spans = collector.spans();
  expect(spans).toHaveLength(6);
  expect(new Set(spans.map(({ traceId }) => traceId)).size).toBe(3);
  expect(new Set(spans.map(({ traceId, attributes }) => traceId + attributes["belay.run.id"])).size).toBe(3);
});

it("reads the project's .env, and sends protobuf unless told otherwise", async () => {
  const { endpoint, requests } = await startCollector();
  const settings = [
    `OTEL_EXPORTER_OTLP_ENDPOINT=${endpoint}/otlp/`,
    "OTEL_EXPORTER_OTLP_HEADERS=authorization=Basic%20abc",
    "OTEL_SERVICE_NAME=on-call",
    "OTEL_RESOURCE_ATTRIBUTES=region=north-1",
  ];
  const experts = [expertWith({ model: scriptedModel(["Hm."]) })];
  const { belay } = await startService({ files: { ".env": settings.join("\n") }, experts });
  await belay.chat("probe", "Hello");
  await belay.close();
  expect(requests).toMatchObject([
    { url: "/otlp/v1/traces", headers: { authorization: "Basic abc", "content-type": "application/x-protobuf" } },
  ]);
  for (const text of ["on-call", "north-1", "invoke_agent probe"]) expect(requests[0]?.body).toContain(text);
});

it("follows the sampler, and passes its choice on", async () => {
  const collector = await startCollector();
  const env = { ...collector.env, OTEL_TRACES_SAMPLER: "parentbased_traceidratio", OTEL_TRACES_SAMPLER_ARG: "0" };
  const { server } = await traceChat(env, delegating);
  expect(collector.requests).toEqual([]);
  expect(server.calls[0]?.meta.traceparent).toMatch(/-00$/);
});

it("logs a collector's refusal, which costs the run nothing", async () => {
  const { env } = await startCollector(401);
  const { logger, warnings } = recordingLogger();
  const { belay } = await startService({ env, logger, experts: [expertWith({ model: scriptedModel(["Hm."]) })] });
  expect((await belay.chat("probe", "Hello")).answer).toBe("Hm.");
  await belay.close();
  expect(warnings).toEqual([expect.stringContaining("traces could not be exported")]);
});

it("is off unless asked for, and says why if it cannot do as asked", async () => {
  const { env } = await startCollector();
  const { logger, warnings } = recordingLogger();
  for (const settings of [
    { OTEL_SERVICE_NAME: "belay" },
    { ...env, OTEL_SDK_DISABLED: "TRUE" },
    { ...env, OTEL_TRACES_EXPORTER: "none" },
    { ...env, OTEL_TRACES_EXPORTER: "zipkin" },
    { ...env, OTEL_EXPORTER_OTLP_TRACES_PROTOCOL: "grpc" },
    { OTEL_EXPORTER_OTLP_ENDPOINT: "127.0.0.1:4318" },
  ]) {
    expect(await startTracing(settings, logger)).toBeUndefined();
  }
  expect(warnings.map((text) => /OTEL_\w+/.exec(text)?.[0])).toEqual([
    "OTEL_TRACES_EXPORTER",
    "OTEL_EXPORTER_OTLP_PROTOCOL",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
  ]);
  expect((await traceChat({}, delegating)).server.calls[0]?.meta).not.toHaveProperty("traceparent");
});

it("gives the provider's own finish reason, model and counts", async () => {
  const { env, spans } = await startCollector();
  const usage = { prompt_tokens: 9, completion_tokens: 2, prompt_tokens_details: { cached_tokens: 5 } };
  const { model } = await provider(
    streams({ id: "r1", model: "m-2026", ...delta({ content: "Ha" }) }, finish("length"), { usage }),
  );
  const { belay } = await startService({ env, experts: [expertWith({ model: model() })] });
  await belay.chat("probe", "Hi");
  await belay.close();
  expect(spans()[0].attributes).toMatchObject({
    "gen_ai.request.model": "m",
    "gen_ai.response.model": "m-2026",
    "gen_ai.response.id": "r1",
    "gen_ai.response.finish_reasons": { values: [{ stringValue: "length" }] },
    "gen_ai.usage.cache_read.input_tokens": 5,
  });
});
