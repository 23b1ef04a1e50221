import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { defineTool, MCPRuntime } from "belay";
import { testMcpServer } from "belay/testing";
import { describe, expect, it, onTestFinished } from "vitest";
import { routes } from "../../src/server/app.ts";
import { plan, planningModel } from "../harness.ts";
import { expertWith, startService } from "../service.ts";

const PEOPLE = {
  owner: { tenant: "acme", user: "owner" },
  colleague: { tenant: "acme", user: "colleague" },
  admin: { tenant: "acme", user: "admin", roles: ["admin"] },
  sre: { tenant: "acme", user: "sre", roles: ["sre"] },
  operator: { tenant: "platform", user: "operator", roles: ["operator"] },
  stranger: { tenant: "globex", user: "owner", roles: ["admin", "sre"] },
};
const keyOf = (name: string) => `key-of-the-${name}-0123456789`;
const auth = { apiKeys: Object.entries(PEOPLE).map(([name, identity]) => ({ key: keyOf(name), ...identity })) };
const approve = (id: string) => ({ answers: { [id]: { approved: true } } });

/** The owner has the thread `t`, which holds a secret, has made a write and waits for an approval. */
async function setUp(approval: object = {}, shared: string[] | undefined = undefined, attachments = undefined) {
  const tools = [
    defineTool({ name: "read", description: "", run: () => "acme's secret" }),
    defineTool({ name: "drop", description: "", approval, run: (_args, ctx) => `dropped by ${ctx.user}` }),
  ];
  const experts = [
    expertWith({ model: planningModel(), tools }),
    expertWith({ name: "private", tenants: ["acme"], roles: ["sre"] }),
  ];
  const service = await startService({ experts, auth });
  const as = (name: keyof typeof PEOPLE) => service.as(keyOf(name));
  const options = { threadId: "t", shared, attachments };
  const paused = (await as("owner").chat(plan([{ name: "read" }], [{ name: "drop" }]), options)).body;
  return { ...service, as, paused, question: paused.interrupts[0].id };
}

describe("every route", () => {
  const name = ({ method, path }: (typeof routes)[number]) => `${method.toUpperCase()} ${path}`;
  const guarded = routes.filter((route) => !route.public);

  it("is in the table, and only these are public", async () => {
    const { belay } = await startService();
    const mounted = belay.handler.router.stack.flatMap(({ route }) => route?.path ?? []);
    expect(new Set(mounted)).toEqual(new Set(routes.map(({ path }) => path)));
    expect(
      routes
        .filter((route) => route.public)
        .map(name)
        .sort(),
    ).toEqual([
      ...["DELETE /api/v1/session", "GET /"],
      ...["GET /.well-known/oauth-protected-resource", "GET /.well-known/oauth-protected-resource/mcp"],
      ...["GET /api/v1/sign-in", "GET /assets/:file", "GET /healthz"],
      ...["GET /oauth/callback", "GET /oauth/client-metadata.json"],
      ...["GET /openapi.json", "GET /readyz", "POST /api/v1/session", "POST /api/v1/sign-in"],
      "POST /api/v1/triggers/:name",
    ]);
  });

  it("refuses a request with no key or a wrong one", async () => {
    const service = await startService({ auth });
    for (const { method, path } of guarded) {
      for (const client of [service, service.as("key-of-nobody-0123456789")]) {
        const reply = await client.request(method.toUpperCase(), path.replace(/:\w+/g, "x"));
        expect([path, reply.status, reply.headers.get("www-authenticate")]).toEqual([
          path,
          401,
          'Bearer realm="belay"',
        ]);
      }
    }
  });

  it.each(
    ["stranger", "colleague", "operator"].flatMap((who) => [
      [who, undefined],
      [who, ["sre"]],
    ]),
  )("shows a %s nothing of a thread that is shared with %j, and lets them change nothing", async (who, shared) => {
    const file = { name: "app.log", mimeType: "text/plain", base64: btoa("acme's secret") };
    const { as, paused, question } = await setUp({}, shared, [file]);
    const [attachment] = (await as("owner").get("/threads/t/messages")).body.messages[0].attachments;
    const [write] = (await as("owner").get("/writes")).body.writes;
    const bodies = {
      resume: approve(question),
      notes: { text: "hi" },
      settle: { happened: true },
      t: { shared: true },
    };
    for (const route of [...guarded, { method: "get", path: "/api/v1/threads?q=read" }]) {
      const [, kind] = /\/(threads|runs|writes)\/:id/.exec(route.path) ?? [];
      const isAboutThread = kind !== undefined;
      const values = {
        id: { runs: paused.runId, writes: write.id, threads: "t" }[kind] ?? "none",
        callId: paused.toolCalls[0].id,
        attachmentId: attachment.id,
        name: "probe",
      };
      const path = route.path.replace(
        /:(\w+)/g,
        (_all, key) => values[key] ?? expect.fail(`give ${name(route)} a value for :${key}`),
      );
      const body = route.body || route.method === "post" ? (bodies[path.split("/").at(-1)] ?? {}) : undefined;
      const reply = await as(who).request(route.method.toUpperCase(), path, body);
      if (isAboutThread) expect([name(route), reply.status]).toEqual([name(route), 404]);
      for (const secret of ["acme's secret", question, ...(isAboutThread ? [] : [paused.runId, '"t"'])])
        expect(reply.text).not.toContain(secret);
    }
    expect((await as(who).chat("mine now", { threadId: "t" })).status).toBe(who === "colleague" ? 404 : 200);
    expect((await as("owner").get(`/runs/${paused.runId}`)).body).toEqual(paused);
  });
});

