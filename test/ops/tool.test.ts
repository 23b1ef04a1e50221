import { expect, it, vi } from "vitest";
import { AgentFlow, MCPRuntime } from "../../src/index.ts";
import { toToolResult } from "../../src/mcp/result.ts";
import { opsTool } from "../../src/ops/tool.ts";
import { startService } from "../service.ts";
import { opsClient } from "./client.ts";

vi.mock("../../src/ops/system.ts", () => ({
  systemTools: [
    opsTool({
      name: "disk.check",
      description: "Checks the disks.",
      input: {},
      run: async (_input, _signal, toolName) => ({ remedy: toolName("disk.trim"), partial: '"sdb" did not answer' }),
    }),
    opsTool({ name: "disk.trim", description: "Trims a disk.", input: {}, run: async () => ({}) }),
  ],
}));

class Disks extends AgentFlow {
  name = "disks";
  description = "Checks disks.";
  override mcp = new MCPRuntime(this.settings, { servers: ["system"] });
  prompt = () => "Check.";
}

it("makes a gap of partial data, and names another tool as the model has it", async () => {
  const { belay } = await startService({ experts: [Disks], mcpServers: { system: { builtin: "system" } } });
  const { gaps, toolCalls } = await belay.chat("disks", "disk.check");
  expect(toolCalls).toMatchObject([{ outcome: "ok", data: { remedy: "system__disk_trim" } }]);
  expect(gaps).toContainEqual({
    kind: "partial_result",
    server: "system",
    tool: "system__disk_check",
    callId: expect.any(String),
    reason: 'its data is partial: "sdb" did not answer',
  });
});

it("gives any other client the server's own name for a tool", async () => {
  expect(await (await opsClient("system")).call("disk.check")).toMatchObject({ remedy: "disk.trim" });
});

it("tells the model what any server's result lacks, if only its _meta says so", () => {
  const result = { content: [{ type: "text", text: "4 rows" }], _meta: { "belay/partial": "one shard failed" } };
  expect(toToolResult(result)).toEqual({
    text: "This result is partial: one shard failed\n4 rows",
    partial: "one shard failed",
  });
});
