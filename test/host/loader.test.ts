import { rmSync } from "node:fs";
import { join } from "node:path";
import { scriptedModel, testMcpServer } from "belay/testing";
import { describe, expect, it, onTestFinished } from "vitest";
import { gate, plan, planningModel } from "../harness.ts";
import { projectFolder, startService } from "../service.ts";

const source = (name: string, body = "") => `import { AgentFlow, MCPRuntime } from "belay";
export default class extends AgentFlow {
  name = "${name}";
  description = "";
  ${body}
  prompt() { return "I am ${name}."; }
}`;
const names = async ({ get }) => (await get("/experts")).body.experts.map(({ name }) => name);

describe("at start", () => {
  it("serves the packaged experts in an empty folder, and Sentinel reads this machine with no model", async () => {
    const { dir } = projectFolder();
    for (const folder of ["experts", "mcp-config"]) rmSync(join(dir, folder), { recursive: true });
    const service = await startService({ dir });
    expect(await names(service)).toEqual(["generalist", "sentinel"]);
    const { body } = await service.chat("How are the disks and memory?", {}, "sentinel");
    expect(body.toolCalls.map(({ name, outcome }) => `${name} ${outcome}`).sort()).toEqual([
      "system__disks ok",
      "system__memory ok",
    ]);
    expect(body.answer).toContain("not a language model");
    expect(body.gaps).toEqual([]);
    const detail = (await service.get("/experts/sentinel")).body;
    expect(detail).toMatchObject({
      nickname: "Sentinel",
      graph: expect.stringContaining('["reasoner"]'),
      gaps: [],
    });
    expect(detail.tools).toContainEqual(
      expect.objectContaining({ name: "system__cpu", readOnly: true, server: "system" }),
    );
  });

  it("reports each file that fails by file and line, and serves the others", async () => {
    const service = await startService({
      files: {
        "experts/a.ts": source("good"),
        "experts/b.js": source("plain"),
        "experts/c.ts": source("good"),
        "experts/d.ts": source("broken", "tools = [;"),
        "experts/e.ts": source("throws", "tools = [missing()];"),
        "experts/f.ts": source("lost", 'mcp = new MCPRuntime(this.settings, { servers: ["nope"] });'),
        "experts/g.ts": source("two words"),
        "experts/h.ts": "export default 5;",
      },
    });
    expect(await names(service)).toEqual(["good", "plain"]);
    expect(service.belay.problems.map(({ file, line, message }) => `${file}:${line} ${message}`)).toEqual([
      expect.stringMatching(/^experts\/c.ts:3 the name "good" is taken by the expert in experts\/a.ts/),
      expect.stringMatching(/^experts\/d.ts:5 syntax error/),
      expect.stringMatching(/^experts\/e.ts:5 missing is not defined/),
      expect.stringMatching(/^experts\/f.ts:5 .*"nope"/),
      expect.stringMatching(/^experts\/g.ts:3 an expert needs a name/),
      expect.stringMatching(/^experts\/h.ts:1 .*extends AgentFlow/),
    ]);
  });

  it("warns of an expert that another names and that is not there", async () => {
    const files = {
      "experts/a.yaml": { name: "desk", prompt: "Hi", tools: [{ expert: "tema" }] },
      "experts/b.yaml": { name: "team", prompt: "Hi", pattern: { swarm: { experts: ["desk", "nobody"] } } },
    };
    expect((await startService({ files })).belay.problems).toMatchObject([
      { severity: "warning", file: "experts/a.yaml", message: expect.stringMatching(/"tema".*did you mean "team"/) },
      { severity: "warning", file: "experts/b.yaml", message: expect.stringContaining('"nobody"') },
    ]);
  });

  it("lets belay.yaml change or disable an expert, and adds the date to its prompt", async () => {
    const model = scriptedModel(["ok"]);
    const files = {
      "experts/a.ts": source("a"),
      "experts/b.ts": source("b"),
      "belay.yaml": { experts: { a: { nickname: "Aye" }, b: { disabled: true } } },
    };
    const { get, chat } = await startService({ files, model });
    expect((await get("/experts")).body.experts).toMatchObject([{ name: "a", nickname: "Aye" }]);
    await chat("hi", {}, "a");
    expect(model.requests[0]?.system).toMatch(/^I am a\.\n\nToday is \d{4}-\d\d-\d\d/);
  });

  it("fails a run whose configured model is down, and does not fall back to offline mode", async () => {
    const server = await testMcpServer({ tools: {} });
    await server.stop();
    const models = { own: { baseUrl: server.entry.url, model: "m", retries: 0 } };
    const { chat } = await startService({
      files: { "experts/a.yaml": { name: "probe", prompt: "Hi", model: "own" } },
      models,
    });
    expect((await chat("hi")).body).toMatchObject({
      status: "failed",
      answer: "",
      error: { code: "model_unavailable" },
    });
  });
});

