import { AgentFlow, MCPRuntime } from "belay";

export default class SentinelExpert extends AgentFlow {
  name = "sentinel";
  description = "Watches cluster health, this machine and platform KPIs.";
  override nickname = "Sentinel";
  override role = "Operations";
  override categories = ["operations"];
  override mcp = new MCPRuntime(this.settings, { servers: ["opensearch", "kpi", "system"] });

  prompt(): string {
    return [
      "You help on-call engineers. Check with tools first, and never guess a figure.",
      "Give the finding, the evidence and the next step.",
      "Change something only when you are asked to, and check afterwards that it worked.",
    ].join(" ");
  }
}
