import { once } from "node:events";
import { Command, defineTool, getModel, hooks } from "belay";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Disk, loop, say } from "../harness.ts";
import { startService } from "../service.ts";
import { ask, assistant, calling, fails, replies, result, user } from "./provider.ts";
import { anthropic, errorOf, events, said, thought, use } from "./stand-ins/anthropic.ts";
import { answers, strictServer } from "./stand-ins/openai.ts";

const t = { threadId: "t" };
const spec = { name: "look", description: "Looks.", parameters: {} };
const toolOf = (options = {}) => {
  const run = vi.fn(() => `seen ${run.mock.calls.length}`);
  return {
    run,
    look: defineTool({ name: "look", description: "Looks.", schema: { type: "object" }, run, ...options }),
  };
};
const begun = events(
  { type: "message_start", message: {} },
  { type: "content_block_start", index: 0, content_block: said("Half") },
);

test("answers with its key alone, and counts each token once", async () => {
  const usage = { cache_read_input_tokens: 8000, cache_creation_input_tokens: 500, output_tokens: 30 };
  const { baseUrl, requests } = await anthropic({ content: [said("Hello.")], usage });
  const files = { "experts/probe.yaml": { name: "probe", prompt: "Be brief." } };
  const { chat } = await startService({ files, env: { ANTHROPIC_API_KEY: "the-key", ANTHROPIC_BASE_URL: baseUrl } });
  expect((await chat("Hi")).body).toMatchObject({ answer: "Hello.", usage: { inputTokens: 8520, outputTokens: 30 } });
  expect(requests).toMatchObject([
    { headers: { authorization: "Bearer the-key" }, body: { model: expect.stringMatching(/^claude-/) } },
  ]);
});

test("gives the parts of its usage, and the provider's own words about the response", async () => {
  const usage = { cache_read_input_tokens: 80, cache_creation_input_tokens: 5, output_tokens: 30 };
  const { model } = await anthropic({
    content: [said("Hi")],
    usage: { ...usage, output_tokens_details: { thinking_tokens: 25 } },
  });
  expect(await ask(model({ temperature: 0 }))).toMatchObject({
    usage: { inputTokens: 105, cachedInputTokens: 80, cacheWriteTokens: 5, outputTokens: 30, reasoningTokens: 25 },
    reported: { id: "msg_1", model: "claude-exact", finishReason: "end_turn" },
  });
});

describe("thinking", () => {
  const hidden = { type: "redacted_thinking", data: "sealed" };

  test("goes back unchanged and in order, after a pause and a restart", async () => {
    const blocks = [
      thought(""),
      hidden,
      said("First this."),
      use("look", { n: 1 }),
      thought("And"),
      said("That."),
      use("look"),
    ];
    const { model, requests, refusals, sent } = await anthropic(blocks, [said("Done.")]);
    const [disk, { look }] = [new Disk(), toolOf({ approval: true })];
    const { interrupts } = await loop(model(), look, { store: disk.mount() }).invoke(say("go"), t);
    const resume = Object.fromEntries(interrupts.map(({ id }) => [id, { approved: true }]));
    const reply = await loop(model(), look, { store: disk.mount() }).invoke(Command({ resume }), t);
    expect([reply.answer, refusals]).toEqual(["Done.", []]);
    expect(requests[1].body.messages[1].content).toEqual(sent[0]);
  });

  test("does not bring back text that middleware has taken out", async () => {
    const { model, requests } = await anthropic([thought("Hm"), said("It is hunter2."), use("look")], [said("Done.")]);
    const hide = (response) => ({ ...response, message: { ...response.message, content: "It is hidden, sorry." } });
    await loop(model(), toolOf().look, { middleware: [hooks({ afterModel: hide })] }).invoke(say("go"));
    expect(requests[1].body.messages[1].content).toMatchObject([
      thought("Hm"),
      said("It is hidden, sorry."),
      { name: "look" },
    ]);
  });

  test("is left out once it has become void, and later thinking is sent again", async () => {
    const { model, requests, refusals } = await anthropic([thought("Hm"), said("Yes.")]);
    const asked = model();
    const messages = [Object.freeze(user("one"))];
    for (const system of ["Old.", "New.", "New."]) {
      messages.push(Object.freeze((await ask(asked, { system, messages })).message), Object.freeze(user("more")));
    }
    expect(refusals).toEqual([expect.stringContaining("Invalid `signature`")]);
    expect([1, 3].map((at) => requests[2].body.messages[at].content[0].type)).toEqual(["text", "thinking"]);
  });

  test("is kept where a server gives every call the same id", async () => {
    const step = (n) => [thought("Hm"), use("look", { n }, { id: "toolu_1" })];
    const { model } = await anthropic(step(1), step(2), [said("Done.")]);
    expect((await loop(model(), toolOf().look).invoke(say("go"))).answer).toBe("Done.");
  });

  test("with a budget gives way to a forced call, and to a turn that another model began", async () => {
    const { model, requests } = await anthropic([said("Fine.")]);
    const asked = model({ extraBody: { thinking: { type: "enabled", budget_tokens: 30_000 } } });
    await ask(asked, { tools: [spec], toolChoice: "required" });
    await ask(asked, { tools: [spec], messages: [user("hi"), calling("a"), result("a")] });
    await ask(asked);
    expect(requests.map(({ body }) => body.thinking?.type)).toEqual(["enabled", undefined, "enabled"]);
  });
});

