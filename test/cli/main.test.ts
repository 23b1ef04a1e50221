import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { program } from "../../src/cli/program.ts";
import { listen } from "../listen.ts";
import { faulty } from "../mcp/servers.ts";
import { projectFolder, startService } from "../service.ts";
import { belay, yamlExpert } from "./binary.ts";

const read = (file: string) => readFileSync(new URL(`../../${file}`, import.meta.url), "utf8");

test("prints the package's version, and suggests the command that was meant", async () => {
  expect((await belay(["--version"])).stdout).toBe(`${JSON.parse(read("package.json")).version}\n`);
  expect(await belay(["docter"])).toMatchObject({ code: 1, stderr: expect.stringContaining("Did you mean doctor?") });
});

test("the manual names every command and flag", () => {
  const namesIn = (command, path: string) => [
    path,
    ...command.options.map(({ long }) => long),
    ...command.commands.flatMap((child) => namesIn(child, `${path} ${child.name()}`)),
  ];
  expect(namesIn(program, "belay").filter((name) => !read("docs/cli.md").includes(name))).toEqual([]);
});

test("uses colour only at a terminal, and not under NO_COLOR", async () => {
  const isColoured = async (options) => (await belay(["key"], options)).stdout.includes("\x1b[");
  expect(await isColoured({ terminal: true, env: { NO_COLOR: "" } })).toBe(true);
  expect(await isColoured({ terminal: true, env: { NO_COLOR: "1" } })).toBe(false);
  expect(await isColoured({})).toBe(false);
});

test("a new key gets in with the lines that are printed for it, which do not hold it", async () => {
  const { stdout } = await belay(["key", "--tenant", "007", "--user", "on: call", "--roles", "admin,operator"]);
  const [key = "", settings = ""] = [/belay_\S+/, /^auth:.*?\n\n/ms].map((pattern) => pattern.exec(stdout)?.[0]);
  expect(settings).not.toContain(key);
  const service = await startService({ files: { "belay.yaml": settings } });
  expect((await service.as(key).get("/me")).body).toEqual({
    tenant: "007",
    user: "on: call",
    roles: ["admin", "operator"],
  });
});

test("backs up a running service's threads, and overwrites no file", async () => {
  const { dir, chat } = await startService({ files: { "experts/probe.yaml": yamlExpert("probe") } });
  const { threadId } = (await chat("hi")).body;
  const elsewhere = projectFolder().dir;
  const backup = () => belay(["backup", "copy.db", "--dir", dir], { cwd: elsewhere });
  expect((await backup()).code).toBe(0);
  expect(await backup()).toMatchObject({ code: 1, stderr: expect.stringContaining("already exists") });
  const restored = await startService({ database: join(elsewhere, "copy.db") });
  expect((await restored.get(`/threads/${threadId}`)).status).toBe(200);
});

test("with PostgreSQL out of reach, says what to do and shows no password", async () => {
  const gone = await listen(() => {});
  await gone.stop();
  const { dir: cwd, belay: service } = await startService({ files: { "experts/probe.yaml": yamlExpert("probe") } });
  await service.close();
  const env = { BELAY_DATABASE_URL: `postgres://belay:hunter2@${new URL(gone.url).host}/belay` };
  const commands = [["backup", "copy.db"], ["doctor"], ["migrate-store"]];
  const [backup, doctor, migration] = await Promise.all(commands.map((args) => belay(args, { cwd, env })));
  expect(backup).toMatchObject({ code: 1, stderr: expect.stringContaining("pg_dump") });
  expect(doctor).toMatchObject({ code: 1, stdout: expect.stringMatching(/✗ database: .*\n +Fix: .*PostgreSQL/) });
  expect(migration).toMatchObject({ code: 1, stderr: expect.stringMatching(/^belay: .*PostgreSQL.*\n$/) });
  expect(backup.screen + doctor.screen + migration.screen).not.toContain("hunter2");
});

test("no command but serve joins a project's cluster", async () => {
  const temporal = await listen(() => {});
  const connected = vi.fn();
  temporal.http.on("connection", connected);
  const address = new URL(temporal.url).host;
  const { dir: cwd } = projectFolder({
    "belay.yaml": { temporal: { address }, database: `postgres://${address}/belay` },
    "experts/probe.yaml": yamlExpert("probe"),
  });
  const [chat, drill] = await Promise.all([
    belay(["chat", "probe", "hi"], { cwd }),
    belay(["drill", "probe"], { cwd }),
  ]);
  expect(chat.stderr).toMatch(/belong to its replicas.* --url/);
  expect(drill.stderr).toContain('"probe" uses no MCP server');
  expect(connected).not.toHaveBeenCalled();
});

test("drill fails when something does not hold, beside a running service and with no key for the model", async () => {
  const server = await faulty({ tools: { look: { readOnly: true, run: () => "seen" } } });
  const { dir, write, get } = await startService({
    files: {
      "experts/probe.yaml": yamlExpert("probe", "s"),
      "mcp-config/s.json": { mcpServers: { s: { ...server.entry, retries: 0, timeoutMs: 1000 } } },
    },
  });
  write("belay.yaml", { models: { default: { model: "needs-a-key" } } });
  const { code, stdout } = await belay(["drill", "probe"], { cwd: dir });
  expect(stdout).toMatch(/held +expired session.*\n +did not hold +hang: .*"retries": 0/);
  expect(stdout).toContain("3 held, 2 did not hold");
  expect(code).toBe(1);
  expect((await get("/threads")).body.threads).toEqual([]);
});
