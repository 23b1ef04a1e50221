import fc from "fast-check";
import { expect, test } from "vitest";
import { ask, assistant, calling, fails, fixture, provider, replies, result, says, streams, user } from "./provider.ts";

const turn = (n) => [user(`question ${n}`), calling(`c${n}`), result(`c${n}`, "x".repeat(900)), assistant("answer")];
const thread = [...Array.from({ length: 40 }, (_, n) => turn(n)).flat(), user("now")];
const limitedTo =
  (bytes, refusal = fails(400, "prompt is too long")) =>
  (res, body) =>
    (JSON.stringify(body.messages).length > bytes ? refusal : says("Hi"))(res);
/** Settings that leave `bytes` for the request: 3 bytes for each token, less one token for the answer. */
const windowOf = (bytes) => ({ contextTokens: Math.floor(bytes / 3) + 1, maxOutputTokens: 1 });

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
])("knows an overflow in HTTP %s %j", async (status, body) => {
  const { model } = await provider(status ? replies(status, body) : streams(body));
  await expect(ask(model({ api: "responses" }))).rejects.toMatchObject({ code: "context_overflow" });
});

test("does not take a rate limit on tokens for an overflow", async () => {
  const { model } = await provider(replies(429, { message: "Too many tokens, please wait" }));
  await expect(ask(model({ retries: 0 }))).rejects.toMatchObject({ code: "model_unavailable", retryable: true });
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

test("moves the cut only now and then as a thread grows, so that prompt caches hold", async () => {
  const { model, requests } = await provider(says("Hi"));
  // Each message is a little over 1,000 bytes, so about 75 of them fit.
  const long = Array.from({ length: 120 }, (_, n) => (n % 2 ? assistant : user)(`${n} `.padEnd(1000, "x")));
  const asked = model(windowOf(78_000));
  for (let length = 90; length < 120; length++) await ask(asked, { messages: long.slice(0, length) });
  const starts = requests.map(({ body }) => body.messages[2].content);
  expect(starts).not.toContain(long[1].content);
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

test("keeps whole steps, the current question and the last step, for any thread and any room", async () => {
  const { model, requests } = await provider(says("Hi"));
  const id = fc.constantFrom("a", "b", "c");
  const text = fc.nat(900).map((length) => "x".repeat(length));
  const message = fc.oneof(
    text.map(user),
    text.map(assistant),
    fc.array(id, { maxLength: 3 }).map((ids) => calling(...ids)),
    fc.tuple(id, text).map(([to, content]) => result(to, content)),
  );
  const send = async (messages, settings = {}) => {
    const { caveats = [] } = await ask(model(settings), { messages });
    return { caveats, sent: requests.pop().body.messages.filter(({ role }) => role !== "system") };
  };
  const withoutResults = (sent) => sent.filter(({ role }) => role !== "tool");
  const threads = fc.array(message, { maxLength: 30, size: "max" });
  const property = fc.asyncProperty(threads, fc.integer({ min: 9, max: 6000 }), async (rest, room) => {
    const messages = [user("first"), ...rest];
    const { sent: all } = await send(messages);
    const { sent, caveats } = await send(messages, windowOf(room));
    const ids = sent.flatMap((each) => each.tool_calls?.map((call) => call.id) ?? []);
    const size = sent.reduce((sum, { content }) => sum + (content?.length ?? 0) + 9, 0);
    expect(sent.flatMap((each) => each.tool_call_id ?? [])).toEqual([...new Set(ids)]);
    expect(sent[0].role).toBe("user");
    expect(sent).toContainEqual(all.findLast(({ role }) => role === "user"));
    expect(withoutResults(sent).at(-1)).toEqual(withoutResults(all).at(-1));
    expect(withoutResults(sent).length <= 2 || size <= room).toBe(true);
    expect(caveats.length > 0).toBe(JSON.stringify(sent) !== JSON.stringify(all));
  });
  await fc.assert(property, { seed: 4, numRuns: 400 });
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
    "[No answer was given yet.]",
    "Go on.",
    null,
    expect.stringMatching(/^x{100,}\n\[Cut here/),
    "[No answer was given yet.]",
    "Be brief.",
  ]);
});

test.each(["system", "user"])(
  "cuts the last results, and keeps the question, when a %s note is logged after them",
  async (role) => {
    const { model, requests } = await provider(says("Hi"));
    const note = { role, id: "msg_2", content: "Be brief." };
    const messages = [{ ...user("now"), id: "msg_1" }, calling("a"), result("a", "x".repeat(9000)), note];
    await ask(model(windowOf(2000)), { messages });
    expect(requests[0].body.messages.map(({ content }) => content)).toEqual([
      "now",
      null,
      expect.stringContaining("[Cut here"),
      "Be brief.",
    ]);
  },
);