test("sends no blank block and no empty message", async () => {
  const { model, refusals } = await anthropic([said("\n"), use("look")], [thought(""), said("\n")], [said("Here.")]);
  const graph = loop(model(), toolOf().look, { store: new Disk().mount() });
  expect((await graph.invoke(say("go"), t)).gaps).toMatchObject([{ kind: "answer_cut" }]);
  expect([(await graph.invoke(say(" "), t)).answer, refusals]).toEqual(["Here.", []]);
});

test("marks twelve steps for the cache, each request beginning as the last one did", async () => {
  const steps = Array.from({ length: 12 }, (_, n) => [thought("Hm"), use("look", { n }), use("look", { n: -n - 1 })]);
  const { model, requests, refusals } = await anthropic(...steps, [said("Done.")]);
  expect([(await loop(model(), toolOf().look).invoke(say("go"))).answer, refusals]).toEqual(["Done.", []]);
  for (const [at, { body }] of requests.slice(1).entries()) {
    expect(body).toMatchObject({ cache_control: { type: "ephemeral" } });
    expect({ ...body, messages: body.messages.slice(0, -2) }).toEqual(requests[at].body);
  }
});

test("marks the system prompt too, as the settings say", async () => {
  const { model, requests } = await anthropic([said("Hi")]);
  const marks = [undefined, { type: "ephemeral", ttl: "1h" }, null];
  for (const cache_control of marks) await ask(model({ extraBody: { cache_control } }), { system: "Be brief." });
  const expected = [{ type: "ephemeral" }, marks[1], undefined];
  expect(requests.map(({ body }) => body.cache_control)).toEqual(expected);
  expect(requests.map(({ body }) => body.system[0].cache_control)).toEqual(expected);
});

describe("a reply that is less than whole", () => {
  test.each([
    ["max_tokens", '{"index": "logs-'],
    ["max_tokens", '{"index": "logs"}'],
    ["max_tokens", ""],
    ["a_new_reason", "{}"],
  ])("runs no call that ended with %s after %j", async (stop_reason, json) => {
    const { model, refusals } = await anthropic({ content: [use("look", {}, { json })], stop_reason }, [
      said("Sorry."),
    ]);
    const { run, look } = toolOf();
    const reply = await loop(model(), look).invoke(say("go"));
    expect([reply.toolCalls[0].outcome, reply.gaps[0].kind, refusals]).toEqual(["invalid", "answer_cut", []]);
    expect(run).not.toHaveBeenCalled();
  });

  test.each(["pause_turn", "model_context_window_exceeded", "a_new_reason"])(
    "names %s in a gap",
    async (stop_reason) => {
      const { model } = await anthropic({ content: [said("Half")], stop_reason });
      expect((await ask(model())).caveats).toEqual([expect.stringContaining(stop_reason)]);
    },
  );

  test("fails with the explanation of a refusal", async () => {
    const { model } = await anthropic({
      content: [use("look")],
      stop_reason: "refusal",
      stop_details: { explanation: "Harm." },
    });
    await expect(ask(model())).rejects.toMatchObject({
      code: "model_refused",
      message: expect.stringContaining("Harm"),
    });
  });

  test.each([
    ["an error inside the stream", (res) => res.end(begun + events(errorOf("overloaded_error", "Overloaded")))],
    ["a cut", (res) => res.write(begun, () => res.destroy())],
    ["an early end", (res) => res.end(begun)],
    ["a stall", (res) => res.write(begun)],
    ["a reset", (res) => res.destroy()],
    ["529", replies(529, errorOf("overloaded_error", "Overloaded"))],
    ["output that broke its schema", { content: [use("look")], stop_reason: "schema_enforcement_failed" }],
  ])("is asked for again after %s", async (_name, fault) => {
    const { model } = await anthropic(fault, [said("Whole")]);
    expect((await ask(model({ idleTimeoutMs: 700 }))).message).toEqual(assistant("Whole"));
  });
});

