import { text } from "node:stream/consumers";
import { list, makeResilientToolsNode, START, StateGraph } from "belay";
import { expect, onTestFinished } from "vitest";
import { listen } from "../listen.ts";

/** Calls tools as a run does, with retries and approvals, but with no model. A result has the model's `text` too. */
export function bench(tools, compileOptions = {}) {
  const graph = new StateGraph({ messages: list() })
    .addNode("tools", makeResilientToolsNode({ getTools: tools }))
    .addEdge(START, "tools")
    .compile(compileOptions);
  onTestFinished(() => graph.close({ drainMs: 0 }));
  const step = (calls, options = {}) => {
    const toolCalls = calls.map(([name, args]) => ({ id: "", name, arguments: args }));
    return graph.invoke({ messages: [{ role: "assistant", content: "", toolCalls }] }, options);
  };
  const call = async (name, args = {}, options = {}) => {
    const { toolCalls, state, gaps, interrupts } = await step([[name, args]], options);
    return {
      ...toolCalls[0],
      text: state.messages.at(-1).content,
      images: state.messages.at(-1).images,
      gaps,
      interrupts,
    };
  };
  return { call, step, graph };
}

/** A loopback server that keeps the requests it gets, each with its `body`. */
export async function serve(respond, host = "127.0.0.1") {
  const requests = [];
  const { url, port, http } = await listen(async (request, response) => {
    requests.push(Object.assign(request, { body: await text(request) }));
    const json = await respond(request, response, requests.length);
    if (json && json !== response) response.setHeader("content-type", "application/json").end(JSON.stringify(json));
  }, host);
  return { url, port, requests, server: http };
}

export const failure = (text) => ({ outcome: "error", text: expect.stringContaining(text) });
