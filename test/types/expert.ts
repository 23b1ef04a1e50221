// An expert in a package of its own is compiled to declarations, for which each type that it infers must be exported.
import { AgentFlow, agentTool, defineTool, list, type Message, START, StateGraph, value } from "belay";

export const state = { messages: list<Message>(), signed: value(false) };

export default class Shipped extends AgentFlow {
  name = "shipped";
  description = "Is published.";
  override tools = [defineTool({ name: "look", description: "Looks.", run: () => "seen" }), agentTool("sentinel")];

  prompt() {
    return "Help.";
  }

  override build() {
    return new StateGraph(state).addNode("reasoner", this.reasoner()).addEdge(START, "reasoner").compile();
  }
}

export const { output } = (await (await new Shipped().compile()).invoke({ messages: [] })).state;
