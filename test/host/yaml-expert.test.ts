import { scriptedModel } from "belay/testing";
import { describe, expect, it } from "vitest";
import { calls } from "../agents/patterns/team.ts";
import { startService } from "../service.ts";
import { serve } from "../toolbox/bench.ts";

const expert = (name, rest = "") => `name: ${name}\nprompt: You are ${name}.\n${rest}`;

function serving(yaml, { files, ...options } = {}) {
  return startService({
    ...options,
    files: { "experts/probe.yaml": expert("probe", yaml), "experts/dba.yaml": expert("dba"), ...files },
  });
}

const toolsOf = async ({ get }) => (await get("/experts/probe")).body.tools.map(({ name }) => name).join(" ");

describe("tools", () => {
  it("has each ready-made tool by name", async () => {
    const yaml = `tools:
  - files:
  - write_file
  - shell: { allow: ls }
  - command: { name: uptime, description: Load., command: uptime }
  - fetch_url
  - calculator
  - memory
  - skills
  - web_search: { provider: searxng, url: "http://127.0.0.1:1" }
  - vertex_ai_search: { project: 123, engine: e, apiKey: "\${KEY}", url: "http://127.0.0.1:1" }
  - expert: dba
  - handoff: { name: dba, description: For databases. }
  - exit_loop`;
    const service = await serving(yaml, { env: { KEY: "k" }, files: { "skills/a/SKILL.md": "Do it." } });
    expect(service.belay.problems).toEqual([]);
    expect(await toolsOf(service)).toBe(
      "ls read_file glob grep write_file shell_exec shell_exec_background shell_job uptime fetch_url calculator memory " +
        "load_skill web_search vertex_ai_search dba transfer_to_dba exit_loop",
    );
  });

  it("takes defaults from .env, and holds a command to the expert's shell policy", async () => {
    const yaml = `tools:
  - shell_exec: { allow: [cat], sandbox: off }
  - command: { name: show, description: Shows., command: "cat {file}" }
  - command: { name: wipe, description: Wipes., command: "rm {file}" }`;
    const model = scriptedModel([calls("wipe", { file: "a" }), calls("show", { file: "a" }), "Done."]);
    const files = { ".env": "AGENT_WORKSPACE=ws\nAGENT_SHELL_MAX_OUTPUT=4", "ws/local/a": "abcdef" };
    expect((await (await serving(yaml, { model, files })).chat("go")).body.toolCalls).toMatchObject([
      { outcome: "error", data: expect.stringContaining("not allowed") },
      { outcome: "ok", data: { stdout: "abcd" } },
    ]);
  });

  it("asks another expert, and hands over to it", async () => {
    const whoAmI = ({ system }) => system.split("\n")[0];
    const model = scriptedModel([calls("dba", { message: "Hi" }), whoAmI, calls("transfer_to_dba"), whoAmI]);
    expect((await (await serving("tools: [expert: dba, handoff: dba]", { model })).chat("go")).body).toMatchObject({
      answer: "You are dba.",
      toolCalls: [{ data: "You are dba." }, { outcome: "ok" }],
    });
  });
});

