import { Validator } from "@seriousme/openapi-schema-validator";
import { Ajv2020 } from "ajv/dist/2020.js";
import { BelayError, defineTool } from "belay";
import { scriptedModel, testMcpServer } from "belay/testing";
import { expect, it, onTestFinished } from "vitest";
import { routes } from "../../src/server/app.ts";
import { never } from "../harness.ts";
import { startIssuer, visitIssuer } from "../issuer.ts";
import { startAuthorizationServer, startProtectedServer } from "../mcp/oauth/world.ts";
import { startReceiver } from "../on-call/harness.ts";
import { clientOf, expertWith, startService } from "../service.ts";

const KEY = "key-of-ada-0123456789";
const auth = { apiKeys: [{ key: KEY, tenant: "acme", user: "ada", roles: ["operator"] }] };

/** A client that holds each exchange to the service's own description, and notes the routes whose JSON it has seen. */
async function checkedClient(url: string) {
  const { text } = await clientOf(url).request("GET", "/openapi.json");
  // Closed, so that a field which the description lacks fails too.
  const closed = JSON.parse(text, (_key, value) =>
    value?.type === "object" && value.properties ? { additionalProperties: false, ...value } : value,
  );
  const ajv = new Ajv2020({ strict: false, formats: { "date-time": /^\d{4}-\d\d-\d\dT[\d:.]+Z$/ } });
  ajv.addSchema(closed, "api");
  const faultsOf = (value: unknown, ...at: string[]) => {
    const pointer = at.map((key) => encodeURIComponent(key.replaceAll("/", "~1"))).join("/");
    const validate = ajv.getSchema(`api#/paths/${pointer}/schema`) ?? expect.unreachable(`${at} is not described`);
    return validate(value) ? [] : validate.errors;
  };

  const seen = new Set<string>();
  async function send(method: string, path: string, body?: unknown, expected = 200, key = KEY) {
    const reply = await clientOf(url, key).request(method.toUpperCase(), path, body);
    expect(reply.status, `${path}: ${reply.text}`).toBe(expected);
    const fits = (template: string) => new RegExp(`^${template.replace(/\{\w+\}/g, "[^/]+")}(\\?|$)`).test(path);
    const template = Object.keys(closed.paths).find(fits) ?? "";
    const [type = ""] = reply.headers.get("content-type")?.split(";") ?? [];
    const status = expected < 300 ? String(expected) : "default";
    expect(faultsOf(reply.body, template, method, "responses", status, "content", type), path).toEqual([]);
    if (body && (expected === 200 || expected === 400)) {
      const faults = faultsOf(body, template, method, "requestBody", "content", "application/json");
      expect(faults?.length === 0, `whether the request to ${path} fits`).toBe(expected === 200);
    }
    if (expected < 300) seen.add(`${method} ${template.replace(/\{(\w+)\}/g, ":$1")}`);
    return reply.body;
  }
  return { send, seen };
}

it("is valid OpenAPI 3.1, public, and has every route with its parameters", async () => {
  const { request } = await startService({ auth });
  const { body: api } = await request("GET", "/openapi.json");
  const validator = new Validator();
  expect(await validator.validate(structuredClone(api))).toEqual({ valid: true });
  expect(validator.version).toBe("3.1");

  const operations = routes.map(({ method, path }) => api.paths[path.replace(/:(\w+)/g, "{$1}")][method]);
  expect(new Set(operations.map(({ operationId }) => operationId)).size).toBe(routes.length);
  expect(api.paths["/healthz"].get.security).toEqual([]);
  expect(api.paths["/api/v1/threads/{id}/messages"].get.parameters).toMatchObject([
    { name: "id", in: "path", required: true },
    { name: "limit", in: "query", required: false, schema: { type: "integer", maximum: 1000, default: 100 } },
    { name: "cursor", in: "query" },
  ]);
});

