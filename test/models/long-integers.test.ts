import { text } from "node:stream/consumers";
import { getModel } from "belay";
import { expect, it } from "vitest";
import { LongInteger } from "../../src/util/json-text.ts";
import { listen } from "../listen.ts";
import { ask, delta, finish, result, sse, user } from "./provider.ts";

const DIGITS = "7340032118845512193";
const ARGUMENTS = `{"id":${DIGITS}}`;

const streams = {
  chat: sse(
    delta({ tool_calls: [{ index: 0, id: "a", function: { name: "look", arguments: "ARGUMENTS" } }] }),
    finish(),
  ),
  responses: sse({
    type: "response.completed",
    response: { output: [{ type: "function_call", name: "look", arguments: "ARGUMENTS" }] },
  }),
};

/** A model whose every reply is a call, with `json` in the place of its arguments. */
async function calling(api, json) {
  const bodies = [];
  const { url } = await listen(async (request, response) => {
    bodies.push(await text(request));
    response.writeHead(200, { "content-type": "text/event-stream" }).end(streams[api].replace('"ARGUMENTS"', json));
  });
  return { bodies, model: getModel({ baseUrl: `${url}/v1`, model: "m", api }) };
}

it.each([
  ["chat", JSON.stringify(ARGUMENTS)],
  ["chat", ARGUMENTS],
  ["responses", JSON.stringify(ARGUMENTS)],
  ["responses", ARGUMENTS],
])("over the %s API, the arguments %s keep their digits, also on the way back", async (api, json) => {
  const { model, bodies } = await calling(api, json);
  const { message } = await ask(model);
  const [call] = message.toolCalls;
  expect(call.arguments).toEqual({ id: new LongInteger(DIGITS) });
  await ask(model, { messages: [user("hi"), message, result(call.id)] });
  expect(bodies[1]).toContain(JSON.stringify(ARGUMENTS));
});

it("takes arguments that nest too deeply for malformed", async () => {
  const { model } = await calling("chat", JSON.stringify(`{"a":${"[".repeat(20_000)}${"]".repeat(20_000)}}`));
  expect((await ask(model)).message.toolCalls).toMatchObject([{ malformed: "(nested more than 500 levels deep)" }]);
});
