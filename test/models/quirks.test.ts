import { describe, expect, test } from "vitest";
import { ask, assistant, calling, delta, fails, finish, replies, result, streams, user } from "./provider.ts";
import { answers, strictServer } from "./stand-ins/openai.ts";

const look = { name: "look", description: "Looks.", parameters: {} };
const call = { index: 0, id: "theirs", function: { name: "look", arguments: "{}" } };
const callsWith = (...deltas) => streams(...deltas.map(delta), delta({ tool_calls: [call] }), finish("tool_calls"));
const frozen = (...messages) => messages.map(Object.freeze);
const afterCall = [user("hi"), calling("a"), result("a")];

/** Has the model call a tool, and returns the thread with the result. */
async function step(model) {
  const { message } = await ask(model, { tools: [look] });
  return frozen(user("hi"), message, result(message.toolCalls[0].id));
}

/** The request works, and no later one like it is refused. Gives the body that was accepted. */
async function learns(rule, request, settings = {}) {
  const { model, accepted, refusals } = await strictServer(rule);
  const asked = model({ retries: 0, ...settings });
  await ask(asked, request);
  const before = refusals.length;
  await ask(asked, structuredClone(request));
  expect([before, refusals.length]).toEqual([1, 1]);
  return accepted[1];
}

describe("the order of roles", () => {
  const alternates = (status) => (body) => {
    const spoken = body.messages.slice(1).filter(({ role, tool_calls }) => role !== "tool" && !tool_calls);
    const isWrong = spoken.some(({ role }, at) => role !== (at % 2 ? "assistant" : "user"));
    return isWrong && fails(status, "Conversation roles must alternate user/assistant/user/assistant/...");
  };
  const images = [{ mimeType: "image/png", base64: "UE5H" }];

  test.each([
    ["a failed run", 400, [user("one"), user("two"), user("three")]],
    ["a cancel", 500, [...afterCall, user("stop")]],
    ["a late instruction", 400, [user("one"), { role: "system", content: "Be brief." }]],
    ["an image", 422, [user("hi"), calling("a"), result("a", "[image]", { images }), user("well?")]],
  ])("is mended for a template after %s", async (_name, status, messages) => {
    const body = await learns(alternates(status), { system: "Help.", messages }, { vision: true });
    expect(JSON.stringify(body.messages)).toContain(messages.at(-1).content);
  });

  test("is mended after a refusal in unknown words", async () => {
    await learns(({ messages }) => messages[1].role === "user" && "Bad request.", { messages: [user("a"), user("b")] });
  });

  test("has no system message for a template that knows none", async () => {
    const rule = ({ messages }) => messages[0].role === "system" && fails(500, "System role not supported");
    expect((await learns(rule, { system: "Help." })).messages[0]).toEqual(user("Help."));
  });

  test("never ends with an answer, and the next request begins in the same way", async () => {
    const { model, accepted } = await strictServer();
    const messages = [user("hi"), assistant("From the first expert.")];
    await ask(model(), { messages });
    await ask(model(), { messages: [...messages, calling("a"), result("a")] });
    expect(accepted[0].messages.at(-1).role).toBe("user");
    expect(accepted[1].messages.slice(0, 3)).toEqual(accepted[0].messages);
  });
});