it("matches the real replies of every JSON route, and its errors", async () => {
  const remote = await testMcpServer({ tools: { big: { readOnly: true, run: () => "x".repeat(70_000) } } });
  const gone = await testMcpServer({ tools: {} });
  await gone.stop();
  onTestFinished(() => remote.stop());
  const wipe = defineTool({
    name: "wipe",
    description: "",
    tags: ["ops"],
    approval: { expiresInMs: 600_000 },
    timeoutMs: 20,
    run: never,
  });
  const issuer = await startIssuer({ ann: [] });
  const [{ tenant }] = auth.apiKeys;
  const tickets = await startProtectedServer(await startAuthorizationServer());
  const receiver = await startReceiver();
  receiver.answer = () => 410;
  const model = scriptedModel(({ messages }) => {
    const { role, content } = messages.at(-1) ?? {};
    if (content === "fail") return new BelayError("model_unavailable", "down");
    if (role !== "user") return "Done.";
    return { calls: [{ name: "remote__big" }, { name: "wipe" }, { name: "wipe", arguments: "{" }] };
  });
  const { url } = await startService({
    auth: { ...auth, oidc: { ...issuer.settings, audience: "belay" } },
    model,
    triggers: {
      alerts: { type: "webhook", tenant, expert: "ops", secret: "secret", notify: ["hook"] },
      daily: { type: "schedule", tenant, expert: "ops", cron: "0 0 1 1 *", prompt: "Go" },
    },
    notifiers: { hook: { ...receiver.settings, tenant } },
    experts: [expertWith({ tools: [wipe], nickname: "P", icon: "p", role: "R", tag: "t" })],
    files: {
      "experts/ops.yaml": { name: "ops", prompt: "Check.", mcpServers: ["remote", "gone"] },
      "experts/broken.yaml": "name: [",
    },
    mcpServers: {
      tickets: { url: tickets.url },
      remote: remote.entry,
      gone: gone.entry,
      theirs: { ...remote.entry, tenants: ["other"] },
    },
  });
  issuer.register(url);
  const { send, seen } = await checkedClient(url);
  const get = (path: string, status?: number) => send("get", `/api/v1${path}`, undefined, status);
  const post = (path: string, body?: object, status?: number) => send("post", `/api/v1${path}`, body, status);

  const done = await post("/experts/ops/chat", { message: "Go", threadId: null, context: { a: 1 } });
  expect(done).toMatchObject({ toolCalls: [{ dataOmitted: true }, {}, {}], gaps: { 0: { server: "gone" } } });
  await get(`/runs/${done.runId}`);
  await get(`/runs/${done.runId}/tool-calls/${done.toolCalls[0].id}`);
  await get(`/threads/${done.threadId}/messages`);
  expect(await post("/experts/probe/chat", { message: "fail" })).toMatchObject({
    error: { code: "model_unavailable" },
  });

  const { interrupts } = await post("/experts/probe/chat", { message: "Go", threadId: "t" });
  expect((await get("/interrupts")).interrupts).toHaveLength(1);
  await send("patch", "/api/v1/threads/t", { title: "Mine", shared: ["sre"] });
  await send("patch", "/api/v1/threads/t", { shared: false });
  await post("/threads/t/notes", { text: "A note." });
  await get("/threads/t");
  await get("/threads/t/messages");
  await post("/threads/t/resume", { answers: { [interrupts[0].id]: { approved: true } } });
  await post("/threads/t/resume", { answers: { [interrupts[0].id]: { approved: true } } }, 409);
  const [write] = (await get("/writes")).writes;
  await post(`/writes/${write.id}/settle`, { happened: true, note: "Seen." });
  await get("/sign-in");
  const { url: atIssuer, attempt } = await post("/sign-in");
  await post("/session", { query: await visitIssuer(atIssuer, "ann", url), attempt });
  const begun = await post("/mcp/servers/tickets/sign-in");
  await post("/mcp/sign-ins", { query: await visitIssuer(begun.url, "ada", url) });
  await send("get", "/oauth/client-metadata.json");
  for (const path of ["", "/mcp"]) await send("get", `/.well-known/oauth-protected-resource${path}`);
  expect(await post("/threads/t/cancel", {})).toMatchObject({ cancelled: false });
  await post("/experts/probe/chat", { message: "Go", threadId: "t" });
  expect(await post("/threads/t/cancel")).toMatchObject({ cancelled: true });

  await send("post", "/api/v1/triggers/alerts", { disk: "full" }, 202, "secret");
  await expect.poll(() => get("/notices")).toMatchObject({ notices: [{ status: "failed" }] });
  await post(`/notices/${(await get("/notices")).notices[0].id}/retry`);
  expect(await get("/triggers")).toMatchObject({
    triggers: [{}, { cron: "0 0 1 1 *" }],
    receipts: [{ outcome: "run" }],
  });

  for (const path of ["/me", "/experts", "/experts/probe", "/experts/ops", "/mcp/servers", "/threads?limit=1"])
    await get(path);
  expect((await get("/kpi")).byTool).not.toEqual([]);
  await get("/kpi?expert=nobody");
  for (const name of ["remote", "gone", "theirs"]) await post(`/mcp/servers/${name}/refresh`);
  expect((await post("/reload")).problems).not.toEqual([]);
  expect((await get("/problems")).problems).not.toEqual([]);
  for (const path of ["/healthz", "/readyz", "/openapi.json", "/v1/models", "/v1/models/ops"]) await send("get", path);
  const completion = (content: string) => ({ model: "probe", messages: [{ role: "user", content }], seed: 1 });
  await send("post", "/v1/chat/completions", completion("Go"));

  await post("/experts/probe/chat", { message: "Go", tenant: "other" }, 400);
  await post("/experts/probe/chat", { message: " " }, 400);
  await get("/threads?limit=0", 400);
  await get("/threads/none", 404);
  await send("get", "/api/v1/me", undefined, 401, "wrong");
  await send("get", "/v1/models", undefined, 401, "wrong");
  await send("post", "/v1/chat/completions", { model: "probe" }, 400);
  await send("post", "/v1/chat/completions", completion("fail"), 502);

  const described = routes
    .filter(({ reply, accepted }) => reply ?? accepted)
    .map(({ method, path }) => `${method} ${path}`);
  expect([...seen].sort()).toEqual(described.sort());
});
