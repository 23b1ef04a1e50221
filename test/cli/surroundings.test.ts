import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { variable } from "../config/folder.ts";
import { listen } from "../listen.ts";
import { projectFolder } from "../service.ts";
import { belay, serving, yamlExpert } from "./binary.ts";

async function notesOf(cwd: string, env = {}, ...args: string[]) {
  const { checks } = JSON.parse((await belay(["doctor", "--json", "--no-model", ...args], { cwd, env })).stdout);
  return checks
    .filter(({ subject }) => /^(project|port|variable)/.test(subject))
    .map(({ subject, detail }) => `${subject}: ${detail}`);
}

test("finds the project from a subfolder, and takes file arguments from there", async () => {
  const { dir } = projectFolder({ "experts/mine.yaml": yamlExpert("mine") });
  const cwd = join(dir, "experts");
  expect(await belay(["chat", "mine", "hi"], { cwd })).toMatchObject({
    code: 0,
    stderr: `Using the project in ${dir}\n`,
  });
  await belay(["backup", "copy.db"], { cwd });
  await belay(["new", "second", "--yaml"], { cwd });
  const paths = [".belay/belay.db", "experts/copy.db", "experts/second.yaml", "experts/.belay", "experts/experts"];
  expect(paths.filter((path) => existsSync(join(dir, path)))).toEqual(paths.slice(0, 3));
});

test("takes --dir as it is, and says that packaged files stand in", async () => {
  const cwd = join(projectFolder({ "other/x": "" }).dir, "other");
  const said = `${cwd} has no experts/ and no mcp-config/, so the packaged files stand in`;
  expect(await notesOf(cwd, { BELAY_PORT: "0" }, "--dir", ".")).toEqual([`project: ${said}`]);
  expect((await belay(["mcp", "list", "--dir", "."], { cwd })).stderr).toBe(`${said}\n`);
  expect((await belay(["init"], { cwd })).stderr).toContain("a new project inside the one in");
  expect(existsSync(join(cwd, "belay.yaml"))).toBe(true);
});

test("leaves nothing in a folder in which a command has only looked", async () => {
  const cwd = join(projectFolder({ "other/x": "" }).dir, "other");
  const run = (...args: string[]) => belay([...args, "--dir", "."], { cwd, env: { BELAY_PORT: "0" } });
  expect(await Promise.all([run("threads"), run("inbox"), run("doctor", "--no-model")])).toMatchObject([
    { code: 0, stdout: "No threads were found.\n" },
    { code: 0, stdout: "Nothing is waiting for you.\n" },
    { stdout: expect.stringContaining("sentinel") },
  ]);
  expect(readdirSync(cwd)).toEqual(["x"]);
});

test("doctor names a port that another program has, and a variable that nothing reads", async () => {
  const { port } = await listen(() => {});
  const { dir } = projectFolder({
    ".env": "BELAY_MODLE=x\nBELAY_OWN=info",
    "belay.yaml": { port, logLevel: variable("BELAY_OWN") },
  });
  const env = { BELAY_COLOUR: "1", BELAY_SERVICE_HOST: "x", BELAY_PORT_80_TCP_ADDR: "x", BELAY_DB_PORT: "tcp://x:1" };
  expect(await notesOf(dir, env)).toEqual([
    `port: 127.0.0.1:${port} is in use by another program`,
    "variable BELAY_COLOUR: is not one that Belay reads",
    'variable BELAY_MODLE: is not one that Belay reads; did you mean "BELAY_MODEL"?',
  ]);
});

test("serve names each model, and warns of those out of reach without waiting for any", async () => {
  const [silent, wrong] = [await listen(() => {}), await listen((_req, res) => res.writeHead(404).end())];
  const cut = await listen((req) => req.socket.destroy());
  const models = {
    slow: { baseUrl: silent.url, model: "s" },
    wrong: { baseUrl: wrong.url, model: "w", fallback: { baseUrl: cut.url, model: "f" } },
  };
  const { dir } = projectFolder({ "belay.yaml": { models } });
  const { seen, url } = await serving(dir);
  const [banner] = seen.stdout.split("Experts:");
  expect(banner).toMatch(
    /Model default: offline mode.*\nModel slow: s at .*\nModel wrong: w at .*\nModel wrong's fallback: f at /,
  );
  await expect.poll(() => seen.stdout).toMatch(/Warning: model "w" at \S+: the server answers HTTP 404/);
  await expect.poll(() => seen.stderr).toMatch(/"model":"wrong's fallback","msg":".*cannot be reached/);
  expect(seen.stderr).toContain('"msg":"model default: offline mode');
  // The port is now in use, but by this project's own service.
  expect(await notesOf(dir, { BELAY_PORT: new URL(url).port })).toEqual([]);
});
