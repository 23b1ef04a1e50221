import { describe, expect, test } from "vitest";
import { loadExpertFile } from "../../src/config/expert-file.ts";
import { formatProblem } from "../../src/config/problem.ts";
import { folder, load, refusal, variable } from "./folder.ts";

const url = "https://logs.example/mcp";

async function one(entry, env = {}, files = {}) {
  const { servers, problems } = await load({ "mcp-config/a.json": { mcpServers: { logs: entry } }, ...files }, env);
  return { entry: servers.logs, said: problems.map((problem) => `${problem.severity} ${formatProblem(problem)}`) };
}

/** Entries that hold `text` in each kind of field. */
const entriesWith = (text) => [
  { url: `${url}?key=${text}`, headers: { a: `Key ${text};` }, auth: { type: "bearer", token: text }, roles: [text] },
  { command: "x", args: [`--key=${text}`], env: { A: `${text}/bin` } },
];

describe.each([
  "{env:THE_KEY}",
  "$THE_KEY",
  "%THE_KEY%",
  "$env:THE_KEY",
  ...["{ secrets.THE_KEY }", "{inputs.the-key}", "localEnv:THE_KEY", "user_config.the_key", "THE_KEY:?set it"].map(
    variable,
  ),
])("%s", (placeholder) => {
  test("is filled in, in every field", async () => {
    for (const [i, entry] of entriesWith(placeholder).entries()) {
      expect(await one(entry, { THE_KEY: "k1" })).toMatchObject({ entry: entriesWith("k1")[i], said: [] });
    }
  });

  test("disables its server while the variable is not set", async () => {
    const { entry } = await one({ url, headers: { a: placeholder } });
    expect(entry).toMatchObject({ disabled: true, disabledReason: expect.stringContaining("needs THE_KEY") });
  });

  test("is filled in in belay.yaml", async () => {
    const { config } = await load({ "belay.yaml": { secretKey: placeholder } }, { THE_KEY: "k1" });
    expect(config.secretKey).toBe("k1");
  });
});

test.each([
  "{{LIBRECHAT_USER_ID}}",
  "{{ github.token }}",
  "<YOUR_TOKEN>",
  "$(pass show logs)",
  ...["command:pickKey", "config:logs.key", "{ secrets.org/pkg/KEY }", "secrets.KEY"].map(variable),
])("%s cannot be filled in, so it is an error and is never sent", async (placeholder) => {
  for (const written of [
    { url, headers: { a: placeholder } },
    { command: "x", args: [placeholder] },
  ]) {
    const { entry, said } = await one(written);
    expect(entry.disabled).toBe(true);
    expect(said).toEqual([expect.stringMatching(/^error mcp-config\/a.json:6: server "logs" has the placeholder/)]);
  }
});

test("a placeholder in a key is an error", async () => {
  const { said } = await one({ url, headers: { "{env:NAME}": "a" } }, { NAME: "b" });
  expect(said).toEqual([expect.stringContaining("has a placeholder in a key")]);
});

test.each([
  { command: "x", args: ["pa$SWORD", "$5", "^a$", "$2b$10$ABCDEF", "%C3%A9TE%20", "{{.Names}}", '{"a":{"b":1}}'] },
  { command: "/bin/sh", args: ["-c", `exec x "$TOKEN" $(date) ${variable("1")} ${variable("f%.txt")}`] },
  { command: "x", env: { A: "pa$$WORD" }, description: "Reads $HOME and {{name}}" },
])("text that only looks like a placeholder stays: %j", async (entry) => {
  expect(await one(entry, { TOKEN: "t" })).toMatchObject({ entry, said: [] });
});

test("what a variable holds is not searched for placeholders", async () => {
  const files = { ".env": "A='{{name}} $HOME {env:B}'" };
  expect((await one({ command: "x", args: [variable("A")] }, {}, files)).entry.args).toEqual([
    "{{name}} $HOME {env:B}",
  ]);
});

test("Continue's placeholders need no quotes in YAML", async () => {
  const secret = variable("{ secrets.KEY }");
  const yaml = `mcpServers:\n  - name: a\n    command: x\n    args: [${secret}]\n    env:\n      A: ${secret}`;
  const { servers } = await load({ "mcp-config/a.yaml": yaml }, { KEY: "k1" });
  expect(servers.a).toMatchObject({ args: ["k1"], env: { A: "k1" } });
});

describe("{file:…}", () => {
  test.each(["mcp-config/keys/logs", "keys/logs"])("is read from %s", async (path) => {
    const { entry } = await one({ url, headers: { a: "Bearer {file:./keys/logs}" } }, {}, { [path]: "k1\r\n" });
    expect(entry.headers).toEqual({ a: "Bearer k1" });
  });

  test("names a file that is not there", async () => {
    const { said } = await one({ url, headers: { a: "{file:keys/logs}" } });
    expect(said).toEqual([expect.stringMatching(/^error .*:6: .* names a bad file: keys\/logs: cannot be read/)]);
  });

  test("gives a prompt the file's text as it is", async () => {
    const text = ` \u200fUse ${variable("HOME")}\u00a0{env:A}.\n`;
    const dir = folder({
      "experts/a.yaml": { name: "a", prompt: "{file:a.md}" },
      "experts/a.md": text,
      "experts/b.yaml": { name: "b", prompt: "{file:b.md}" },
    });
    const open = (file) => loadExpertFile(file, { dir, env: { HOME: "/", A: "a" }, modules: async () => ({}) });
    expect((await open("experts/a.yaml")).definition.prompt).toBe(text);
    expect((await refusal(open("experts/b.yaml"))).message).toMatch(
      /^experts\/b.yaml:3: prompt names a bad file: b.md/,
    );
  });
});

describe("an entry's own variables", () => {
  const args = ["--header", `Authorization:${variable("AUTH")}`];

  test.each([
    [{ env: { AUTH: "Bearer k1" } }],
    [{ environment: { AUTH: "Bearer {env:KEY}" } }],
    [{ env: { TOKEN: "k1", AUTH: `Bearer ${variable("TOKEN")}` } }],
    [{ envFile: "a.env" }],
  ])("fill in its arguments: %j", async (more) => {
    const { entry, said } = await one({ command: "x", args, ...more }, { KEY: "k1" }, { "a.env": "AUTH=Bearer k1" });
    expect([entry.args, said]).toEqual([["--header", "Authorization:Bearer k1"], []]);
  });

  test("give way to the service's, with a warning", async () => {
    const { entry, said } = await one({ command: "x", args, env: { AUTH: "own" } }, { AUTH: "service" });
    expect(entry.args[1]).toBe("Authorization:service");
    expect(said).toEqual([expect.stringContaining("uses the service's AUTH, not the one in its own env")]);
  });

  test("cannot stand for themselves", async () => {
    const { entry } = await one({ command: "x", args, env: { AUTH: variable("AUTH") } });
    expect(entry.disabledReason).toContain("needs AUTH, which is not set");
  });
});
