import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { defineTool } from "belay";
import { describe, expect, it } from "vitest";
import { gate, plan, planningModel } from "../harness.ts";
import { expertWith, startService } from "../service.ts";

const CHAT = "/api/v1/experts/probe/chat";
const probe = (tools = []) => [expertWith({ model: planningModel(), tools })];
const auth = {
  apiKeys: ["acme", "globex"].map((tenant) => ({ key: `key-of-${tenant}-0123456789`, tenant, user: "ops" })),
};

it("answers a bad request with a problem that names the cause, and stores nothing", async () => {
  const { request, get } = await startService({
    experts: probe(),
    limits: { bodyBytes: 5000, messageChars: 100, jsonDepth: 8, idChars: 20 },
  });
  const deep = JSON.parse(`${'{"a":'.repeat(8)}1${"}".repeat(8)}`);
  const cases: [Parameters<typeof request>, number, string][] = [
    [["POST", CHAT, {}], 400, "message: is required"],
    [["POST", CHAT, { message: " " }], 400, "message: must not be empty"],
    [["POST", CHAT, { message: 3 }], 400, "message:"],
    [["POST", CHAT, { message: "hi", threadID: "t" }], 400, "threadID"],
    [["POST", CHAT, { message: "hi", onBusy: "later" }], 400, "onBusy:"],
    [["POST", CHAT, { message: "hi", threadId: "" }], 400, "threadId:"],
    [["POST", CHAT, { message: "hi", threadId: "a\u0000b" }], 400, "threadId:"],
    [["POST", CHAT, { message: "hi", threadId: "x".repeat(21) }], 400, "limits.idChars"],
    [["POST", CHAT, { message: "hi", context: deep }], 400, "limits.jsonDepth"],
    [["POST", CHAT, { message: "x".repeat(101) }], 413, "limits.messageChars"],
    [["POST", CHAT, { message: "x".repeat(5001) }], 413, "limits.bodyBytes"],
    [
      ["POST", CHAT, undefined, { body: new Blob(["x".repeat(9000)]).stream(), duplex: "half" }],
      413,
      "limits.bodyBytes",
    ],
    [["POST", CHAT, { message: "hi" }, { headers: { "content-encoding": "gzip" } }], 415, "uncompressed"],
    [["POST", CHAT, '{"message": '], 400, "not JSON"],
    [
      ["POST", CHAT, "message=hi", { headers: { "content-type": "text/plain" } }],
      415,
      "Content-Type: application/json",
    ],
    [["POST", "/api/v1/experts/porbe/chat", { message: "hi" }], 404, 'there are "probe"'],
    [["POST", "/api/v1/threads/t/resume", { answers: {} }], 404, 'no thread "t"'],
    [["GET", CHAT], 405, "takes POST"],
    [["GET", "/api/v1/threads?limit=1001"], 400, "limit:"],
    [["GET", "/api/v1/threads?cursor=nonsense"], 400, "cursor"],
    [["GET", "/api/v1/threads/%E0%A4%A"], 400, "percent-encoding"],
    [["GET", "/api/v1/nothing"], 404, "no route"],
  ];
  for (const [args, status, detail] of cases) {
    const reply = await request(...args);
    expect(reply.body, JSON.stringify(args)).toMatchObject({
      status,
      code: expect.any(String),
      detail: expect.stringContaining(detail),
    });
    expect([reply.status, reply.headers.get("content-type")]).toEqual([
      status,
      "application/problem+json; charset=utf-8",
    ]);
  }
  expect((await get("/threads")).body.threads).toEqual([]);
});

it("refuses a body by its declared length, before any of it has been sent", async () => {
  const { url } = await startService({ experts: probe(), limits: { bodyBytes: 5000 } });
  const headers = { "content-type": "application/json", "content-length": 5001 };
  const outgoing = httpRequest(`${url}${CHAT}`, { method: "POST", headers });
  outgoing.flushHeaders();
  const [response] = await once(outgoing, "response");
  outgoing.destroy();
  expect(response.statusCode).toBe(413);
});

it("takes text as text: a byte-order mark, nulls for missing values, brackets, a NUL and half a pair", async () => {
  const { request, get } = await startService({ experts: probe() });
  const [message, threadId] = [`${"{[".repeat(100)}\\" '); DROP TABLE threads; \u0000 \ud83d`, "ops/équipe 1?"];
  const reply = await request(
    "POST",
    CHAT,
    `\ufeff${JSON.stringify({ message, threadId, context: null, stream: null })}`,
  );
  expect(reply.body.status).toBe("completed");
  expect((await get(`/threads/${encodeURIComponent(threadId)}/messages`)).body.messages[0].content).toBe(message);
});

describe("with no authentication", () => {
  it.each([
    [{}, 200],
    [{ host: "localhost:8787", origin: "http://localhost:8787" }, 200],
    [{ host: "[::1]:8787" }, 200],
    [{ host: "belay.test", origin: "https://belay.test" }, 200],
    [{ host: "rebound.example" }, 403],
    [{ host: "127.0.0.1.rebound.example" }, 403],
    [{ origin: "https://other.example" }, 403],
    [{ origin: "http://localhost:3000" }, 403],
    [{ origin: "null" }, 403],
  ])("answers the headers %j with %i", async (headers, status) => {
    const { url } = await startService({ allowedHosts: ["belay.test"] });
    const reply = new Promise((resolve) =>
      httpRequest(`${url}/api/v1/experts`, { headers }, (res) => resolve(res.resume().statusCode)).end(),
    );
    expect(await reply).toBe(status);
  });

  it("does not listen beyond loopback", async () => {
    await expect(startService({ host: "0.0.0.0" })).rejects.toThrow(/no authentication.*allowUnauthenticated/);
  });
});

describe("limits hold one tenant back, and no other", () => {
  it("on the request rate", async () => {
    const { as } = await startService({ auth, limits: { requestsPerMinute: 2 } });
    const [acme, globex] = auth.apiKeys.map(({ key }) => as(key));
    const replies = [await acme.get("/me"), await acme.get("/me"), await acme.get("/me"), await globex.get("/me")];
    expect(replies.map(({ status }) => status)).toEqual([200, 200, 429, 200]);
    expect(Number(replies[2]?.headers.get("retry-after"))).toBeGreaterThan(0);
  });

  it("on runs at once, and messages waiting on a thread", async () => {
    const release = gate();
    const slow = defineTool({ name: "slow", description: "", run: () => release.opened });
    const { as } = await startService({
      experts: probe([slow]),
      auth,
      limits: { concurrentRunsPerTenant: 2, queuedPerThread: 1 },
    });
    const [acme, globex] = auth.apiKeys.map(({ key }) => as(key));
    const begin = (threadId: string) =>
      acme.open("POST", CHAT, { message: plan([{ name: "slow" }]), threadId, stream: true });
    const started = await Promise.all(["a", "b", "c", "d"].map(begin));
    expect(started.map(({ status }) => status).sort()).toEqual([200, 200, 429, 429]);
    const busy = "abcd"[started.findIndex(({ ok }) => ok)];
    const queued = [await begin(busy), await begin(busy)];
    expect(queued.map(({ status }) => status)).toEqual([200, 429]);
    expect((await globex.chat("hi")).status).toBe(200);
    release.open();
    await Promise.all([...started, ...queued].map((response) => response.text()));
    expect((await acme.chat("hi")).status).toBe(200);
  });
});
