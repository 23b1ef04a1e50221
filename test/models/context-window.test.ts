import fc from "fast-check";
import { expect, test } from "vitest";
import { providerFailure } from "../../src/models/failure.ts";
import { fit, stepsOf } from "../../src/models/transcript.ts";
import { ask, assistant, calling, fails, fixture, provider, replies, result, says, user } from "./provider.ts";

const turn = (n) => [user(`question ${n}`), calling(`c${n}`), result(`c${n}`, "x".repeat(900)), assistant("answer")];
const thread = [...Array.from({ length: 40 }, (_, n) => turn(n)).flat(), user("now")];
const limitedTo =
  (bytes, refusal = fails(400, "prompt is too long")) =>
  (res, body) =>
    (JSON.stringify(body.messages).length > bytes ? refusal : says("Hi"))(res);

test.each([
  [400, JSON.parse(fixture("llama-overflow.json"))],
  [400, { error: { code: "context_length_exceeded" } }],
  [400, { object: "error", message: "This model's maximum context length is 4096 tokens." }],
  [400, { error: { message: "prompt is too long: 210000 tokens > 200000 maximum" } }],
  [400, [{ error: { message: "The input token count (9000) exceeds the maximum number of tokens allowed (8192)." } }]],
  [400, { message: "Input is too long for requested model." }],
  [422, { error: "`inputs` tokens + `max_new_tokens` must be <= 4096" }],
  [429, { error: { message: "Request too large for this model on tokens per min" } }],
  [413, "<html>Request Entity Too Large</html>"],
  [undefined, { type: "error", message: "Your input exceeds the context window of this model." }],
])("knows an overflow in HTTP %s %j", (status, body) => {
  expect(providerFailure(body, status).code).toBe("context_overflow");
});

test("does not take a rate limit on tokens for an overflow", () => {
  expect(providerFailure({ message: "Too many tokens, please wait" }, 429).retryable).toBe(true);
});

test("shrinks a refused thread, says so to both sides, and remembers the size", async () => {
  const { model, requests } = await provider(limitedTo(6000));
  const asked = model();
  const { caveats } = await ask(asked, { messages: thread });
  const { messages } = requests.at(-1).body;
  expect(caveats).toEqual([expect.stringContaining("Earlier messages were left out")]);
  expect(messages.slice(0, 2)).toMatchObject([{ content: expect.stringContaining("left out") }, { role: "user" }]);
  expect(messages.at(-1)).toEqual(user("now"));

  requests.length = 0;
  await ask(asked, { messages: thread });
  expect(requests).toHaveLength(1);
});

test("shrinks in one go by the figures in llama-server's refusal", async () => {
  const { model, requests } = await provider(replies(400, fixture("llama-overflow.json")), says("Hi"));
  await ask(model(), { messages: thread });
  const [before, after] = requests.map(({ body }) => JSON.stringify(body).length);
  expect(after / before).toBeLessThan(4096 / 13911);
  expect(after / before).toBeGreaterThan(0.15);
});

test("fits a configured window before the first request", async () => {
  const { model, requests } = await provider(limitedTo(8000));
  expect((await ask(model({ contextTokens: 2000 }), { messages: thread })).caveats).toHaveLength(1);
  expect(requests).toHaveLength(1);
});

test("moves the cut only now and then as a thread grows, so that prompt caches hold", () => {
  const steps = stepsOf(thread);
  const starts = Array.from({ length: 30 }, (_, n) => fit(steps.slice(0, 90 + n), 75, () => 1).steps[1]);
  expect(new Set(starts).size).toBeLessThanOrEqual(3);
});

