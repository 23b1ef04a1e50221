import { AgentFlow, callModel, expertNode, list, MCPRuntime, type Message, Send, START, StateGraph } from "belay";
import { z } from "zod";

const listing = z.object({ indices: z.array(z.object({ index: z.string(), health: z.string() })) });

function unhealthy(result: Message | undefined): string[] {
  if (result?.role !== "tool" || result.outcome !== "ok") return [];
  const { indices } = listing.parse(JSON.parse(result.content));
  return indices.filter(({ health }) => health !== "green").map(({ index }) => index);
}

const ask = (content: string): Message => ({ role: "user", content });

/** One branch for each unhealthy index, four at a time. After a crash, those that had finished are not run again. */
export default class IndexAuditExpert extends AgentFlow {
  name = "index-audit";
  description = "Inspects the 20 worst indices, and ranks what to fix.";
  override mcp = new MCPRuntime(this.settings, { servers: ["opensearch"] });

  prompt(): string {
    return "Rank the findings by risk, with one line for each index. If the indices could not be listed, say so.";
  }

  override build() {
    const call = { id: "", name: "opensearch__os_indices", arguments: { limit: 20 } };
    return new StateGraph({ messages: list<Message>() })
      .addNode("list", () => ({ messages: [{ role: "assistant", content: "", toolCalls: [call] }] }))
      .addNode("tools", this.toolsNode())
      .addNode("inspect", expertNode("sentinel"))
      .addNode("rank", async ({ messages }, ctx) => {
        const request = { model: this.getModel(), system: this.prompt(), messages: [...messages, ask("Sum it up.")] };
        return { messages: [await callModel(request, ctx)] };
      })
      .addEdge(START, "list")
      .addEdge("list", "tools")
      .addConditionalEdges(
        "tools",
        ({ messages }) => {
          const tasks = unhealthy(messages.at(-1)).map((index) => ask(`Why is the index ${index} not green?`));
          return tasks.length > 0 ? tasks.map((task) => Send("inspect", { messages: [task] })) : "rank";
        },
        ["inspect", "rank"],
      )
      .addEdge("inspect", "rank")
      .compile({ maxConcurrency: 4 });
  }
}
