import { expect, test } from "vitest";
import { expertWith, startService } from "../service.ts";
import { ask, assistant, calling, delta, fails, finish, provider, result, streams, user } from "./provider.ts";

const stopsAtLimit = streams(delta({ content: "Half" }), finish("length"));

test("gives each caveat as a gap with a kind", async () => {
  const { model } = await provider(fails(500, "down"), stopsAtLimit);
  const asked = model({ retries: 0, fallback: { model: "spare", contextTokens: 1000 } });
  const messages = [user("before"), assistant("answer"), user("now"), calling("a"), result("a", "x".repeat(9000))];
  const { gaps, caveats } = await ask(asked, { messages });
  expect(gaps.map(({ kind }) => kind)).toEqual(["fallback", "history_cut", "result_cut", "answer_cut"]);
  expect(gaps.map(({ reason }) => reason)).toEqual(caveats);
});

test("passes those kinds on to the reply", async () => {
  const { model } = await provider(fails(500, "down"), stopsAtLimit);
  const expert = expertWith({ name: "writer", model: model({ retries: 0, fallback: { model: "spare" } }) });
  const { chat } = await startService({ experts: [expert] });
  expect((await chat("hi", {}, "writer")).body.gaps).toEqual([
    { kind: "fallback", reason: expect.stringContaining('"spare"') },
    { kind: "answer_cut", reason: expect.stringContaining("token limit") },
  ]);
});
