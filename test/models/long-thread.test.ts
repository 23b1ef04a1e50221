import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { ask, assistant, calling, fails, provider, result, says, streams, user } from "./provider.ts";

const text = fc.constantFrom("", "ok", "é😀", "long ".repeat(120));
const id = fc.constantFrom("a", "b", "a#1", "a#2");
const images = fc.constantFrom(undefined, [{ mimeType: "image/png", base64: "UE5H" }]);
const loose = fc.oneof(
  text.map(user),
  text.map(assistant),
  text.map((content) => ({ role: "system", content })),
  fc.array(id, { minLength: 1, maxLength: 3 }).map((ids) => calling(...ids)),
  fc.tuple(id, text, images).map(([callId, content, images]) => ({ ...result(callId, content), images })),
);
const message = fc.oneof({ arbitrary: loose.map(Object.freeze), weight: 9 }, loose);
const edit = fc.record({
  back: fc.oneof(fc.constant(0), fc.nat(8)),
  remove: fc.nat(8),
  add: fc.array(message, { maxLength: 5 }),
  system: fc.constantFrom(undefined, "Be brief."),
});

test("a request is the same whatever was sent before it", async () => {
  const completes = streams({ type: "response.completed", response: { output: [] } });
  const { model, requests } = await provider((res, { model: name, messages, input = messages }) => {
    const isResult = (item) => item?.role === "tool" || item?.type === "function_call_output";
    const hasUserAfterResult = input.some((item, at) => item.role === "user" && isResult(input[at - 1]));
    if (name === "strict" && hasUserAfterResult) fails(400, "Unexpected role 'user' after role 'tool'")(res);
    else (messages ? says("Hi") : completes)(res);
  });
  const send = async (asked, request) => {
    const { caveats } = await ask(asked, request);
    return { caveats, body: requests.splice(0).at(-1).body };
  };
  const allSettings = fc.record({
    api: fc.constantFrom("chat", "responses"),
    model: fc.constantFrom("lenient", "strict"),
    contextTokens: fc.constantFrom(undefined, 180, 900),
    vision: fc.constant(true),
  });
  const allEdits = fc.array(edit, { minLength: 2, maxLength: 10 });
  const property = fc.asyncProperty(allSettings, allEdits, async (settings, edits) => {
    const taught = async () => {
      const asked = model(settings);
      if (settings.model === "strict") await send(asked, { messages: [user("a"), calling("a"), user("b")] });
      return asked;
    };
    const kept = await taught();
    // One array, changed in place, as a direct caller may.
    const messages = [Object.freeze(user("first"))];
    for (const { back, remove, add, system } of edits) {
      messages.splice(Math.max(0, messages.length - back), remove, ...add);
      for (const each of messages) if (!Object.isFrozen(each)) each.content += "!";
      const fresh = await send(await taught(), { system, messages: structuredClone(messages) });
      expect(await send(kept, { system, messages })).toEqual(fresh);
    }
  });
  await fc.assert(property, { seed: 11, numRuns: 100 });
});

test.each([undefined, 1_000_000])(
  "does not encode old messages again, however long the thread is (contextTokens: %s)",
  async (contextTokens) => {
    const { model, requests } = await provider(says("Hi"));
    const encode = vi.fn((n) => ({ n }));
    const step = (n) => {
      const toolCalls = [{ id: `c${n}`, name: "look", arguments: { toJSON: () => encode(n) } }];
      return [{ ...assistant(""), toolCalls }, result(`c${n}`, `r${n}`)].map(Object.freeze);
    };
    const messages = [Object.freeze(user("first")), ...Array.from({ length: 250 }, (_, n) => step(n)).flat()];
    const asked = model({ contextTokens });
    await ask(asked, { messages });
    encode.mockClear();
    await ask(asked, { messages: [...messages, ...step(250)] });

    expect([...new Set(encode.mock.calls.flat())].filter((n) => n !== 249)).toEqual([250]);
    const [before, after] = requests.map(({ body }) => body.messages);
    expect(after).toMatchObject([...before, { role: "assistant" }, { content: "r250" }]);
  },
);
