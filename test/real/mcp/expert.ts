import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { AgentFlow, createBelay, MCPRuntime, type ServerEntry } from "belay";
import { scriptedModel } from "belay/testing";
import { expect, onTestFinished } from "vitest";
import { silentLogger } from "../../../src/core/logger.ts";

/** A Belay whose one expert uses `entry`. Its model calls the tool that it is told to, and repeats the result. */
export async function expertOn(entry: ServerEntry) {
  let probe: Probe;
  class Probe extends AgentFlow {
    name = "probe";
    description = "Calls one tool.";
    mcp = new MCPRuntime(this.settings, { servers: ["real"] });
    constructor(settings) {
      super(settings);
      probe = this;
    }
    prompt = () => "Call the tool.";
  }
  const model = scriptedModel(({ messages }) => {
    const { role, content } = messages.at(-1);
    return role === "user" ? { calls: [JSON.parse(content)] } : content;
  });
  const dir = mkdtempSync(join(tmpdir(), "belay-real-mcp-"));
  mkdirSync(join(dir, "mcp-config"));
  const belay = await createBelay({
    dir,
    env: {},
    experts: [Probe],
    mcpServers: { real: entry },
    model,
    logger: silentLogger,
  });
  onTestFinished(async () => {
    await belay.close();
    rmSync(dir, { recursive: true });
  });
  await expect.poll(() => probe.mcp.snapshot()[0]).toMatchObject({ state: "connected" });
  return {
    call: (tool: string, args = {}) => belay.chat("probe", JSON.stringify({ name: `real__${tool}`, arguments: args })),
    answer: ({ threadId, interrupts }, answer) => belay.resume(threadId, { [interrupts[0].id]: answer }),
  };
}
