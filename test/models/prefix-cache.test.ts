import { expect, test } from "vitest";
import { threadTotal } from "../../src/models/prefix-cache.ts";

const said = (role, content) => Object.freeze({ role, content });

test("a total measures only the messages that a thread has gained", () => {
  const measured = [];
  const total = threadTotal(({ content }) => {
    measured.push(content);
    return content.length;
  });
  const question = said("user", "a");
  expect(total([question])).toBe(1);
  expect(total([question, said("assistant", "bb"), said("user", "ccc")])).toBe(6);
  expect(measured).toEqual(["a", "bb", "ccc"]);
});

test("a total follows a thread that was cut, or whose owner changed a message", () => {
  const total = threadTotal(({ content }) => content.length);
  const [question, answer] = [said("user", "a"), said("assistant", "bb")];
  const own = { role: "user", content: "ccc" };
  expect(total([question, answer, own])).toBe(6);
  own.content = "c";
  expect(total([question, answer, own, answer])).toBe(6);
  expect(total([question, answer])).toBe(3);
  expect(total([question])).toBe(1);
});
