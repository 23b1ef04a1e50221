import { MCPRuntime } from "belay";
import { expect, it } from "vitest";
import { formatProblem } from "../../src/config/problem.ts";
import { gate } from "../harness.ts";
import { faulty } from "../mcp/servers.ts";
import { expertWith, startService } from "../service.ts";

const system = { builtin: "system" };
const stateOf = async ({ get }) => ({
  experts: (await get("/experts")).body.experts,
  servers: (await get("/mcp/servers")).body.servers.map(({ name, state, clientId }) => ({ name, state, clientId })),
});

it.each([
  ["an expert in code loses its server", { b: system }, {}],
  ["a restriction names no expert", { a: { ...system, retries: 1 }, b: system }, { dsk: { roles: ["sre"] } }],
])("changes nothing, and closes what it had made, when %s", async (_cause, servers, overrides) => {
  let open = 0;
  const Probe = expertWith((expert) => {
    open++;
    return { mcp: new MCPRuntime(expert.settings, { servers: ["a"] }), close: async () => void open-- };
  });
  const held = new (expertWith({ name: "held" }))();
  const files = { "mcp-config/a.json": { a: system }, "experts/desk.yaml": { name: "desk", prompt: "Hi" } };
  const service = await startService({ files, experts: [Probe, held] });
  const before = await stateOf(service);

  service.write("mcp-config/a.json", servers);
  service.write("belay.yaml", { experts: { held: { nickname: "New" }, ...overrides } });
  expect((await service.post("/reload")).status).toBe(422);
  expect(await stateOf(service)).toEqual(before);
  expect(open).toBe(1);
});

it("builds experts with the new servers, and shows none of it until all is ready", async () => {
  const server = await faulty({ tools: { look: { readOnly: true, run: () => "" } } });
  const [building, release] = [gate(), gate()];
  let seen = [];
  class Slow extends expertWith({}) {
    async build() {
      if (this.settings.pool.entry("b")) {
        seen = await new MCPRuntime(this.settings, { servers: ["b"] }).getTools();
        building.open();
        await release.opened;
      }
      return super.build();
    }
  }
  const experts = [Slow, new (expertWith({ name: "held" }))()];
  const service = await startService({ files: { "mcp-config/a.json": { a: system } }, experts });
  const before = await stateOf(service);

  service.write("mcp-config/a.json", { b: server.entry });
  service.write("belay.yaml", { experts: { held: { nickname: "New" } } });
  const reloading = service.belay.reload();
  await building.opened;
  expect(seen).toMatchObject([{ name: "b__look" }]);
  expect(await stateOf(service)).toEqual(before);
  release.open();
  await reloading;
  expect(await stateOf(service)).toMatchObject({
    experts: [{ nickname: "New" }, { name: "probe" }],
    servers: [{ name: "b", state: "connected" }],
  });
});

it("takes a removed override off an expert that outlasts the reload", async () => {
  const held = new (expertWith({ name: "held", nickname: "Own" }))();
  const override = { nickname: "Other", tenants: ["acme"] };
  const files = {
    "experts/desk.yaml": { name: "desk", prompt: "Hi" },
    "belay.yaml": {
      models: { plain: { provider: "offline" } },
      experts: { held: override, desk: { ...override, model: "plain" } },
    },
  };
  const service = await startService({ files, experts: [held] });
  expect((await stateOf(service)).experts).toEqual([]);

  service.write("belay.yaml", "");
  service.write("experts/desk.yaml", "name: [");
  expect((await service.belay.reload()).map(formatProblem)).toEqual([
    expect.stringContaining("experts/desk.yaml"),
    expect.stringContaining('"desk" was not loaded anew, so it keeps its model'),
  ]);
  const { experts } = await stateOf(service);
  expect(experts.map(({ name, nickname }) => [name, nickname])).toEqual([
    ["desk", undefined],
    ["held", "Own"],
  ]);
});

it("reports a command that does not exist, for as long as that is so, and keeps a server that was working", async () => {
  const service = await startService({ files: { "mcp-config/a.json": { live: system } } });
  const missing = { command: "no-such-program" };
  service.write("mcp-config/a.json", { live: missing, fresh: missing, own: { ...missing, isolate: "user" } });
  for (const _time of [1, 2]) {
    const problems = await service.belay.reload();
    expect(problems.map((problem) => `${problem.severity} ${formatProblem(problem)}`)).toEqual([
      expect.stringMatching(/^error mcp-config\/a.json:3: server "live" .*not found.*still served$/),
      expect.stringMatching(/^error mcp-config\/a.json:6: server "fresh" .*not found/),
      expect.stringMatching(/^error mcp-config\/a.json:9: server "own" .*not found/),
    ]);
    expect((await stateOf(service)).servers[0]).toMatchObject({ name: "live", state: "connected" });
  }
});

it("reports a new server that is down", async () => {
  const server = await faulty({ tools: {} });
  await server.stop();
  const { write, belay } = await startService({ files: {} });
  write("mcp-config/a.json", { gone: server.entry, ends: { command: "false" } });
  expect(await belay.reload()).toMatchObject([
    { severity: "warning", server: "gone", message: expect.stringContaining("refused") },
    { severity: "error", server: "ends" },
  ]);
});
