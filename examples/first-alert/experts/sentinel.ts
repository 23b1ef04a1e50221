import { appendFile } from "node:fs/promises";
import { join } from "node:path";
import { AgentFlow, defineTool, MCPRuntime } from "belay";
import { z } from "zod";

/** Sentinel, with this machine to look at, and one harmless write that takes the place of a real remedy. */
export default class Sentinel extends AgentFlow {
  name = "sentinel";
  description = "Looks into alerts about this machine.";
  override mcp = new MCPRuntime(this.settings, { servers: ["system"] });
  override tools = [
    defineTool({
      name: "restart_service",
      description: "Restarts a service. This example only adds a line to a file.",
      schema: z.object({ name: z.string() }),
      run: async ({ name }) => {
        const file = join(this.settings.dir ?? ".", "restarts.log");
        await appendFile(file, `${new Date().toISOString()} restarted ${name}\n`);
        return `Restarted ${name}.`;
      },
    }),
  ];

  prompt(): string {
    return "Check with tools first, and never guess a figure. Give the finding and the evidence, and then call the remedy.";
  }
}
