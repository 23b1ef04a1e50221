import { describe, expect, it } from "vitest";
import { formatProblem } from "../../src/config/problem.ts";
import { refusal } from "../config/folder.ts";
import { startService } from "../service.ts";

const classWith = (body: string) => `import { AgentFlow, agentTool, MCPRuntime, redact } from "belay";
export default class extends AgentFlow {
  name = "desk";
  ${body}
  prompt() { return "Hi"; }
}`;
const desk = "name: desk\nprompt: Hi\n";
const problemsOf = async (files) =>
  (await startService({ files })).belay.problems.map((problem) => `${problem.severity} ${formatProblem(problem)}`);

describe("an override that names no expert", () => {
  it.each(["roles: [sre]", "tenants: []", "disabled: true"])("stops the start if it has %s", async (setting) => {
    const files = { "experts/desk.yaml": desk, "experts/x.ts": "{", "belay.yml": `experts:\n  deks: { ${setting} }` };
    expect((await refusal(startService({ files }))).message).toBe(
      'belay.yml:2: experts.deks names no expert; did you mean "desk"?',
    );
  });

  it("is a warning if it restricts nothing", async () => {
    expect(await problemsOf({ "experts/desk.yaml": desk, "belay.yaml": "experts:\n  deks: { icon: a }" })).toEqual([
      expect.stringMatching(/^warning belay.yaml:2: /),
    ]);
  });

  it("does not stop the start if it may be that of a broken file", async () => {
    const files = { "experts/desk.yaml": desk, "experts/x.ts": "{", "belay.yaml": "experts:\n  vip: { roles: [a] }" };
    expect(await problemsOf(files)).toEqual([
      expect.stringMatching(/^error experts\/x.ts/),
      expect.stringMatching(/^error belay.yaml:2: experts.vip names no expert/),
    ]);
  });
});

it.each([
  ['tenant = ["acme"];', 'did you mean "tenants"?'],
  ["middlewares = [redact()];", 'did you mean "middleware"?'],
  ['allowedRoles = ["sre"];', 'did you mean "roles"?'],
  ['role = ["sre"];', 'did you mean "roles"?'],
  ['static roles = ["sre"];', 'did you mean the field "roles = […]"?'],
  ['get tenants() { return ["acme"]; }', 'did you mean the field "tenants = […]"?'],
  ["disabled = true;", "only under experts in belay.yaml"],
  ['tools = [agentTool("deks")];', 'did you mean "desk"?'],
  ['mcp = new MCPRuntime(this.settings, { servers: ["nope"] });', 'no MCP server is configured as "nope"'],
])("names the line of a class that has %s", async (body, hint) => {
  const problems = await problemsOf({ "experts/desk.ts": classWith(body) });
  expect(problems).toEqual([expect.stringContaining(hint)]);
  expect(problems[0]).toContain(" experts/desk.ts:4: ");
});

it.each([
  ["icon: a\nrole: sre", /^warning .*only a label.*did you mean "roles"\?/],
  ["icon: a\nmodel: larg", /^error .*no key.*did you mean "large"\?/],
  ["mcpServers:\n  - sytem", /^error .*"sytem".*did you mean "system"\?/],
  ["tools:\n  - expert: deks", /^warning .*did you mean "desk"\?/],
  ["pattern:\n  swarm: { experts: [deks] }", /^warning .*did you mean "desk"\?/],
])("names the line of a YAML expert that has %j", async (yaml, message) => {
  const problems = await problemsOf({
    "experts/desk.yaml": desk + yaml,
    "belay.yaml": { models: { large: { provider: "offline" } } },
    "mcp-config/a.json": { system: { builtin: "system" } },
  });
  expect(problems).toEqual([expect.stringMatching(message)]);
  expect(problems[0]).toContain(" experts/desk.yaml:4: ");
});

it("warns of a misspelt model's name that the default endpoint would be asked for", async () => {
  const models = { default: { baseUrl: "http://127.0.0.1:9/v1", model: "m" }, large: { model: "l" } };
  expect(await problemsOf({ "experts/desk.yaml": `${desk}model: larg`, "belay.yaml": { models } })).toEqual([
    expect.stringMatching(/^warning experts\/desk.yaml:3: .*did you mean "large"\?/),
  ]);
});

it("says nothing of a job title, or of a class's own fields", async () => {
  const body = 'role = "Site reliability"; tenantCache = new Map(); roles = ["sre"]; rules = ["Be brief."];';
  expect(await problemsOf({ "experts/desk.ts": classWith(body) })).toEqual([]);
});
