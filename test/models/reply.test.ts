import { setImmediate as nextTurn } from "node:timers/promises";
import { BelayError } from "belay";
import fc from "fast-check";
import { beforeEach, describe, expect, test } from "vitest";
import { ask, delta, finish, fixture, provider, sse } from "./provider.ts";

const [chat, responses] = ["chat", "responses"];

let server: Awaited<ReturnType<typeof provider>>;
let chunks: Buffer[];

beforeEach(async () => {
  server = await provider(async (res) => {
    for (const chunk of chunks) {
      res.write(chunk);
      // The client is in this process, so it reads each chunk before the next one is written.
      await nextTurn();
    }
    res.end();
  });
});

/** Asks a model whose server answers with `stream`, split into network chunks at the byte offsets in `cuts`. */
async function read(api, stream, { cuts = [], maxTokens = undefined } = {}) {
  const bytes = Buffer.from(stream);
  const edges = [0, ...cuts.map((cut) => cut % (bytes.length + 1)).sort((a, b) => a - b), bytes.length];
  chunks = edges.slice(1).map((end, at) => bytes.subarray(edges[at], end));
  const model = server.model({ api, retries: 0, maxOutputTokens: maxTokens });
  const { message, caveats = [], usage, events } = await ask(model);
  const calls = (message.toolCalls ?? []).map((call) => [call.name, call.malformed ?? call.arguments]);
  return { message, caveats, calls, usage, texts: events.slice(0, -1).map(({ text }) => text) };
}

const fragment = (index, id, name, args) => delta({ tool_calls: [{ index, id, function: { name, arguments: args } }] });
const completed = (output, more = {}) => ({ type: "response.completed", response: { output, ...more } });
const paint = [["paint", { color: "red" }]];
const RECORDED = [
  [chat, "llama-chat-text.sse", [], { inputTokens: 21, outputTokens: 4 }],
  [chat, "llama-chat-call.sse", paint, { inputTokens: 339, outputTokens: 70 }],
  [responses, "llama-responses-text.sse", [], { inputTokens: 21, outputTokens: 4 }],
  [responses, "llama-responses-call.sse", paint, { inputTokens: 339, outputTokens: 70 }],
].map(([api, file, calls, usage]) => ({ api, file, calls, usage }));