test.each([
  [
    400,
    errorOf("invalid_request_error", "prompt is too long: 215000 tokens > 200000 maximum"),
    { code: "context_overflow" },
  ],
  [401, errorOf("authentication_error", "bad anthropic-secret"), { message: expect.stringContaining("bad [hidden]") }],
  [
    429,
    errorOf("rate_limit_error", "No.", { details: { error_code: "enforced_spend_limit_reached" } }),
    { retryable: false },
  ],
  [429, errorOf("rate_limit_error", "Slow down."), { retryable: true, retryAfterMs: 7000 }],
  [307, "", { message: expect.stringContaining("Redirects") }],
])("classes HTTP %i %j", async (status, body, error) => {
  const { model, requests } = await anthropic(replies(status, body, { "retry-after": "7", location: "/v1/messages" }));
  await expect(ask(model({ retries: 0 }))).rejects.toMatchObject(error);
  expect(requests).toHaveLength(1);
});

test.each(["aborts", "leaves"])("closes the connection when the caller %s", async (how) => {
  let closed: Promise<unknown>;
  const { model } = await anthropic((res) => {
    closed = once(res, "close");
    res.write(begun);
  });
  const controller = new AbortController();
  const reading = (async () => {
    for await (const _event of model().stream({ messages: [user("hi")], signal: controller.signal })) {
      if (how === "leaves") return "enough";
      controller.abort("enough");
    }
  })();
  expect(await reading.catch((reason) => reason)).toBe("enough");
  await closed;
});

test("writes results, images, late instructions and long integers as the API takes them", async () => {
  const { model, requests } = await anthropic([use("look", {}, { json: '{"id":7340032118845512193}' })]);
  const { message } = await ask(model());
  const images = [{ mimeType: "image/png", base64: "UE5H" }];
  const step = [calling("a", "b", "c"), result("a", "[image]", { images }), result("b", "No.", { outcome: "error" })];
  const messages = [assistant("Welcome."), user("hi"), message, ...step, { role: "system", content: "Be brief." }];
  await ask(model({ vision: true }), { messages });
  expect(requests[1].raw).toContain('"input":{"id":7340032118845512193}');
  const results = requests[1].body.messages.at(-2).content;
  expect(results.map(({ is_error }) => is_error)).toEqual([undefined, true, undefined]);
  expect(results[0].content[1].source).toEqual({ type: "base64", media_type: "image/png", data: "UE5H" });
});

test("has a schema enforced where the API can, and asks for it in the prompt always", async () => {
  const { model, requests } = await anthropic([said("{}")]);
  const asked = model({ extraBody: { output_config: { effort: "low" } } });
  for (const score of [{ type: "integer", maximum: 9 }, { type: "object" }, {}]) {
    await ask(asked, { responseSchema: { type: "object", properties: { score } }, tools: [spec] });
  }
  expect(requests.map(({ body }) => Object.keys(body.output_config))).toEqual([
    ["effort", "format"],
    ["effort"],
    ["effort"],
  ]);
  expect(requests[2].body.system[0].text).toContain('"score"');
});

test("takes nothing from the SDK's variables, and reads an address with its route", async () => {
  onTestFinished(() => vi.unstubAllEnvs());
  for (const name of ["API_KEY", "AUTH_TOKEN"]) vi.stubEnv(`ANTHROPIC_${name}`, "env-secret");
  vi.stubEnv("ANTHROPIC_CUSTOM_HEADERS", "X-Extra: env-secret");
  const { baseUrl, requests } = await anthropic([said("Hi")]);
  await ask(getModel({ provider: "anthropic", baseUrl: `${baseUrl}/v1/messages` }));
  expect(JSON.stringify(requests)).not.toMatch(/secret|authorization/);
  expect(() => getModel({ provider: "anthropic" })).toThrow(/ANTHROPIC_API_KEY/);
});

test.each([{ apiKey: "first-secret" }, { provider: "anthropic", apiKey: "first-secret" }])(
  "lends no key to a fallback at the other provider: %j",
  (first) => {
    const fallback = { provider: first.provider ? "openai" : "anthropic" };
    expect(() => getModel({ ...first, fallback })).toThrow(/has no key/);
  },
);

test.each(["chat", "responses"])(
  "shares a thread with a %s model, by a fallback and by a change of config",
  async (api) => {
    const claude = await anthropic([thought("Mine"), said("Looking."), use("look")], fails(529, "busy"), [
      said("Back."),
    ]);
    const other = await strictServer(undefined, answers(), answers("Covered."));
    const [disk, { look }] = [new Disk(), toolOf()];
    const fallback = { baseUrl: other.baseUrl, model: "spare", api };
    const first = await loop(claude.model({ retries: 0, fallback }), look, { store: disk.mount() }).invoke(
      say("go"),
      t,
    );
    const second = await loop(claude.model(), look, { store: disk.mount() }).invoke(say("more"), t);
    expect([first.answer, second.answer, claude.refusals, other.refusals]).toEqual(["Covered.", "Back.", [], []]);
    expect(JSON.stringify(other.requests)).not.toMatch(/Mine|secret/);
  },
);
