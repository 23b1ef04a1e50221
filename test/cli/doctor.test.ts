import { expect, test } from "vitest";
import { openStore } from "../../src/store/open-store.ts";
import { listen } from "../listen.ts";
import { faulty, rawServer } from "../mcp/servers.ts";
import { delta, fails, finish, provider, says, streams } from "../models/provider.ts";
import { projectFolder, startService } from "../service.ts";
import { belay, yamlExpert } from "./binary.ts";

const look = { readOnly: true, run: () => "seen" };
const pings = streams(delta({ tool_calls: [{ function: { name: "ping", arguments: '{"word":"ok"}' } }] }), finish());

test("passes a sound project, and leaves a run that a crash left open as it is", async () => {
  const server = await faulty({ tools: { look } });
  const files = {
    "experts/probe.yaml": yamlExpert("probe", "s"),
    "mcp-config/s.json": { mcpServers: { s: server.entry } },
  };
  const { dir, chat, belay: service } = await startService({ files });
  server.fail("hang");
  const asking = chat("look").catch(() => {});
  await expect.poll(() => server.calls).toHaveLength(1);
  await Promise.all([service.close(), asking]);
  const store = await openStore({ file: `${dir}/.belay/belay.db` });

  const { baseUrl, requests } = await provider(pings, says("ok"));
  const { code, stdout } = await belay(["doctor"], { cwd: dir, env: { OPENAI_BASE_URL: baseUrl, BELAY_MODEL: "m" } });
  expect(stdout).toContain("✓ database: .belay/belay.db\n✓ expert probe");
  expect(stdout).toMatch(/✓ server s: http, .* 1 tool: look\n✓ model default: m answered/);
  expect(code).toBe(0);
  expect(requests.map(({ body }) => [body.tools[0].function.name, body.messages.at(-1).role])).toEqual([
    ["ping", "user"],
    ["ping", "tool"],
    ["s__look", "user"],
  ]);
  expect(server.calls).toHaveLength(1);
  expect(await store.unfinishedThreads()).toHaveLength(1);
  await store.close();
});

