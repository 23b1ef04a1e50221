import { AgentFlow, defineTool } from "belay";
import { z } from "zod";

const openTicket = defineTool({
  name: "open_ticket",
  description: "Opens a ticket. This example only says that it did.",
  schema: z.object({ title: z.string() }),
  approval: true,
  run: ({ title }) => `Opened the ticket "${title}".`,
});

export default class Helpdesk extends AgentFlow {
  name = "helpdesk";
  description = "Reads a log, and opens a ticket for what it finds.";
  override tools = [openTicket];

  prompt(): string {
    return "Find the fault in what the user sends, and open one ticket for it.";
  }
}
