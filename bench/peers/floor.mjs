// The same traffic with no library, no checks and no disk: what a turn costs in Node at the least.
import { once } from "node:events";
import http from "node:http";
import { json } from "node:stream/consumers";
import { PROMPT, serve } from "./serve.mjs";

async function post(url, body) {
  const [response] = await once(http.request(url, { method: "POST" }).end(JSON.stringify(body)), "response");
  return response.setEncoding("utf8");
}

const mcp = async (method, params) =>
  (await json(await post(process.env.MCP_URL, { jsonrpc: "2.0", id: 1, method, params }))).result;

const tools = (await mcp("tools/list")).tools.map(({ name, description, inputSchema }) => ({
  type: "function",
  function: { name, description, parameters: inputSchema },
}));

async function complete(messages, say) {
  const reply = { role: "assistant", content: "" };
  let rest = "";
  for await (const chunk of await post(`${process.env.OPENAI_BASE_URL}/chat/completions`, { messages, tools })) {
    const events = (rest + chunk).split("\n\n");
    rest = events.pop();
    for (const event of events.filter((data) => data !== "data: [DONE]")) {
      const { content, tool_calls: calls } = JSON.parse(event.slice("data: ".length)).choices[0]?.delta ?? {};
      if (calls?.[0].id) reply.tool_calls = calls;
      else if (calls) reply.tool_calls[0].function.arguments += calls[0].function.arguments;
      if (!content) continue;
      reply.content += content;
      say(content);
    }
  }
  messages.push(reply);
  return reply;
}

const threads = new Map();

serve(async ({ threadId, message, say }) => {
  const messages = threads.get(threadId) ?? [{ role: "system", content: PROMPT }];
  threads.set(threadId, messages);
  messages.push({ role: "user", content: message });
  const [{ id, function: call }] = (await complete(messages, say)).tool_calls;
  const { content } = await mcp("tools/call", { name: call.name, arguments: JSON.parse(call.arguments) });
  messages.push({ role: "tool", tool_call_id: id, content: content[0].text });
  await complete(messages, say);
});
