import { expect, test } from "vitest";
import { ask, assistant, calling, delta, fails, finish, provider, result, says, streams, user } from "./provider.ts";

const completes = (...output) => streams({ type: "response.completed", response: { output } });
const look = { name: "look", description: "Looks.", parameters: {} };
const image = { mimeType: "image/png", base64: "UE5H" };

async function sent(request, settings = {}) {
  const { model, requests } = await provider(settings.api === "responses" ? completes() : says("Hi"));
  await ask(model(settings), request);
  return requests[0].body;
}

test("sends nothing that was not asked for", async () => {
  expect(await sent({ system: "Be brief.", messages: [{ role: "system", content: "Be kind." }, user("hi")] })).toEqual({
    model: "m",
    stream: true,
    stream_options: { include_usage: true },
    messages: [{ role: "system", content: "Be brief.\n\nBe kind." }, user("hi")],
  });
});

test("offers bound tools with repaired schemas, and the configured fields", async () => {
  const { model, requests } = await provider(says("Hi"));
  await ask(model({ temperature: 0, extraBody: { seed: 4 } }).bindTools([look]), { toolChoice: "required" });
  const tools = [{ type: "function", function: { name: "look", parameters: { type: "object", properties: {} } } }];
  expect(requests[0].body).toMatchObject({ temperature: 0, seed: 4, tool_choice: "required", tools });
});

test("writes a thread for the Responses API, keeping no state there", async () => {
  const body = await sent({ tools: [look], messages: [user("hi"), calling("a"), result("a")] }, { api: "responses" });
  const { call_id } = body.input[1];
  expect(body).toMatchObject({ store: false, tools: [{ type: "function", name: "look", strict: false }] });
  expect(body.input).toEqual([
    { type: "message", role: "user", content: "hi" },
    { type: "function_call", call_id, name: "look", arguments: "{}" },
    { type: "function_call_output", call_id, output: "seen" },
  ]);
});

test("pairs every call with one result under a unique id of nine characters, whatever the caller sent", async () => {
  const first = [result("orphan"), user("hi"), calling("a", "b", "c"), result("b", "B"), result("a", "A"), result("a")];
  const { messages } = await sent({ messages: [...first, user("again"), calling("a", "a"), result("a", "A2")] });
  const ids = messages.flatMap((message) => message.tool_calls?.map(({ id }) => id) ?? []);
  const results = messages.filter(({ role }) => role === "tool");
  const missing = expect.stringContaining("No result");
  expect(results.map((message) => message.tool_call_id)).toEqual(ids);
  expect(results.map(({ content }) => content)).toEqual(["A", "B", missing, "A2", missing]);
  expect(new Set(ids.filter((id) => /^[a-zA-Z0-9]{9}$/.test(id))).size).toBe(5);
});

test("replays a made-up name and broken arguments in a legal form", async () => {
  const toolCalls = [{ id: "a", name: "os.health check", arguments: {}, malformed: '{"a' }];
  const { messages } = await sent({ messages: [user("hi"), { ...assistant(""), toolCalls }, result("a")] });
  expect(messages[1].tool_calls[0].function).toEqual({ name: "os_health_check", arguments: "{}" });
});

test("sends only well-formed text", async () => {
  const broken = "😀 \\ud83d \0 \ud83d";
  const toolCalls = [{ id: "a", name: "look", arguments: { broken } }];
  const thread = [user(broken), { ...assistant(""), toolCalls }, result("a", broken)];
  const { messages, tools } = await sent({
    system: broken,
    messages: thread,
    tools: [{ ...look, description: broken }],
  });
  const texts = [0, 1, 3].map((at) => messages[at].content);
  texts.push(tools[0].function.description, JSON.parse(messages[2].tool_calls[0].function.arguments).broken);
  expect(texts).toEqual(Array(5).fill(broken.toWellFormed()));
});

test("shows images only with vision, after all of the step's results", async () => {
  const images = [image, { mimeType: "image/svg+xml", base64: "U1ZH" }];
  const messages = [user("hi"), calling("a", "b"), result("a", "[image]", { images }), result("b")];
  expect(JSON.stringify(await sent({ messages }))).not.toContain("UE5H");

  const url = "data:image/png;base64,UE5H";
  const seeing = (await sent({ messages }, { vision: true })).messages;
  expect(seeing.map(({ role }) => role)).toEqual(["user", "assistant", "tool", "tool", "user"]);
  expect(seeing[4].content).toMatchObject([{ type: "text" }, { image_url: { url } }]);
  const { input } = await sent({ messages }, { vision: true, api: "responses" });
  expect(input.at(-1).content).toMatchObject([{ type: "input_text" }, { type: "input_image", image_url: url }]);
});

test("replays reasoning and signatures to the model that wrote them, and to no other", async () => {
  const signature = { google: { thought_signature: "signed" } };
  const calls = [{ function: { name: "look" } }, { function: { name: "peek" }, extra_content: signature }];
  const thinks = ["Let me ", "see."].map((text) => delta({ reasoning_content: text }));
  const { model, requests } = await provider(streams(...thinks, delta({ tool_calls: calls }), finish()));
  const message = JSON.parse(JSON.stringify((await ask(model())).message));
  const messages = [user("hi"), message, ...message.toolCalls.map(({ id }) => result(id))];

  await ask(model(), { messages });
  const { reasoning_content, tool_calls } = requests[1].body.messages[1];
  expect([reasoning_content, ...tool_calls.map((call) => call.extra_content)]).toEqual([
    "Let me see.",
    undefined,
    signature,
  ]);
  await ask(model({ model: "other" }), { messages });
  expect(JSON.stringify(requests[2].body)).not.toMatch(/Let me|signed/);
});

test("replays encrypted reasoning items before the message that they led to", async () => {
  const reasoning = { type: "reasoning", id: "rs_1", summary: [], encrypted_content: "sealed" };
  const said = { type: "message", phase: "final_answer", content: [{ text: "Hi" }] };
  const { model, requests } = await provider(completes({ type: "reasoning", id: "rs_0" }, reasoning, said));
  const asked = model({ api: "responses" });
  await ask(asked, { messages: [user("hi"), (await ask(asked)).message, user("more")] });
  expect(requests[1].body.input.slice(1, 3)).toEqual([reasoning, { ...said, role: "assistant", content: "Hi" }]);
});

test("asks for a response schema in the prompt, and by field where that does not block tool calls", async () => {
  const responseSchema = { type: "object", properties: { verdict: { type: "string" } } };
  const plain = await sent({ responseSchema });
  const withTools = await sent({ responseSchema, tools: [look] });
  expect(plain.response_format.json_schema.schema).toEqual(responseSchema);
  expect(withTools.response_format).toBeUndefined();
  expect(withTools.messages[0].content).toContain('"verdict"');
});

test("bridges a result and the next question for a server that demands it", async () => {
  const { model, requests } = await provider(fails(400, "Unexpected role 'user' after role 'tool'"), says("Hi"));
  await ask(model(), { messages: [user("hi"), calling("a"), result("a"), user("stop")] });
  expect(requests[1].body.messages.map(({ role }) => role)).toEqual(["user", "assistant", "tool", "assistant", "user"]);
});