describe("tools", () => {
  test.each([
    [
      1024,
      "Invalid 'tools[0].function.description': string too long. Expected a string with maximum length 1024, but got 2809.",
    ],
    [1024, "'Finds…' is too long - 'tools.0.function.description'"],
    [512, "tools.0.description: String should have at most 512 characters"],
  ])("keep all of a description under a limit of %i", async (limit, words) => {
    const tools = [{ ...look, description: `${"Finds issues. ".repeat(200)}Last word` }];
    const body = await learns((body) => body.tools[0].function.description.length > limit && words, { tools });
    const { description, parameters } = body.tools[0].function;
    expect(`${description} ${parameters.description}`.match(/Finds|Last word/g)).toHaveLength(201);
  });

  test.each(["3par__status", "_hidden", `9${"x".repeat(63)}`])(
    "named %s start with a letter, and are found",
    async (name) => {
      const rule = (body) => /"name":"[^a-z]/.test(JSON.stringify(body)) && "no";
      const { model, refusals } = await strictServer(rule, answers());
      const tools = [{ ...look, name }];
      const { message } = await ask(model(), { tools });
      await ask(model(), { tools, messages: [user("hi"), message] });
      expect([message.toolCalls[0].name, refusals]).toEqual([name, []]);
    },
  );

  test("are offered to a server that takes no earlier call without any", async () => {
    await learns(({ tools }) => !tools && "The toolConfig field must be defined when using toolUse", {
      messages: afterCall,
    });
  });

  const responsesOnly = ({ messages, tools }) =>
    messages &&
    tools &&
    "Function tools are not supported for this model in /v1/chat/completions. Please use /v1/responses instead.";

  test("go to the Responses API if the server says so, unless the settings chose the other", async () => {
    expect(await learns(responsesOnly, { tools: [look], messages: afterCall })).toHaveProperty("input");
    const { model } = await strictServer(responsesOnly);
    await expect(ask(model({ api: "chat" }), { tools: [look] })).rejects.toThrow(/"api: responses"/);
  });
});

test("gives up a refused schema for that schema alone", async () => {
  const schemaOf = (key) => ({ type: "object", properties: { [key]: { type: "string" } } });
  const rule = (body) =>
    body.response_format?.json_schema.schema.properties.odd && "Invalid schema for response_format 'answer'";
  const { model, accepted, refusals } = await strictServer(rule);
  const asked = model();
  for (const key of ["odd", "plain", "odd"]) await ask(asked, { responseSchema: schemaOf(key) });
  expect([accepted.map((body) => "response_format" in body), refusals.length]).toEqual([[false, true, false], 1]);
});

test("remembers no guess that did not help", async () => {
  const rule = ({ messages }) => messages[0].content === "bad" && "Cannot read this (sent with stream_options)";
  const { model, accepted, refusals } = await strictServer(rule);
  const asked = model();
  await expect(ask(asked, { messages: [user("bad")] })).rejects.toMatchObject({ code: "model_refused" });
  await ask(asked);
  expect([accepted[0].stream_options, refusals.length]).toEqual([{ include_usage: true }, 2]);
});

test.each([
  fails(400, "invalid message content type: <nil>"),
  fails(500, 'can only concatenate str (not "NoneType") to str'),
  replies(422, {
    detail: [{ loc: ["body", "messages", 1, "content"], msg: "Input should be a valid string", input: null }],
  }),
])("sends empty content where null is refused (%#)", async (refusal) => {
  await learns(({ messages }) => messages[1].content === null && refusal, { messages: afterCall });
});

test("goes on without an image that is refused, and says so", async () => {
  const { model, refusals } = await strictServer(
    ({ messages }) => messages.length > 3 && "You uploaded an unsupported image.",
  );
  const images = [{ mimeType: "image/png", base64: "UE5H" }];
  const messages = frozen(user("hi"), calling("a"), result("a", "[image]", { images }));
  const asked = model({ vision: true });
  expect((await ask(asked, { messages })).caveats).toEqual([expect.stringContaining("refused an image")]);
  await ask(asked, { messages });
  expect(refusals).toHaveLength(1);
});

