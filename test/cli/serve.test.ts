import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { listen } from "../listen.ts";
import { STDIO } from "../mcp/servers.ts";
import { clientOf, projectFolder } from "../service.ts";
import { belay, serving, yamlExpert } from "./binary.ts";

test("greets with a request that works, picks up edits with --watch, and is alone on its database", async () => {
  const { dir, write } = projectFolder({ "experts/one.yaml": yamlExpert("one"), "experts/bad.yaml": "name: [" });
  const { url, seen } = await serving(dir, "--watch");
  expect(seen.stdout).toMatch(/Experts: one\nError: experts\/bad.yaml:1/);
  const [, address = "", body] = /curl -s (\S+).*-d '(.*)'/s.exec(seen.stdout) ?? [];
  expect((await clientOf(address).request("POST", "", body)).body.status).toBe("completed");

  write("experts/two.yaml", yamlExpert("two"));
  await expect.poll(async () => (await clientOf(url).get("/experts/two")).status).toBe(200);

  const reloaded = await belay(["reload"], { cwd: dir });
  expect(reloaded).toMatchObject({
    code: 1,
    stdout: "Experts: one, two\nServers: none\n",
    stderr: expect.stringContaining("bad.yaml:1"),
  });

  const second = await belay(["serve", "--port", "0"], { cwd: dir });
  expect(second).toMatchObject({ code: 1, stderr: expect.stringMatching(/^belay: .* in use by another Belay.*\n$/) });
  expect((await clientOf(url).request("GET", "/readyz")).status).toBe(200);
});

test("reload takes its key from .env, as chat does", async () => {
  const key = "a-key-of-sixteen-letters";
  const { dir } = projectFolder({
    "belay.yaml": { auth: { apiKeys: [{ key, tenant: "acme", user: "u", roles: ["operator"] }] } },
    ".env": `BELAY_API_KEY=${key}`,
  });
  await serving(dir);
  expect(await belay(["reload"], { cwd: dir })).toMatchObject({ code: 0, stderr: "" });
});

test("names its database, says when that is new, and ends at SIGTERM although nobody reads its output", async () => {
  const { dir } = projectFolder({
    "experts/loud.ts": 'process.on("SIGTERM", () => console.error("x".repeat(2_000_000)));',
  });
  const { seen, child } = await serving(dir);
  expect(seen.stdout).toMatch(/Database: .*belay\.db \(new and empty\)\n/);
  await expect.poll(() => seen.stderr).toMatch(/belay\.db","msg":"created a new, empty database"/);
  child.stderr.pause();
  child.kill("SIGTERM");
  expect(await once(child, "exit")).toEqual([0, null]);
  child.stderr.resume();
  expect((await serving(dir)).seen.stdout).toMatch(/Database: .*belay\.db\n/);
});

test("says what to do about a port in use", async () => {
  const { port } = new URL((await listen(() => {})).url);
  const { code, stderr } = await belay(["serve", "--port", port], { cwd: projectFolder().dir });
  expect(code).toBe(1);
  expect(stderr.trim().split("\n").at(-1)).toBe(
    `belay: cannot listen on 127.0.0.1:${port}: it is in use; choose another with --port or BELAY_PORT`,
  );
});

test("refuses an address beyond loopback without authentication, before it starts anything", async () => {
  const { dir } = projectFolder();
  const { code, stderr } = await belay(["serve", "--host", "192.0.2.1", "--port", "0"], { cwd: dir });
  expect(code).toBe(1);
  expect(stderr).toContain("with no authentication");
  expect(existsSync(join(dir, ".belay"))).toBe(false);
});

test("leaves no child process after SIGTERM, even one behind a shell that ignores it", async () => {
  const stubborn = { command: "sh", args: ["-c", `"${process.execPath}" "${STDIO}" stubborn; true`] };
  const { dir } = projectFolder({
    "experts/probe.yaml": yamlExpert("probe", "s"),
    "mcp-config/s.json": { mcpServers: { s: stubborn } },
  });
  const { url, child, ended } = await serving(dir);
  await expect.poll(async () => (await clientOf(url).get("/mcp/servers")).body.servers[0].state).toBe("connected");
  const pid = Number((await clientOf(url).chat("pid")).body.toolCalls[0].data);
  expect(process.kill(pid, 0)).toBe(true);

  child.kill("SIGTERM");
  expect((await ended).code).toBe(0);
  await expect.poll(() => isRunning(pid)).toBe(false);
  expect(readdirSync(join(dir, ".belay")).filter((name) => name.startsWith("service-"))).toEqual([]);
});

/** A process that has ended stays in the table until it is reaped, which in a container may be never. */
function isRunning(pid: number) {
  return /^\s*[^Z\s]/.test(spawnSync("ps", ["-o", "stat=", "-p", `${pid}`], { encoding: "utf8" }).stdout);
}

test.each([[["serve"]], [["ops", "system", "--port", "0"]]])("%j says that a host is not a URL", async (command) => {
  const { code, stderr } = await belay([...command, "--host", "http://localhost:8787"], { cwd: projectFolder().dir });
  expect([code, stderr]).toEqual([1, expect.stringContaining("not a URL")]);
});