test("names each failure with its fix, and no secret", async () => {
  const guarded = await faulty({ tools: { look }, auth: true });
  const { entry } = await faulty({ tools: { look } });
  const gone = await listen(() => {});
  await gone.stop();
  const [refusing, working] = [
    await provider(fails(401, "bad key sk-model-secret")),
    await provider(pings, says("ok")),
  ];
  const { dir } = projectFolder({
    "belay.yaml": {
      host: "192.0.2.1",
      database: "notes.txt",
      models: {
        default: {
          baseUrl: refusing.baseUrl,
          model: "m",
          apiKey: "sk-model-secret",
          fallback: { baseUrl: working.baseUrl, model: "f" },
        },
      },
    },
    "notes.txt": "This is no database, and is long enough for that to show.",
    "experts/good.yaml": yamlExpert("good"),
    "experts/lost.yaml": yamlExpert("lost", "nowhere"),
    "mcp-config/s.json": {
      mcpServers: {
        gone: { url: gone.url },
        missing: { command: "no-such-program" },
        unset: { url: `\${NOT_SET}` },
        tenanted: {
          ...guarded.entry,
          auth: { type: "bearer", perTenant: { acme: { token: "server-secret" } } },
        },
        typo: { ...entry, tools: { exclude: ["lok"] } },
        cluster: { builtin: "opensearch", retries: 0, env: { OPENSEARCH_URL: gone.url } },
      },
    },
  });
  const { code, stdout } = await belay(["doctor", "--json"], { cwd: dir });
  const { ok, checks } = JSON.parse(stdout);
  const lines = checks.map(({ status, subject, detail, fix }) => `${status} ${subject}: ${detail} => ${fix}`);
  expect(lines).toEqual(
    [
      /^fail settings: .*no authentication.* => .*belay key/,
      /^fail database: .*not a Belay database.* => .*name another/,
      /^fail experts\/lost.yaml.*"nowhere".* => Add the server/,
      /^ok expert good/,
      /^fail server gone: .*connection refused => Start the server/,
      /^fail server missing: .*was not found => Install/,
      /^fail server unset: .*NOT_SET.* => Set the variable/,
      /^fail server tenanted for acme: .*401.* => Check "auth"/,
      /^ok server typo/,
      /^fail server cluster: .* => Check OPENSEARCH_URL/,
      /^note server typo: .*match none.*lok => Correct/,
      /^fail model default: .*401.* => Set a key/,
      /^ok model default's fallback: f answered/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
  expect(stdout).not.toMatch(/-secret/);
  expect({ code, ok }).toEqual({ code: 1, ok: false });
});

test("shows who may use each expert, and which tools ask only because they have no annotations", async () => {
  const tools = [{ name: "look", annotations: { readOnlyHint: true } }, { name: "vague" }];
  const { entry } = await rawServer({ "tools/list": () => ({ tools }) });
  const { dir } = projectFolder({
    "belay.yaml": { experts: { b: { tenants: ["acme"], roles: ["sre", "dba"] } } },
    "experts/a.yaml": "name: a\nprompt: Hi\nrole: sre",
    "experts/b.yaml": yamlExpert("b"),
    "mcp-config/s.json": { s: entry },
  });
  const { stdout } = await belay(["doctor"], { cwd: dir });
  expect(stdout).toMatch(/! experts\/a.yaml:3: .*did you mean "roles"\?\n/);
  expect(stdout).toMatch(/expert a: .*; open to everyone\n/);
  expect(stdout).toMatch(/expert b: .*; open to callers of the tenant acme with the role sre or dba\n/);
  expect(stdout).toMatch(/! server s: .*needs approval: vague\n +Fix: .*"vague": \{ "readOnly": true/);
});

test("reports settings that cannot be read by file and line", async () => {
  const { code, stdout } = await belay(["doctor"], { cwd: projectFolder({ "belay.yaml": "prot: 1" }).dir });
  expect(stdout).toMatch(/^✗ settings: belay.yaml:1: .*did you mean "port"\?\n +Fix: .*\n\n1 check failed/);
  expect(code).toBe(1);
});

test("names the fix for a model that cannot call tools, or has no room for an expert's", async () => {
  const cutTo = streams(delta({ content: "ok" }), finish(), { usage: { prompt_tokens: 2048, completion_tokens: 1 } });
  const behaviours = {
    refuses: () => fails(400, "this model does not support tools"),
    talks: () => says("Gladly."),
    writes: () => says('<tool_call>{"name": "ping"}</tool_call>'),
    forced: ({ tool_choice }) => (tool_choice === "required" ? pings : says("Gladly.")),
    overflows: (_body, isPing) => (isPing ? pings : fails(400, "the request exceeds the available context size")),
    cuts: (_body, isPing) => (isPing ? pings : cutTo),
    small: () => pings,
  };
  const { baseUrl } = await provider((res, body) =>
    behaviours[body.model](body, body.tools[0].function.name === "ping")(res),
  );
  const { entry } = await faulty({ tools: { look: { ...look, description: "Looks at a thing. ".repeat(900) } } });
  const models = Object.fromEntries(Object.keys(behaviours).map((model) => [model, { baseUrl, model }]));
  const expertOf = (name) => [`experts/${name}.yaml`, { name, prompt: "Hi", model: name, mcpServers: ["s"] }];
  const { dir } = projectFolder({
    "belay.yaml": { models: { ...models, small: { ...models.small, contextTokens: 4096 } } },
    "mcp-config/s.json": { mcpServers: { s: entry } },
    ...Object.fromEntries(["overflows", "cuts", "small"].map(expertOf)),
  });
  const { checks } = JSON.parse((await belay(["doctor", "--json"], { cwd: dir })).stdout);
  const faults = checks.filter(({ status, subject }) => status !== "ok" && /^model (?!default)/.test(subject));
  expect(faults.map(({ status, subject, detail, fix }) => `${status} ${subject}: ${detail} => ${fix}`)).toEqual(
    [
      /^fail model refuses: .*does not support tools => .*turn tool calls on/,
      /^fail model talks: .*did not call .* => .*turn tool calls on/,
      /^fail model writes: .*as text.* => .*--tool-call-parser/,
      /^note model forced: .*only when it was forced/,
      /^fail model overflows: .*too small for the .* of expert overflows.*refused them => .*larger window/,
      /^fail model cuts: .*cut the prompt to 2048 tokens => .*OLLAMA_CONTEXT_LENGTH/,
      /^fail model small: .*contextTokens is 4096 => .*maxTools/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});