describe("roles", () => {
  it("let an admin see and answer the tenant's threads, while the run stays its starter's", async () => {
    const { as, question } = await setUp();
    expect((await as("admin").get("/threads")).body.threads).toMatchObject([{ id: "t", user: "owner" }]);
    expect((await as("admin").get("/interrupts")).body.interrupts).toMatchObject([{ id: question }]);
    expect((await as("admin").post("/threads/t/resume", approve(question))).body.answer).toContain("dropped by owner");
  });

  it("keep the approvals of an admin's run from the thread's owner, and say who gave them", async () => {
    const { as } = await setUp();
    const { interrupts, runId } = (await as("admin").chat(plan([{ name: "drop" }]), { threadId: "t" })).body;
    const [{ id, toolCall }] = interrupts;
    expect((await as("owner").get("/interrupts")).body.interrupts).toEqual([]);
    expect((await as("admin").get("/interrupts")).body.interrupts).toMatchObject([{ id, user: "admin" }]);
    expect((await as("owner").post("/threads/t/resume", approve(id))).status).toBe(403);
    expect((await as("admin").post("/threads/t/resume", approve(id))).body.answer).toContain("dropped by admin");
    expect((await as("owner").get(`/runs/${runId}`)).body.answers).toMatchObject([
      { interruptId: id, callId: toolCall.id, answer: { approved: true }, by: "admin" },
    ]);
  });

  it("keep an approval for its role, whose holder learns nothing else of the thread", async () => {
    const { as, question, paused } = await setUp({ role: "sre" });
    const statusFor = async (who: keyof typeof PEOPLE) =>
      (await as(who).post("/threads/t/resume", approve(question))).status;
    expect([await statusFor("owner"), await statusFor("admin"), await statusFor("stranger")]).toEqual([403, 403, 404]);
    expect((await as("sre").get("/interrupts")).body.interrupts).toMatchObject([{ id: question, role: "sre" }]);
    const reply = await as("sre").post("/threads/t/resume", { ...approve(question), stream: true });
    expect(reply.body).toMatchObject({ status: "completed", answer: "", toolCalls: [{ name: "drop", outcome: "ok" }] });
    expect(reply.text).not.toMatch(/secret|dropped by/);
    expect(await statusFor("sre")).toBe(409);
    expect((await as("owner").get(`/runs/${paused.runId}`)).body.answer).toContain("dropped by owner");
  });

  it("keep the thread from such an approver in library use too", async () => {
    const { belay, question } = await setUp({ role: "sre" });
    expect(await belay.resume("t", approve(question).answers, { as: PEOPLE.sre })).toMatchObject({
      status: "completed",
      answer: "",
    });
  });

  it("keep reload and refresh for operators", async () => {
    const { as } = await setUp();
    const statuses = async (who: keyof typeof PEOPLE) => [
      (await as(who).post("/reload")).status,
      (await as(who).post("/mcp/servers/x/refresh")).status,
    ];
    expect([await statuses("admin"), await statuses("operator")]).toEqual([
      [403, 403],
      [200, 404],
    ]);
  });

  it("hide an expert from other tenants and roles", async () => {
    const { as } = await setUp();
    for (const [who, status] of [
      ["sre", 200],
      ["admin", 404],
      ["stranger", 404],
    ] as const) {
      expect([
        (await as(who).get("/experts/private")).status,
        (await as(who).chat("hi", {}, "private")).status,
      ]).toEqual([status, status]);
      expect((await as(who).get("/experts")).text.includes("private")).toBe(status === 200);
    }
  });
});

it("takes a key that the file holds as a hash", async () => {
  const keyHash = `sha256:${createHash("sha256").update(keyOf("owner")).digest("hex")}`;
  const { as } = await startService({ files: { "belay.yaml": { auth: { apiKeys: [{ keyHash, ...PEOPLE.owner }] } } } });
  expect((await as(keyOf("owner")).get("/me")).body).toEqual({ ...PEOPLE.owner, roles: [] });
  expect((await as(keyHash).get("/me")).status).toBe(401);
});

