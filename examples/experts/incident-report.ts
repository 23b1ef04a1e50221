import {
  AgentFlow,
  Command,
  END,
  list,
  MCPRuntime,
  type Message,
  START,
  StateGraph,
  toolsCondition,
  value,
} from "belay";
import { z } from "zod";

const verdict = z.object({ approved: z.boolean(), reason: z.string().optional() });

/** Drafts a report from live data. It becomes the reply's `output` only once a person has signed it. */
export default class IncidentReportExpert extends AgentFlow {
  name = "incident-report";
  description = "Writes an incident report, and has it signed off.";
  override mcp = new MCPRuntime(this.settings, { servers: ["opensearch", "system"] });

  prompt(): string {
    return "Gather the facts with your tools. Then write the report: impact, cause, evidence and follow-ups.";
  }

  override build() {
    return new StateGraph({ messages: list<Message>(), output: value<{ report: string; signedAt: string }>() })
      .addNode("reasoner", this.reasoner())
      .addNode("tools", this.toolsNode())
      .addNode(
        "sign-off",
        async ({ messages }, ctx) => {
          const report = messages.at(-1)?.content ?? "";
          // The run waits here for as long as it takes, across restarts too.
          const { approved, reason } = await ctx.interrupt("sign", {
            text: `Sign this report?\n\n${report}`,
            schema: verdict,
          });
          if (approved) return { output: { report, signedAt: new Date().toISOString() } };
          const objection: Message = {
            role: "user",
            content: `Not signed. Revise it: ${reason ?? "check the facts."}`,
          };
          return Command({ update: { messages: [objection] }, goto: "reasoner" });
        },
        { ends: ["reasoner"] },
      )
      .addEdge(START, "reasoner")
      .addConditionalEdges("reasoner", toolsCondition, { [END]: "sign-off" })
      .addEdge("tools", "reasoner")
      .compile();
  }
}
