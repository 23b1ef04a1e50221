import { expect, test } from "vitest";
import { load, refusal, variable } from "./folder.ts";

test.each([
  ["A=plain", "plain"],
  ["  A = spaced  ", "spaced"],
  ["export A=1", "1"],
  ["set A=1", "1"],
  ['$env:A = "1"', "1"],
  ["A=", ""],
  ["A=one # a comment", "one"],
  ["A=pa#ss=word$x", "pa#ss=word$x"],
  ['A="one # two" # a comment', "one # two"],
  ['A="one\\ntwo \\"three\\""', 'one\ntwo "three"'],
  ['A="one\ntwo"', "one\ntwo"],
  ['A="C:\\new\\"', "C:\\new\\"],
  ["A=“curly”", "curly"],
  [`A='${variable("B")}\\n'`, `${variable("B")}\\n`],
  [`B=1\nA=${variable("B")}-${variable("C:-2")}`, "1-2"],
  ["A=first\nA=last", "last"],
])(".env reads %j", async (line, value) => {
  const { env } = await load({ ".env": `# settings\n\n${line}\nZ="end"\n` });
  expect([env.A, env.Z]).toEqual([value, "end"]);
});

test.each([
  ["sk-secret", ".env:2: expected NAME=value, or a comment that starts with #"],
  ['A="sk-secret', ".env:2: the quotes around the value of A do not match"],
  [`A=sk-secret${variable("B")}`, ".env:2: A needs B, which is not set"],
])(".env refuses %j by its line, without quoting it", async (line, message) => {
  const error = await refusal(load({ ".env": `FIRST=1\n${line}\nZ="end"\n` }));
  expect(error).toMatchObject({ code: "invalid_config", message });
});

test("the environment beats .env, and neither it nor process.env is changed", async () => {
  const given = Object.freeze({ A: "real", BELAY_TEST_B: undefined });
  const { env } = await load({ ".env": "A=file\nBELAY_TEST_B=file" }, given);
  expect(env).toEqual({ A: "real", BELAY_TEST_B: "file" });
  expect(process.env.BELAY_TEST_B).toBeUndefined();
});

test("an empty variable does not hide the one in .env", async () => {
  const { env } = await load({ ".env": "A=file" }, { A: "", B: "" });
  expect(env).toEqual({ A: "file", B: "" });
});

test("a Python environment named .env is passed over", async () => {
  expect((await load({ ".env/pyvenv.cfg": "home = /usr" })).env).toEqual({});
});