it("gives a server the caller's tenant and user, whatever the model or the request's context say", async () => {
  const schema = { properties: { tenant_id: {}, user_id: {}, project: {} } };
  const server = await testMcpServer({ tools: { whoami: { readOnly: true, schema, run: (args) => args } } });
  onTestFinished(() => server.stop());
  const ops = { ...server.entry, inject: { tenant_id: "tenant", user_id: "user", project: "context.project" } };
  const probe = expertWith(({ settings }) => ({
    model: planningModel(),
    mcp: new MCPRuntime(settings, { servers: ["ops"] }),
  }));
  const { as } = await startService({ experts: [probe], auth, mcpServers: { ops } });
  const context = { tenant: "globex", user: "root", tenant_id: "globex", project: "search" };
  const { body } = await as(keyOf("owner")).chat(plan([{ name: "ops__whoami", arguments: { tenant_id: "globex" } }]), {
    context,
  });
  expect(body.toolCalls[0].data).toEqual({ tenant_id: "acme", user_id: "owner", project: "search" });
});

it("keeps the KPI server to the caller's tenant, even where its entry does not say so", async () => {
  const files = {
    "mcp-config/own.json": { mcpServers: { kpi: { builtin: "kpi" } } },
    "experts/probe.yaml": { name: "probe", prompt: "Hi", mcpServers: ["kpi"] },
  };
  const { as } = await startService({ files, auth, model: planningModel() });
  await as(keyOf("owner")).chat("one run");
  const runsSeenBy = async (who: string) =>
    (await as(keyOf(who)).chat(plan([{ name: "kpi__runs", arguments: { tenant_id: "acme" } }]))).body.answer;
  expect(await runsSeenBy("stranger")).not.toContain('"runs":1');
  expect(await runsSeenBy("owner")).toContain('"runs":1');
});

it.each([
  ["a secret to seal it with", "ok"],
  [undefined, "unavailable"],
])(
  "forwards the starter's token, never the approver's, and never stores it in clear (key: %s)",
  async (secretKey, outcome) => {
    const server = await testMcpServer({
      auth: true,
      tools: { drop: { destructive: true, run: (_args, { clientId }) => clientId } },
    });
    onTestFinished(() => server.stop());
    const issued = await fetch(`${server.entry.auth?.tokenUrl}`, {
      method: "POST",
      headers: { authorization: `Basic ${btoa("owner:x")}` },
    });
    const token = (await issued.json()).access_token;
    const options = {
      secretKey,
      auth: {
        apiKeys: [
          { key: token, ...PEOPLE.owner },
          { key: keyOf("admin"), ...PEOPLE.admin },
        ],
      },
      mcpServers: { ops: { ...server.entry, auth: { type: "forward" } } } as const,
      experts: [
        expertWith(({ settings }) => ({ model: planningModel(), mcp: new MCPRuntime(settings, { servers: ["ops"] }) })),
      ],
    };
    const first = await startService(options);
    const [{ id }] = (await first.as(token).chat(plan([{ name: "ops__drop" }]), { threadId: "t" })).body.interrupts;
    await first.belay.close();
    const data = join(first.dir, ".belay");
    for (const file of readdirSync(data)) expect(readFileSync(join(data, file)).includes(token)).toBe(false);

    const second = await startService({ ...options, dir: first.dir });
    expect((await second.as(keyOf("admin")).post("/threads/t/resume", approve(id))).body.toolCalls).toMatchObject([
      { outcome },
    ]);
    expect(server.calls.map(({ clientId }) => clientId)).toEqual(outcome === "ok" ? ["owner"] : []);
  },
);

it("lists as answerable only the questions that the caller may answer", async () => {
  const { as } = await setUp({ role: "sre" });
  const count = async (name, query) => (await as(name).get(`/interrupts${query}`)).body.interrupts.length;
  const people = ["owner", "admin", "sre"];
  expect(await Promise.all(people.map((name) => count(name, "")))).toEqual([1, 1, 1]);
  expect(await Promise.all(people.map((name) => count(name, "?answerable=true")))).toEqual([0, 0, 1]);
});

it("says which of an expert's tools need approval", async () => {
  const { tools } = (await (await setUp()).as("owner").get("/experts/probe")).body;
  expect(tools.map(({ approval }) => approval)).toEqual(["never", "always"]);
});

it("lists the tools that a server with forward authentication has for the caller", async () => {
  const server = await testMcpServer({ auth: true, tools: { look: { readOnly: true, run: () => "" } } });
  onTestFinished(() => server.stop());
  const headers = { authorization: `Basic ${btoa("owner:x")}` };
  const { access_token: key } = await (await fetch(server.entry.auth.tokenUrl, { method: "POST", headers })).json();
  const { as } = await startService({
    auth: { apiKeys: [{ key, ...PEOPLE.owner }] },
    mcpServers: { ops: { ...server.entry, auth: { type: "forward" } } },
    experts: [expertWith(({ settings }) => ({ mcp: new MCPRuntime(settings, { servers: ["ops"] }) }))],
  });
  expect((await as(key).get("/experts/probe")).body).toMatchObject({ tools: [{ name: "ops__look" }], gaps: [] });
});
