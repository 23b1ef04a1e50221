import { readFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import { getModel } from "belay";
import { listen } from "../listen.ts";

/**
 * A provider on a real socket, until the test ends. It answers each request with the next of `handlers`, and all
 * further ones with the last. A handler gets the response and the parsed body.
 */
export async function provider(...handlers) {
  const requests = [];
  const { url: origin } = await listen(async (req, res) => {
    const body = req.method === "POST" ? await json(req) : undefined;
    requests.push({ url: req.url, headers: req.headers, port: req.socket.remotePort, body });
    handlers[Math.min(requests.length, handlers.length) - 1](res, body);
  });
  const baseUrl = `${origin}/v1`;
  return { origin, baseUrl, requests, model: (settings = {}) => getModel({ baseUrl, model: "m", ...settings }) };
}

export const fixture = (name) => readFileSync(new URL(`fixtures/${name}`, import.meta.url), "utf8");

export const sse = (...events) =>
  events.map((event) => `data: ${typeof event === "string" ? event : JSON.stringify(event)}\n\n`).join("");

export const delta = (fields) => ({ choices: [{ index: 0, delta: fields, finish_reason: null }] });
export const finish = (reason = "stop") => ({ choices: [{ index: 0, delta: {}, finish_reason: reason }] });

export const streams =
  (...events) =>
  (res) =>
    res.writeHead(200, { "content-type": "text/event-stream" }).end(sse(...events));

export const says = (content) => streams(delta({ content }), finish(), "[DONE]");

export const replies =
  (status, body, headers = {}) =>
  (res) =>
    res.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body));

export const fails = (status, message, headers = {}) => replies(status, { error: { message } }, headers);

export const user = (content) => ({ role: "user", content });
export const assistant = (content) => ({ role: "assistant", content });
export const calling = (...ids) => ({
  role: "assistant",
  content: "",
  toolCalls: ids.map((id) => ({ id, name: "look", arguments: {} })),
});
export const result = (toolCallId, content = "seen", more = {}) => ({
  role: "tool",
  toolCallId,
  outcome: "ok",
  content,
  ...more,
});

/** The last event of a model's stream, with all of them as `events`. */
export async function ask(model, request = {}) {
  const events = [];
  for await (const event of model.stream({ messages: [user("hi")], ...request })) events.push(event);
  return { ...events.at(-1), events };
}