describe("streams recorded from llama-server", () => {
  test.each(RECORDED)("reads $file however the network splits it", async ({ api, file, calls, usage }) => {
    const property = fc.asyncProperty(fc.array(fc.nat(), { maxLength: 40 }), fc.boolean(), async (cuts, crlf) => {
      const reply = await read(api, fixture(file).replaceAll("\n", crlf ? "\r\n" : "\n"), { cuts });
      expect(reply).toMatchObject({ message: { content: "rw.\n" }, calls, usage, caveats: [] });
      expect(reply.texts.join("")).toBe("rw.\n");
    });
    await fc.assert(property, { seed: 1, numRuns: 40 });
  });

  test.each(RECORDED)("never takes the start of $file for a whole reply", async ({ api, file }) => {
    const stream = fixture(file);
    const end = stream.search(/"finish_reason":"|"type":"response.completed"/);
    for (let length = 0; length < end; length += 37) {
      await expect(read(api, stream.slice(0, length))).rejects.toMatchObject({ retryable: true });
    }
  });

  test("notices the token limit in a reply that is called complete", async () => {
    const { caveats } = await read(responses, fixture("llama-responses-cut.sse"), { maxTokens: 2 });
    expect(caveats).toEqual([expect.stringContaining("token limit")]);
  });
});

describe("Chat Completions", () => {
  const _ = undefined;
  const [A, B] = ['{"n":1}', '{"n":2}'];

  test.each([
    ["interleaved", [0, "x", "f", '{"n"'], [1, "y", "f", '{"n"'], [0, _, _, ":1}"], [1, _, _, ":2}"]],
    ["no ids", [0, _, "f", A], [1, _, "f", B]],
    ["one id", [0, "x", "f", A], [1, "x", "f", B]],
    ["no index", [_, "x", "f", '{"n"'], [_, _, _, ":1}"], [_, "y", "f", B]],
    ["index always 0", [0, "x", "f", A], [0, "y", "f", ""], [0, _, _, B]],
    ["neither ids nor index", [_, _, "f", A], [_, _, "f", B]],
    ["one id and one index", [0, "x", "f", ""], [0, _, _, A], [0, "x", "f", ""], [0, _, _, B]],
    ["interleaved by id alone", [_, "x", "f", '{"n"'], [_, "y", "f", B], [_, "x", _, ":1}"]],
    ["the name on every piece", [0, "x", "f", '{"n"'], [0, "x", "f", ":1}"], [0, "x", "f", ""], [1, "y", "f", B]],
    ["a new id on every piece", [0, "a", "f", '{"n"'], [0, "b", "", ":1}"], [0, "c", "", ""], [1, "d", "f", B]],
    ["a call sent again whole", [0, "x", "f", '{"n"'], [0, _, _, ":1}"], [0, "x", "f", A], [1, "y", "f", B]],
    ["the name after the id", [0, "x", _, _], [0, _, "f", A], [0, "y", _, _], [0, _, "f", B]],
    ["arguments as objects", [0, "x", "f", { n: 1 }], [1, "y", "f", { n: 2 }]],
  ])("finds two calls in a stream with %s", async (_name, ...pieces) => {
    const { calls, message } = await read(chat, sse(...pieces.map((piece) => fragment(...piece)), finish("stop")));
    expect(calls).toEqual([1, 2].map((n) => ["f", { n }]));
    expect(new Set(message.toolCalls.map(({ id }) => id.match(/^call_\w{24}$/)[0])).size).toBe(2);
  });

  test("starts a new call at a new name", async () => {
    const { calls } = await read(chat, sse(fragment(0, "x", "f", ""), fragment(0, "x", "g", null), finish()));
    expect(calls).toEqual(["f", "g"].map((name) => [name, {}]));
  });

  test.each(['{"n":1', "{'n':1}", '{"n":1,}', "[1]", '{}{"n":1}'])("never repairs the arguments %s", async (text) => {
    const { message } = await read(chat, sse(fragment(0, "x", "f", text), finish("tool_calls")));
    expect(message.toolCalls).toMatchObject([{ malformed: text }]);
    expect(message.toolCalls[0].arguments).toEqual({});
  });

  test("does not read a call that the token limit cut off as one without arguments", async () => {
    const { calls, caveats } = await read(chat, sse(fragment(0, "x", "wipe", ""), finish("length")));
    expect(calls).toEqual([["wipe", "(cut off)"]]);
    expect(caveats).toHaveLength(1);
  });

  test("takes a reply without calls as an answer, whatever its finish reason", async () => {
    const { message } = await read(chat, sse(delta({ content: "Done." }), finish("tool_calls")));
    expect(message).toEqual({ role: "assistant", content: "Done." });
  });

  test("keeps an emoji whole across chunks and events", async () => {
    const stream = sse(delta({ content: "é\ud83d" }), delta({ content: "\ude00" }), finish());
    const { texts } = await read(chat, stream, { cuts: Array.from(stream, (_, at) => at) });
    expect(texts).toEqual(["é", "😀"]);
  });

  test("gives one piece of text for each network chunk", async () => {
    const { texts } = await read(chat, sse(...["a", "b", "c"].map((content) => delta({ content })), finish()));
    expect(texts).toEqual(["abc"]);
  });

  test("reads the reply of a server that does not stream", async () => {
    const message = { content: "Hi", tool_calls: [{ function: { name: "f", arguments: A } }] };
    const body = JSON.stringify({ choices: [{ message, finish_reason: "stop" }] }, null, 2);
    expect(await read(chat, body)).toMatchObject({ texts: ["Hi"], calls: [["f", { n: 1 }]] });
  });
});

describe("Responses", () => {
  test("reads parallel calls from finished items when the last event lists none", async () => {
    const done = (name) => ({
      type: "response.output_item.done",
      item: { type: "function_call", name, arguments: "" },
    });
    const { calls } = await read(responses, sse(done("f"), done("g"), completed([])));
    expect(calls).toEqual(["f", "g"].map((name) => [name, {}]));
  });

  test("sets the messages of one reply apart", async () => {
    const text = (id) => ({ type: "response.output_text.delta", item_id: id, delta: id });
    const { message } = await read(responses, sse(text("a"), text("a"), text("b"), completed([])));
    expect(message.content).toBe("aa\n\nb");
  });
});

describe("a reply that is less than whole", () => {
  const part = delta({ content: "Half" });
  const output = [{ type: "message", content: [{ text: "Half" }] }];
  const incomplete = (reason) => ({
    type: "response.incomplete",
    response: { output, incomplete_details: { reason } },
  });

  test.each([
    ["token limit", chat, sse(part, finish("length"))],
    ["content filter", chat, sse(part, finish("content_filter"))],
    ["empty", chat, sse(finish())],
    ["token limit", responses, sse(incomplete("max_output_tokens"))],
    ["content filter", responses, sse(incomplete("content_filter"))],
  ])("has a caveat: %s", async (words, api, stream) => {
    expect((await read(api, stream)).caveats).toEqual([expect.stringContaining(words)]);
  });

  test.each([
    ["I cannot", chat, sse(delta({ refusal: "I cannot" }), finish())],
    ["content filter", chat, sse(finish("content_filter"))],
    ["token limit", chat, sse(delta({ reasoning_content: "Hmm" }), finish("length"))],
    ["I cannot", responses, sse(completed([{ type: "message", content: [{ refusal: "I cannot" }] }]))],
  ])("is refused if nothing of an answer came: %s", async (words, api, stream) => {
    const refusal = { code: "model_refused", message: expect.stringContaining(words) };
    await expect(read(api, stream)).rejects.toMatchObject(refusal);
  });

  test.each([
    ["no finish reason", chat, sse(part, "[DONE]")],
    ["a garbled event", chat, sse(part, '{"choi', finish())],
    ["an error chunk", chat, sse(part, { error: { message: "overloaded" } }, finish())],
    ["an error as finish reason", chat, sse(part, finish("error"))],
    ["a web page", chat, "<html>Sign in</html>"],
    ["an error event", responses, `event: error\n${sse({ message: "overloaded" }, completed(output))}`],
    ["a failed response", responses, sse({ type: "response.failed", response: { error: { code: "server_error" } } })],
  ])("is to be tried again after %s", async (_name, api, stream) => {
    await expect(read(api, stream)).rejects.toMatchObject({ code: "model_unavailable", retryable: true });
  });
});

describe.each(RECORDED)("fuzzing around $file", ({ api, file }) => {
  const events = Array.from(fixture(file).matchAll(/^data: (\{.*)$/gm), ([, data]) => data);

  async function holds(stream) {
    const reply = await read(api, stream).catch((error) => error);
    if (reply instanceof Error) {
      expect(reply).toBeInstanceOf(BelayError);
      // That wording would mean that the parser itself threw.
      expect(reply.message).not.toContain("garbled");
      return;
    }
    expect(reply.texts.join("")).toBe(reply.message.content);
    expect(reply.message.content.isWellFormed()).toBe(true);
    expect(Object.values(reply.usage).every(Number.isSafeInteger)).toBe(true);
    for (const call of reply.message.toolCalls ?? []) expect(JSON.stringify(call.arguments)).toMatch(/^\{/);
  }

  test("any value in any field gives a sound reply or a coded error", async () => {
    const swap = fc.tuple(fc.nat(events.length - 1), fc.nat(24), fc.jsonValue({ maxDepth: 2, stringUnit: "binary" }));
    const property = fc.asyncProperty(fc.array(swap, { maxLength: 12 }), (swaps) => {
      const changed = [...events];
      for (const [event, field, value] of swaps) {
        let seen = 0;
        changed[event] = JSON.stringify(JSON.parse(changed[event]), (_key, old) => (seen++ === field ? value : old));
      }
      return holds(sse(...changed));
    });
    await fc.assert(property, { seed: 2, numRuns: 250 });
  });

  test("events in any order, among noise, give a sound reply or a coded error", async () => {
    const line = fc.oneof({ weight: 9, arbitrary: fc.constantFrom(...events).map((data) => sse(data)) }, fc.string());
    const property = fc.asyncProperty(fc.array(line, { maxLength: 30 }), (lines) => holds(lines.join("")));
    await fc.assert(property, { seed: 3, numRuns: 150 });
  });
});