describe("patterns", () => {
  it("builds from a code file what it builds from YAML", async () => {
    const code = `import { RagExpert } from "belay";
import { fileTools, folderRetriever } from "belay/tools";
export default class extends RagExpert {
  name = "coded";
  tools = [fileTools(this.settings)];
  pattern = { retriever: folderRetriever(this.settings, { folder: "docs" }) };
  prompt() { return "Answer."; }
}`;
    const files = { "experts/coded.ts": code, "docs/a.md": "Hello" };
    const { get } = await serving("tools: [files]\npattern: { rag: { folder: docs } }", { files });
    const { tools, graph } = (await get("/experts/probe")).body;
    expect(tools).toHaveLength(5);
    expect((await get("/experts/coded")).body).toMatchObject({ tools, graph });
  });

  it("serves each one by name, with no model configured", async () => {
    const patterns = {
      react: "react",
      rag: "{ rag: { folder: docs } }",
      plan: "plan_act_reflect",
      typed: "{ structured_output: { schema: { type: object } } }",
      boss: "{ supervisor: { experts: dba } }",
      swarm: "{ swarm: { experts: [dba] } }",
      loop: "{ loop: { experts: [dba], maxRounds: 1 } }",
    };
    const files = Object.entries(patterns).map(([name, pattern]) => [
      `experts/${name}.yaml`,
      expert(name, `pattern: ${pattern}`),
    ]);
    const { belay, get } = await serving("", { files: { ...Object.fromEntries(files), "docs/a.md": "Hello" } });
    expect(belay.problems).toEqual([]);
    for (const name of Object.keys(patterns)) {
      const { status, error } = await belay.chat(name, "Hello");
      expect(error?.code ?? status, name).toBe(name === "typed" ? "invalid_output" : "completed");
    }
    expect((await get("/experts/plan")).body.graph).toContain("reflect");
  });

  it("gives RAG the project's embedding model", async () => {
    const { url } = await serve(({ body }) => ({
      data: JSON.parse(body).input.map((text, index) => ({
        index,
        embedding: /resolver|lookup/.test(text) ? [1, 0] : [0, 1],
      })),
    }));
    const files = {
      "belay.yaml": { models: { embedding: { baseUrl: `${url}/v1`, model: "e" } } },
      "docs/dns.md": "Flush the resolver.",
      "docs/disk.md": "Delete indices.",
    };
    const { chat } = await serving("pattern:\n  rag: { folder: docs }", {
      files,
      model: scriptedModel(["Flush [dns.md:1]."]),
    });
    expect((await chat("lookup")).body).toMatchObject({ output: { citations: [{ source: "dns.md" }] }, gaps: [] });
  });
});

it("reports each mistake by file and line, and loses only that expert", async () => {
  const mistakes = [
    ["tools:\n  - memory\n  - calculater", 5, 'tools[1]: "calculater" is not known; did you mean "calculator"?'],
    ["tools: [constructor]", 3, "is not known; there are"],
    ["tools:\n  - files:\n      wirte: true", 5, 'tools[0].files.wirte is not a known key; did you mean "write"?'],
    ["tools: [shell]", 3, "tools[0].shell.allow is required"],
    ["tools:\n  - shell:\n      allow:\n        - ls\n        - xargs", 7, "allow[1] is not a usable rule"],
    ["tools:\n  - files\n  - ls", 5, 'has a tool named "ls" already'],
    ["tools:\n  - skills", 4, 'there is no folder "skills"'],
    ["tools:\n  - command: { name: c, description: d, command: '{x}' }", 4, "the program must be fixed"],
    ["tools:\n  - web_search: { provider: gogle }", 4, 'did you mean "google"?'],
    ["tools:\n  - expert", 4, "tools[0].expert.name is required"],
    ["tools:\n  - expert: { name: dba, depth: 2 }", 4, 'did you mean "maxDepth"?'],
    ["pattern: plan-act-reflect", 3, 'did you mean "plan_act_reflect"?'],
    ["pattern:\n  loop:\n    maxRounds: 0", 5, "pattern.loop.maxRounds must be at least 1"],
    ["pattern: supervisor", 3, "pattern.supervisor.experts is required"],
    ["pattern:\n  swarm: { experts: [{ name: dba }] }", 4, "pattern.swarm.experts[0] must be"],
    ["pattern:\n  rag: { folder: nowhere }", 4, 'there is no folder "nowhere"'],
    ["pattern:\n  structured_output:\n    schema: { type: thing }", 5, "schema cannot be used"],
  ];
  const file = (index) => `experts/bad${10 + index}.yaml`;
  const files = Object.fromEntries(mistakes.map(([yaml], index) => [file(index), expert(`bad${index}`, yaml)]));
  const service = await serving("tools: [calculator]", { files });
  expect(service.belay.problems).toMatchObject(
    mistakes.map(([, line, text], index) => ({ file: file(index), line, message: expect.stringContaining(text) })),
  );
  expect(await toolsOf(service)).toBe("calculator");
});