describe("reload", () => {
  it("picks up new experts and servers, and lets a run at work finish on what it had", async () => {
    const [began, release] = [gate(), gate()];
    const server = await testMcpServer({
      tools: { slow: { run: () => began.open() ?? release.opened.then(() => "written") }, ping: { run: () => "pong" } },
    });
    onTestFinished(() => server.stop());
    const expert = (name: string, mcpServers: string[]) => ({ name, prompt: "Hi", mcpServers });
    const files = {
      "experts/a.yaml": expert("probe", ["ops"]),
      "mcp-config/a.json": { mcpServers: { ops: server.entry } },
    };
    const service = await startService({ files, model: planningModel() });
    const running = service.chat(plan([{ name: "ops__slow" }], [{ name: "ops__ping" }]));
    await began.opened;

    service.write("mcp-config/a.json", {
      mcpServers: { ops: { ...server.entry, timeoutMs: 50_000 }, more: server.entry },
    });
    service.write("experts/b.yaml", expert("second", ["more"]));
    expect((await service.post("/reload")).body).toEqual({
      experts: ["probe", "second"],
      servers: ["ops", "more"],
      problems: [],
    });
    release.open();
    expect((await running).body.answer).toBe("saw: written | pong");
    expect((await service.chat(plan([{ name: "more__ping" }]), {}, "second")).body.answer).toBe("saw: pong");
  });

  it("keeps the last good state of whatever an edit has broken", async () => {
    const system = { mcpServers: { system: { builtin: "system" } } };
    const files = {
      "experts/a.ts": source("probe", 'mcp = new MCPRuntime(this.settings, { servers: ["system"] });'),
      "mcp-config/a.json": system,
    };
    const { write, post, chat } = await startService({ files, model: planningModel() });
    for (const [file, broken] of [
      ["experts/a.ts", "export default class {"],
      ["mcp-config/a.json", '{"mcpServers": {'],
      ["mcp-config/a.json", { mcpServers: { system: { builtin: "sistem" } } }],
    ]) {
      write(file, broken);
      expect((await post("/reload")).body.problems).toContainEqual(
        expect.objectContaining({ severity: "error", file }),
      );
      expect((await chat(plan([{ name: "system__memory" }]))).body.toolCalls).toMatchObject([{ outcome: "ok" }]);
    }
    write("belay.yaml", "limits: [");
    expect(await post("/reload")).toMatchObject({
      status: 422,
      body: { detail: expect.stringContaining("belay.yaml:1") },
    });
    expect((await chat("hi")).body.status).toBe("completed");
  });

  it("changes the keys, but never turns authentication off", async () => {
    const settings = (key: string) => ({ auth: { apiKeys: [{ key, tenant: "a", user: "u", roles: ["operator"] }] } });
    const [old, fresh] = ["the-old-key-0123456789", "the-new-key-0123456789"];
    const { as, write, get } = await startService({ files: { "belay.yaml": settings(old) } });
    write("belay.yaml", settings(fresh));
    await as(old).post("/reload");
    expect([(await as(old).get("/me")).status, (await as(fresh).get("/me")).status]).toEqual([401, 200]);
    write("belay.yaml", "");
    expect([(await as(fresh).post("/reload")).status, (await get("/me")).status]).toEqual([422, 401]);
  });

  it("fails a paused run whose expert is gone, closing its call", async () => {
    const tools = 'tools = [defineTool({ name: "drop", description: "", approval: true, run: () => "" })];';
    const files = { "experts/a.ts": `import { defineTool } from "belay";\n${source("probe", tools)}` };
    const { chat, post, dir } = await startService({ files, model: planningModel() });
    const [{ id }] = (await chat(plan([{ name: "drop" }]), { threadId: "t" })).body.interrupts;
    rmSync(join(dir, "experts/a.ts"));
    await post("/reload");
    const { body } = await post("/threads/t/resume", { answers: { [id]: { approved: true } } });
    expect(body).toMatchObject({
      status: "failed",
      error: { code: "expert_unavailable" },
      toolCalls: [{ outcome: "cancelled" }],
    });
  });
});

it("reads one name under an expert's tenants, roles or categories as a list of one", async () => {
  const files = {
    "experts/prod.ts": source("prod", 'tenants = "acme-prod"; categories = "ops";'),
    "experts/sre.ts": source("sre", 'roles = "sre";'),
  };
  const apiKeys = [
    { key: "key-of-acme-0123456789", tenant: "acme", user: "a", roles: ["sre"] },
    { key: "key-of-prod-0123456789", tenant: "acme-prod", user: "p", roles: ["sr"] },
  ];
  const { as } = await startService({ files, auth: { apiKeys } });
  expect(await names(as(apiKeys[0].key))).toEqual(["sre"]);
  expect((await as(apiKeys[1].key).get("/experts")).body.experts).toMatchObject([
    { name: "prod", categories: ["ops"] },
  ]);
});

it("says where a ready-made tool is, when it is imported from the wrong entry point", async () => {
  const code = `import { fileTools } from "belay";\n${source("reader", "tools = [fileTools(this.settings)];")}`;
  const { belay } = await startService({ files: { "experts/reader.ts": code } });
  expect(belay.problems).toMatchObject([{ line: 6, message: expect.stringMatching(/no "fileTools".*belay\/tools/) }]);
});