test("cuts a result that is too large by itself, and names the calls that went", async () => {
  const { model, requests } = await provider(limitedTo(5000));
  const messages = [
    user("now"),
    calling("a"),
    result("a"),
    calling("b", "c"),
    result("b", "😀".repeat(20_000)),
    result("c"),
  ];
  expect((await ask(model(), { messages })).caveats).toHaveLength(2);
  expect(requests.at(-1).body.messages.map(({ content }) => content)).toEqual([
    expect.stringContaining("already called: look (ok)"),
    "now",
    null,
    expect.stringMatching(/^(😀){100,}\n\[Cut here/u),
    "seen",
  ]);
});

test("gives up on a question that cannot fit, and learns nothing from it", async () => {
  const { model, requests } = await provider(fails(400, "prompt is too long"), says("Hi"));
  const asked = model();
  await expect(ask(asked, { messages: [user("x".repeat(500))] })).rejects.toMatchObject({ code: "context_overflow" });
  expect((await ask(asked, { messages: thread })).caveats).toBeUndefined();
  expect(requests).toHaveLength(2);
});

test("stops shrinking for a server that refuses every size", async () => {
  const { model, requests } = await provider(limitedTo(0));
  await expect(ask(model(), { messages: thread })).rejects.toMatchObject({ code: "context_overflow" });
  expect(requests.length).toBeLessThanOrEqual(11);
});

test("keeps whole steps, the current question and the last step, for any thread and any room", () => {
  const id = fc.constantFrom("a", "b", "c");
  const text = fc.nat(900).map((length) => "x".repeat(length));
  const message = fc.oneof(
    text.map(user),
    text.map(assistant),
    fc.array(id, { maxLength: 3 }).map((ids) => calling(...ids)),
    fc.tuple(id, text).map(([to, content]) => result(to, content)),
  );
  const sizeOf = ({ lead, results }) => [lead, ...results].reduce((sum, { content }) => sum + content.length + 9, 0);
  const property = fc.property(fc.array(message, { maxLength: 30, size: "max" }), fc.nat(6000), (rest, room) => {
    const all = stepsOf([user("first"), ...rest]);
    const { steps, caveats } = fit(all, room, sizeOf);
    const leads = steps.map(({ lead }) => lead);
    const ids = leads.flatMap((lead) => lead.toolCalls?.map((call) => call.id) ?? []);
    expect(steps.flatMap(({ results }) => results.map(({ toolCallId }) => toolCallId))).toEqual([...new Set(ids)]);
    expect(leads[0].role).toBe("user");
    expect(leads).toContain(all.findLast(({ lead }) => lead.role === "user").lead);
    expect(leads.at(-1)).toBe(all.at(-1).lead);
    expect(steps.length <= 2 || steps.reduce((sum, step) => sum + sizeOf(step), 0) <= room).toBe(true);
    expect(caveats.length > 0).toBe(all.some((step) => !steps.includes(step)));
  });
  fc.assert(property, { seed: 4, numRuns: 400 });
});

test("keeps the user's question, and the last results, when others speak after it in the user's voice", async () => {
  const { model, requests } = await provider(fails(400, "role 'user' after role 'tool'"), limitedTo(5000));
  const question = { ...user("now"), id: "msg_1" };
  const turn = [
    question,
    assistant("draft ".repeat(900)),
    user("Go on."),
    calling("a"),
    result("a", "x".repeat(20_000)),
  ];
  await ask(model(), { messages: [...thread, ...turn, user("Be brief.")] });
  expect(requests.at(-1).body.messages.map(({ content }) => content)).toEqual([
    expect.stringContaining("left out"),
    "now",
    "Go on.",
    null,
    expect.stringMatching(/^x{100,}\n\[Cut here/),
    "I have the results.",
    "Be brief.",
  ]);
});

test.each(["system", "user"])(
  "cuts the last results, and keeps the question, when a %s note is logged after them",
  (role) => {
    const note = { role, id: "msg_2", content: "Be brief." };
    const all = stepsOf([{ ...user("now"), id: "msg_1" }, calling("a"), result("a", "x".repeat(9000)), note]);
    const { steps } = fit(all, 2000, ({ results }) => 20 + (results[0]?.content.length ?? 0));
    expect(steps.map(({ lead, results }) => results[0]?.content ?? lead.content)).toEqual([
      "now",
      expect.stringContaining("[Cut here"),
      "Be brief.",
    ]);
  },
);
