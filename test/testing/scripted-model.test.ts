import { expect, test } from "vitest";
import { scriptedModel } from "../../src/testing/scripted-model.ts";
import { ask, calling, result, user } from "../models/provider.ts";

test("plays its steps in order, streaming their text", async () => {
  const calls = [{ name: "a" }, { name: "b", arguments: { n: 1 } }, { name: "c", arguments: '{"n' }];
  const model = scriptedModel([{ text: "Looking", calls }, "All is well. ", new Error("boom")]);
  const { message } = await ask(model);
  expect(message).toMatchObject({ content: "Looking", toolCalls: [{ arguments: {} }, calls[1], { malformed: '{"n' }] });
  expect(new Set(message.toolCalls.map(({ id }) => id)).size).toBe(3);
  expect((await ask(model)).events.map(({ text }) => text)).toEqual(["All", " is", " well.", " ", undefined]);
  await expect(ask(model)).rejects.toThrow("boom");
  expect(() => model.assertDone()).not.toThrow();
});

test("records requests as they arrived, with bound tools", async () => {
  const tools = [{ name: "look", description: "", parameters: {} }];
  const model = scriptedModel([async (request) => request.tools[0].name]);
  const messages = [user("hi")];
  expect((await ask(model.bindTools(tools), { messages })).message.content).toBe("look");
  messages.push(user("later"));
  expect(model.requests).toEqual([{ messages: [user("hi")], tools }]);
});

test("answers every request with a single function", async () => {
  const model = scriptedModel(({ messages }) => messages.at(-1).content);
  for (const text of ["a", "b"]) expect((await ask(model, { messages: [user(text)] })).message.content).toBe(text);
});

test.each([
  ["dangling", [calling("a", "b"), result("a")]],
  ["dangling", [calling("a"), user("next"), result("a")]],
  ["orphan", [result("a")]],
  ["duplicate result", [calling("a"), result("a"), result("a")]],
  ["duplicate tool call id", [calling("a"), result("a"), calling("a"), result("a")]],
])("refuses a transcript with a fault (%s), and remembers it", async (fault, messages) => {
  const model = scriptedModel(() => "fine");
  await expect(ask(model, { messages: [user("hi"), ...messages] })).rejects.toThrow(fault);
  expect(() => model.assertDone()).toThrow(fault);
});

test("fails on too few steps and on too many", async () => {
  await expect(ask(scriptedModel([]))).rejects.toThrow('request 1: it has no step left for "hi"');
  expect(() => scriptedModel([{ calls: [{ name: "look" }] }, "b"]).assertDone()).toThrow(/2 unused step.*look/);
});

test("throws the signal's reason while a step hangs", async () => {
  const controller = new AbortController();
  const model = scriptedModel([() => new Promise(() => controller.abort("enough"))]);
  await expect(ask(model, { signal: controller.signal })).rejects.toBe("enough");
});
