import { Agent, MCPServerStreamableHttp, Runner, setOpenAIAPI, setTracingDisabled } from "@openai/agents";
import { PROMPT, serve } from "./serve.mjs";
import { append, load } from "./threads.mjs";

setTracingDisabled(true);
setOpenAIAPI("chat_completions");
const ops = new MCPServerStreamableHttp({ name: "ops", url: process.env.MCP_URL, cacheToolsList: true });
await ops.connect();
const agent = new Agent({ name: "bench", instructions: PROMPT, model: "mock", mcpServers: [ops] });
const runner = new Runner({ tracingDisabled: true });

serve(async ({ threadId, message, say }) => {
  // The part of the SDK's `Session` that a run uses.
  const session = {
    getSessionId: async () => threadId,
    getItems: async () => load(threadId),
    addItems: async (items) => append(threadId, items),
  };
  const result = await runner.run(agent, message, { stream: true, session });
  for await (const text of result.toTextStream()) say(text);
  await result.completed;
});
