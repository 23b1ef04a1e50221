import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { BelayError, defineTool, MCPRuntime } from "belay";
import { scriptedModel, testMcpServer } from "belay/testing";
import { expect, it, onTestFinished } from "vitest";
import { expertWith, projectFolder, startService } from "../../service.ts";
import { findProgram } from "../components.ts";

const manual = readFileSync(new URL("../../../docs/monitoring.md", import.meta.url), "utf8");

function promtool(args: string[], input?: string) {
  const program = findProgram("promtool", { setting: "BELAY_TEST_PROMTOOL", install: "apt-get install prometheus" });
  const { status, stdout, stderr } = spawnSync(program, args, { input, encoding: "utf8" });
  return { status, output: stdout + stderr };
}

it("finds nothing wrong in a scrape, whose metrics are those that the manual lists", async () => {
  const server = await testMcpServer({ tools: { look: { readOnly: true, run: () => "seen" } } });
  onTestFinished(() => server.stop());
  const probe = expertWith(({ settings }) => ({
    mcp: new MCPRuntime(settings, { servers: ["ops"] }),
    tools: [defineTool({ name: "wipe", description: "", approval: true, run: () => "" })],
    model: scriptedModel([
      { calls: [{ name: "ops__look" }, { name: 'made "up"\n' }, { name: "wipe" }] },
      new BelayError("model_unavailable", "down"),
    ]),
  }));
  const { chat, request } = await startService({ experts: [probe], mcpServers: { ops: server.entry } });
  const before = await request("GET", "/metrics");
  server.expireSessions();
  for (const status of ["interrupted", "failed"]) expect((await chat("Go")).body.status).toBe(status);
  const { text, headers } = await request("GET", "/metrics");

  expect(headers.get("content-type")).toBe("text/plain; version=0.0.4; charset=utf-8");
  for (const scrape of [before.text, text])
    expect(promtool(["check", "metrics"], scrape)).toEqual({ status: 0, output: "" });
  const names = (source: string, pattern: RegExp) => [...new Set(source.match(pattern))].sort();
  expect(names(text, /(?<=^# TYPE )\w+/gm)).toEqual(names(manual, /\b(belay|process)_\w+/g));
});

it("accepts the manual's scrape settings and alerts", () => {
  const [config, rules] = Array.from(manual.matchAll(/```yaml\n(.*?)```/gs), ([, yaml]) => yaml);
  const { dir } = projectFolder({ "prometheus.yml": config, "belay.rules.yml": rules, "belay.key": "key" });
  expect(promtool(["check", "config", join(dir, "prometheus.yml")])).toMatchObject({
    status: 0,
    output: expect.stringContaining("5 rules found"),
  });
});
