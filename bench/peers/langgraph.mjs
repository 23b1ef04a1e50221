import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { MCPAdapter } from "@langchain/mcp-adapters";
import { ChatOpenAI } from "@langchain/openai";
import { createAgent } from "langchain";
import { PROMPT, serve } from "./serve.mjs";

// Tracing is off unless LANGSMITH_TRACING is set.
const checkpointer = SqliteSaver.fromConnString("threads.db");
checkpointer.db.pragma("synchronous = full");
const tools = await new MCPAdapter({ servers: { ops: { url: process.env.MCP_URL } } }).listTools();
const agent = createAgent({ model: new ChatOpenAI({ model: "mock" }), systemPrompt: PROMPT, tools, checkpointer });

serve(async ({ threadId, message, say }) => {
  const config = { configurable: { thread_id: threadId }, streamMode: "messages" };
  for await (const [chunk] of await agent.stream({ messages: [{ role: "user", content: message }] }, config)) {
    if (chunk.type === "ai" && chunk.text) say(chunk.text);
  }
});
