import { createMCPClient } from "@ai-sdk/mcp";
import { openai } from "@ai-sdk/openai";
import { ToolLoopAgent } from "ai";
import { PROMPT, serve } from "./serve.mjs";
import { append, load } from "./threads.mjs";

// Telemetry is off until an integration is registered.
const ops = await createMCPClient({ transport: { type: "http", url: process.env.MCP_URL } });
const agent = new ToolLoopAgent({ model: openai.chat("mock"), instructions: PROMPT, tools: await ops.tools() });

serve(async ({ threadId, message, say }) => {
  const question = { role: "user", content: message };
  const result = await agent.stream({ messages: [...load(threadId), question] });
  for await (const text of result.textStream) say(text);
  append(threadId, [question, ...(await result.responseMessages)]);
});