it("refuses a misspelt setting of an expert's own model", async () => {
  const files = {
    "experts/bad.ts": source("bad", 'model = { baseUrl: "http://127.0.0.1:9/v1", contextToken: 8000 };'),
    "experts/good.ts": source("good", "model = { ...this.settings, temperature: 0 };"),
  };
  const { belay } = await startService({ files });
  expect(belay.problems).toMatchObject([{ message: expect.stringContaining('did you mean "contextTokens"?') }]);
});

describe("a stray copy of a file", () => {
  const open = { name: "vip", prompt: "Hi" };
  const closed = { ...open, tenants: ["acme"] };

  it.each(["vip - Copy.yaml", "vip-old.yaml", "old.yaml"])("named %s loses to the expert's own file", async (copy) => {
    const service = await startService({ files: { "experts/vip.yaml": closed, [`experts/${copy}`]: open } });
    expect(await names(service)).toEqual([]);
    expect(service.belay.problems).toMatchObject([{ file: `experts/${copy}` }]);
  });

  it("does not stand in for an original that is broken", async () => {
    const files = { "experts/vip.yaml": { ...open, tenants: 5.5, oops: 1 }, "experts/old.yaml": open };
    expect(await names(await startService({ files }))).toEqual([]);
  });

  it("never takes the name from the file that is serving, even while that is broken", async () => {
    const service = await startService({ files: { "experts/z.yaml": closed } });
    service.write("experts/vip.yaml", open);
    expect((await service.post("/reload")).body.problems).toMatchObject([{ file: "experts/vip.yaml" }]);
    service.write("experts/z.yaml", "name: [");
    await service.post("/reload");
    expect(await names(service)).toEqual([]);
  });

  it.each(["a.json", "z.json"])("named %s neither takes a server's name nor holds up edits to it", async (copy) => {
    const system = (more = {}) => ({ mcpServers: { s: { builtin: "system", ...more } } });
    const { write, post, get } = await startService({ files: { "mcp-config/m.json": system() } });
    write(`mcp-config/${copy}`, system());
    write("mcp-config/m.json", system({ tenants: ["acme"] }));
    expect((await post("/reload")).body.problems).toMatchObject([{ file: `mcp-config/${copy}` }]);
    expect((await get("/mcp/servers")).body.servers).toEqual([]);
    write("mcp-config/m.json", "{");
    await post("/reload");
    expect((await get("/mcp/servers")).body.servers).toEqual([]);
  });

  it("loses to the original in mcp-config/ at start", async () => {
    const content = { mcpServers: { s: { builtin: "system" } } };
    const { belay } = await startService({
      files: { "mcp-config/m.json": content, "mcp-config/m - Copy.json": content },
    });
    expect(belay.problems).toMatchObject([{ file: "mcp-config/m - Copy.json" }]);
  });
});

it("keeps a live server whose edit needs an unset variable, and calls that an error", async () => {
  const needy = { builtin: "system", env: { X: ["$", "{TYPO}"].join("") } };
  const files = { "mcp-config/a.json": { mcpServers: { live: { builtin: "system" }, off: needy } } };
  const { write, post, get } = await startService({ files });
  write("mcp-config/a.json", { mcpServers: { live: needy, off: needy } });
  for (const _time of [1, 2]) {
    expect((await post("/reload")).body.problems).toMatchObject([
      { severity: "error", message: expect.stringContaining('"live" needs TYPO') },
      { severity: "warning", message: expect.stringContaining('"off" needs TYPO') },
    ]);
    expect((await get("/mcp/servers")).body.servers).toMatchObject([{ state: "connected" }, { state: "disabled" }]);
  }
});

it("says which limits a reload cannot change", async () => {
  const { write, post } = await startService({ files: {} });
  write("belay.yaml", { limits: { mcpMessageBytes: 9000, mcpConnections: 9, mcpIdleMs: 9000, steps: 9 } });
  expect((await post("/reload")).body.problems.map(({ message }) => message)).toEqual(
    ["mcpMessageBytes", "mcpConnections", "mcpIdleMs"].map((key) => `limits.${key} changes only at a restart`),
  );
});

it("warns where a # cuts a prompt or a description short", async () => {
  const files = {
    "belay.yaml": "experts:\n  a:\n    description: Our #1 desk",
    "mcp-config/a.yaml": "s:\n  builtin: system\n  description: Box #2",
    "experts/a.yaml": "name: a\nprompt: Be brief. Rule #1 is never delete.",
    "experts/b.yaml": "name: b\nprompt: Be brief. Post in\n  #ops only.",
    "experts/c.yaml": 'name: c #x\ndescription: "Rule #1" #x\nprompt: Write C# # a comment\n#tools: [calculator]',
  };
  const { belay } = await startService({ files });
  expect(belay.problems.map(({ severity, file, line }) => `${severity} ${file}:${line}`).sort()).toEqual([
    "warning belay.yaml:3",
    "warning experts/a.yaml:2",
    "warning experts/b.yaml:3",
    "warning mcp-config/a.yaml:3",
  ]);
});