describe("reasoning", () => {
  test.each([
    ["reasoning_content", "property 'reasoning_content' is unsupported"],
    ["reasoning_content", "Please remove the reasoning_content from your request."],
    ["reasoning", "messages.1.assistant.reasoning: Extra inputs are not permitted"],
  ])("is not sent again to a server that refuses the field %s", async (field, words) => {
    const { model, refusals } = await strictServer(
      ({ messages }) => messages[1]?.[field] && words,
      callsWith({ [field]: "Hm" }),
    );
    const asked = model();
    for (let thread = 0; thread < 2; thread++) await ask(asked, { messages: await step(asked) });
    expect(refusals).toHaveLength(1);
  });

  test("is left out after a refusal that also speaks of a required field", async () => {
    const words = "messages.1.tool.id: Field required; messages.1.assistant.reasoning_content: Extra inputs";
    const rule = ({ messages }) => messages[1]?.reasoning_content !== undefined && words;
    const { model, accepted } = await strictServer(rule, callsWith({ reasoning_content: "Hm" }));
    await ask(model(), { messages: await step(model()) });
    expect(accepted[1].messages[1]).not.toHaveProperty("reasoning_content");
  });

  test("is sent as empty where DeepSeek misses it", async () => {
    const words = "The `reasoning_content` in the thinking mode must be passed back to the API.";
    await learns(({ messages }) => messages[1].reasoning_content === undefined && words, { messages: afterCall });
  });

  test("of another model is marked as such for Gemini, on the first call alone", async () => {
    const refusal = replies(400, [
      { error: { message: "Function call is missing a thought_signature in functionCall parts." } },
    ]);
    const rule = ({ messages }) => !messages[1].tool_calls[0].extra_content && refusal;
    const { messages } = await learns(rule, { messages: [user("hi"), calling("a", "b")] });
    expect(messages[1].tool_calls.map((each) => each.extra_content?.google.thought_signature)).toEqual([
      "skip_thought_signature_validator",
      undefined,
    ]);
  });

  const text = (index, fields) => ({ type: "reasoning.text", index, ...fields });
  const block = (thinking, signature = "") => ({ type: "thinking", thinking, signature });
  const sealed = { type: "reasoning.encrypted", index: 0, id: "theirs", data: "sealed" };
  const redacted = { type: "redacted_thinking", data: "sealed" };

  test.each([
    [
      "reasoning_details",
      [
        text(0, { text: "Let" }),
        text(0, { text: " me" }),
        text(0, { signature: "s" }),
        text(1, { text: "So" }),
        sealed,
        sealed,
      ],
      [text(0, { text: "Let me", signature: "s" }), text(1, { text: "So" }), sealed, sealed],
    ],
    [
      "thinking_blocks",
      [block("Let"), block(" me"), block("", "s"), redacted, block("So"), block("So", "t"), block("", "u")],
      [block("Let me", "s"), redacted, block("So", "t"), block("", "u")],
    ],
  ])("in fragments of %s goes back as whole blocks", async (field, fragments, blocks) => {
    const { model, accepted } = await strictServer(
      undefined,
      callsWith(...fragments.map((each) => ({ [field]: [each] }))),
    );
    await ask(model(), { messages: await step(model()) });
    expect(accepted[1].messages[1][field]).toEqual(blocks);
  });

  test("that is tied to a call's id goes back with that id", async () => {
    const { model, accepted } = await strictServer(undefined, callsWith({ reasoning_details: [sealed] }));
    await ask(model(), { messages: await step(model()) });
    expect(accepted[1].messages.slice(1)).toMatchObject([
      { tool_calls: [{ id: "theirs" }] },
      { tool_call_id: "theirs" },
    ]);
  });

  test.each([
    replies(400, { error: { message: "It could not be verified.", code: "invalid_encrypted_content" } }),
    fails(400, "Words that nobody has seen before."),
  ])("that is refused is left out of that thread alone (%#)", async (refusal) => {
    const thinks = (encrypted_content) => {
      const output = [
        { type: "reasoning", id: "rs_1", summary: [], encrypted_content },
        { type: "function_call", ...call.function },
      ];
      return streams({ type: "response.completed", response: { output } });
    };
    const rule = ({ input }) => input[1]?.encrypted_content === "stale" && refusal;
    const { model, accepted, refusals } = await strictServer(rule, thinks("stale"), thinks("sound"));
    const asked = model({ api: "responses" });
    const [stale, sound] = [await step(asked), await step(asked)];
    for (const messages of [stale, stale, sound]) await ask(asked, { messages });
    expect([accepted.slice(2).map(({ input }) => input[1].encrypted_content), refusals.length]).toEqual([
      [undefined, undefined, "sound"],
      1,
    ]);
  });
});
