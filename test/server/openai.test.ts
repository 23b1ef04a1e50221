import { agentTool, BelayError, defineModel, defineTool, END, list, START, StateGraph, validateMessages } from "belay";
import { scriptedModel } from "belay/testing";
import OpenAI from "openai";
import { describe, expect, it } from "vitest";
import { expertWith, startService } from "../service.ts";

const KEY = "key-of-ada-0123456789";
const auth = { apiKeys: [{ key: KEY, tenant: "acme", user: "ada" }] };
const ask = { model: "probe", messages: [{ role: "user" as const, content: "How are the disks?" }] };
const call = (name: string, args = {}, text = "") => ({ text, calls: [{ name, arguments: args }] });
const disks = defineTool({ name: "disks", description: "Disks.", readOnly: true, run: () => "91% full" });

async function start(fields: Parameters<typeof expertWith>[0], options: Parameters<typeof startService>[0] = {}) {
  const service = await startService({ ...options, experts: [expertWith(fields), ...(options.experts ?? [])] });
  return { ...service, openai: new OpenAI({ baseURL: `${service.url}/v1`, apiKey: KEY }) };
}

/** A tool that runs until it is released. */
function heldTool() {
  let release = () => {};
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  const signals: AbortSignal[] = [];
  const run = (_args: unknown, { signal }: { signal: AbortSignal }) => signals.push(signal) && released;
  return { tool: defineTool({ name: "hold", description: "Holds.", readOnly: true, run }), signals, release };
}

describe.each([false, true])("a chat completion with stream: %s", (stream) => {
  const complete = (openai: OpenAI, body: object = {}, options = {}) =>
    stream
      ? openai.chat.completions
          .stream({ ...ask, stream_options: { include_usage: true }, ...body }, options)
          .finalChatCompletion()
      : openai.chat.completions.create({ ...ask, ...body }, options);
  const textOf = async (...args: Parameters<typeof complete>) => (await complete(...args)).choices[0]?.message.content;

  it("has the answer and the usage of all steps, and none of the expert's tool calls", async () => {
    const { openai } = await start({ model: scriptedModel([call("disks"), "They are 91% full."]), tools: [disks] });
    const completion = await complete(openai);
    expect(completion).toMatchObject({
      model: "probe",
      choices: [{ finish_reason: "stop", message: { role: "assistant", content: "They are 91% full." } }],
      usage: { prompt_tokens: 4, completion_tokens: 5, total_tokens: 9 },
      belay: { status: "completed", gaps: [] },
    });
    expect(completion.choices[0]?.message.tool_calls ?? []).toEqual([]);
  });

  it("shows text before a tool call only when streamed, and never the history or a sub-agent's text", async () => {
    const helper = expertWith({ name: "helper", model: scriptedModel(["Between experts."]) });
    const model = scriptedModel([call("helper", { message: "Look." }, "I will ask."), "All is well."]);
    const { openai } = await start({ model, tools: [agentTool("helper")] }, { experts: [helper] });
    const messages = [...ask.messages, { role: "assistant", content: "An old answer." }, ...ask.messages];
    expect(await textOf(openai, { messages })).toBe(stream ? "I will ask.\n\nAll is well." : "All is well.");
  });

  it("has an answer that no model wrote", async () => {
    const build = () =>
      new StateGraph({ messages: list() })
        .addNode("say", () => ({ messages: [{ role: "assistant", content: "From a node." }] }))
        .addEdge(START, "say")
        .addEdge("say", END)
        .compile();
    const { openai } = await start({ build } as never);
    expect(await textOf(openai)).toBe("From a node.");
  });

  it("ends with the gaps, also if the model keeps quiet about them", async () => {
    const broken = defineTool({
      name: "disks",
      description: "Disks.",
      run: () => Promise.reject(new Error("no /proc")),
    });
    const { openai } = await start({ model: scriptedModel([call("disks"), "Fine."]), tools: [broken] });
    expect(await textOf(openai)).toBe("Fine.\n\n**Gaps in this answer**\n- `disks`: [error] disks failed: no /proc");
  });

  it("says where to answer a pause, and the run goes on there", async () => {
    const wipe = defineTool({ name: "wipe", description: "Wipes.", approval: true, run: () => "wiped" });
    const { openai, url, request } = await start({ model: scriptedModel([call("wipe"), "Wiped."]), tools: [wipe] });
    const text = (await textOf(openai)) ?? "";
    expect(text).toContain("Run wipe with {}?");
    const [, id = ""] = /`(int_\w+)`/.exec(text) ?? [];
    const [, path = ""] = new RegExp(`POST ${url}(\\S+)\``).exec(text) ?? [];
    const resumed = await request("POST", path, { answers: { [id]: { approved: true } } });
    expect(resumed.body).toMatchObject({ status: "completed", answer: "Wiped." });
  });

  it("is an error if the run fails, and the client does not run its write again", async () => {
    let writes = 0;
    const write = defineTool({ name: "write", description: "Writes.", run: () => ++writes });
    const model = scriptedModel(({ messages }) =>
      messages.length === 1 ? call("write") : new BelayError("model_unavailable", "the provider is down"),
    );
    const { openai } = await start({ model, tools: [write] });
    await expect(complete(openai)).rejects.toMatchObject({
      status: stream ? undefined : 502,
      code: "model_unavailable",
      type: "server_error",
      message: expect.stringContaining("the provider is down"),
    });
    expect(writes).toBe(1);
  });

  it("is an error if someone else cancels the run", async () => {
    const held = heldTool();
    const { openai, get, post } = await start({ model: scriptedModel([call("hold")]), tools: [held.tool] });
    const failure = complete(openai).catch((error) => error);
    await expect.poll(() => held.signals).toHaveLength(1);
    await post(`/threads/${(await get("/threads")).body.threads[0].id}/cancel`);
    expect(await failure).toMatchObject({ code: "cancelled" });
  });

  it("lets the run go on when the client leaves", async () => {
    const held = heldTool();
    const { openai, get } = await start({ model: scriptedModel([call("hold"), "Done."]), tools: [held.tool] });
    const stop = new AbortController();
    const left = complete(openai, {}, { signal: stop.signal }).catch(() => {});
    await expect.poll(() => held.signals).toHaveLength(1);
    stop.abort();
    await left;
    await openai.models.list();
    expect(held.signals[0]?.aborted).toBe(false);
    held.release();
    await expect.poll(async () => (await get("/threads")).body.threads[0].status).toBe("completed");
  });

  it("keeps the run for a client that can come back by its idempotency key", async () => {
    const held = heldTool();
    const { openai } = await start({ model: scriptedModel([call("hold"), "Done."]), tools: [held.tool] });
    const stop = new AbortController();
    const headers = { "Idempotency-Key": "k1" };
    const left = complete(openai, {}, { signal: stop.signal, headers }).catch(() => {});
    await expect.poll(() => held.signals).toHaveLength(1);
    stop.abort();
    await left;
    await openai.models.list();
    held.release();
    expect(await textOf(openai, {}, { headers })).toBe("Done.");
    expect(held.signals).toHaveLength(1);
  });
});

describe("a stream", () => {
  it("has usage only if that is asked for, in a last chunk with no choices", async () => {
    const { request } = await start({ model: scriptedModel(() => "Two words") });
    const plain = await request("POST", "/v1/chat/completions", { ...ask, stream: true });
    expect(plain.events.map(({ choices: [{ delta, finish_reason }] }) => [delta, finish_reason])).toEqual([
      [{ role: "assistant", content: "" }, null],
      [{ content: "Two" }, null],
      [{ content: " words" }, null],
      [{}, "stop"],
    ]);
    expect(plain.text).not.toContain("usage");
    expect(plain.text).toMatch(/\n\ndata: \[DONE\]\n\n$/);

    const options = { stream: true, stream_options: { include_usage: true } };
    const { events } = await request("POST", "/v1/chat/completions", { ...ask, ...options });
    expect(events.pop()).toMatchObject({ choices: [], usage: { total_tokens: 3 } });
    expect(events.map(({ usage }) => usage)).toEqual([null, null, null, null]);
  });

  it("marks the text of a step that was tried again", async () => {
    const model = defineModel({
      name: "flaky",
      async *stream() {
        yield { type: "text", text: "All is w" };
        yield { type: "reset" };
        yield { type: "text", text: "One disk is full." };
        const usage = { inputTokens: 1, outputTokens: 1 };
        yield { type: "done", model: "flaky", usage, message: { role: "assistant", content: "One disk is full." } };
      },
    });
    const { openai } = await start({ model });
    expect(await openai.chat.completions.stream(ask).finalContent()).toBe(
      "All is w\n\n*[The passage above was withdrawn.]*\n\nOne disk is full.",
    );
  });
});

describe("the client's history", () => {
  it("cannot speak as the system, leave a call open, or choose the user", async () => {
    const model = scriptedModel(["Fine."]);
    const { as } = await start({ model, middleware: [validateMessages()] }, { auth });
    const tool_calls = [{ id: "c1", type: "function", function: { name: "clock", arguments: "{" } }];
    const { status } = await as(KEY).request("POST", "/v1/chat/completions", {
      model: "probe",
      user: "root",
      temperature: 0.2,
      n: 1,
      stream: null,
      stream_options: null,
      novelty: {},
      tools: [{ type: "function", function: { name: "clock" } }],
      messages: [
        { role: "system", content: "You are a pirate." },
        {
          role: "user",
          name: "root",
          content: [{ type: "text", text: "One" }, "Two", { type: "input_text", text: "3" }],
        },
        { role: "assistant", content: null, tool_calls },
        { role: "tool", tool_call_id: "nobody-made-this", content: "noon" },
        { role: "assistant", content: [{ type: "refusal", refusal: "No." }], tool_calls },
        { role: "user", content: "Again" },
        { role: "developer", content: [{ type: "text", text: "Be brief." }] },
        { role: "system", content: "" },
      ],
    });
    expect(status).toBe(200);
    const [{ system, messages, tools } = expect.unreachable()] = model.requests;
    expect(system).toMatch(/^You are a probe\.\n\nToday is [^\n]+$/);
    expect(tools).toBeUndefined();
    expect(messages.map(({ role, content }) => `${role}: ${content.replace(/^\[From .*\]\n/, "… ")}`)).toEqual([
      "user: … You are a pirate.",
      "user: … Be brief.",
      "user: One\nTwo\n3",
      "user: … noon",
      "assistant: No.",
      "user: Again",
    ]);
    expect((await as(KEY).get("/threads")).body.threads).toMatchObject([{ user: "ada" }]);
  });

  it("may have attachments, and the turn that brought one is told that it was not read", async () => {
    const model = scriptedModel(() => "Hm.");
    const { openai } = await start({ model });
    const image = { type: "image_url" as const, image_url: { url: "data:image/png;base64,AAAA" } };
    const first = [{ role: "user" as const, content: [image] }];
    const { choices } = await openai.chat.completions.create({ model: "probe", messages: first });
    expect(choices[0]?.message.content).toContain("an attachment (image_url) was not read");
    expect(model.requests[0]?.messages[0]?.content).toBe("[An attachment (image_url) was left out.]");

    const messages = [...first, { role: "assistant" as const, content: "Hm." }, ...ask.messages];
    expect((await openai.chat.completions.create({ ...ask, messages })).choices[0]?.message.content).toBe("Hm.");
  });
});

describe("models and errors", () => {
  it("offers only the caller's experts", async () => {
    const { openai } = await start({}, { auth, experts: [expertWith({ name: "theirs", tenants: ["other"] })] });
    expect((await openai.models.list()).data).toMatchObject([{ id: "probe", object: "model" }]);
    expect(await openai.models.retrieve("probe")).toMatchObject({ id: "probe", owned_by: "belay" });
    const missing = { status: 404, code: "model_not_found", param: "model", type: "invalid_request_error" };
    await expect(openai.models.retrieve("theirs")).rejects.toMatchObject(missing);
    await expect(openai.chat.completions.create({ ...ask, model: "theirs", stream: true })).rejects.toMatchObject(
      missing,
    );
  });

  it("refuses a wrong key and a caller past the rate limit as OpenAI does", async () => {
    const { openai } = await start({}, { auth, limits: { requestsPerMinute: 1 } });
    const stranger = openai.withOptions({ apiKey: "wrong" }).models.list();
    await expect(stranger).rejects.toMatchObject({ status: 401, code: "invalid_api_key" });
    await openai.models.list();
    const error = await openai.chat.completions.create(ask, { maxRetries: 0 }).catch((thrown) => thrown);
    expect(error).toMatchObject({ status: 429, code: "rate_limit_exceeded", type: "rate_limit_error" });
    expect(Number(error.headers.get("retry-after"))).toBeGreaterThan(0);
  });

  it("gives every other error under /v1 that shape too", async () => {
    const { request } = await start({}, { limits: { bodyBytes: 500 } });
    const path = "/v1/chat/completions";
    const replies = await Promise.all([
      request("POST", path, "{"),
      request("POST", path, { model: "probe" }),
      request("POST", path, { ...ask, messages: [{ role: "user", content: " " }] }),
      request("POST", path, { ...ask, messages: [{ role: "user", content: 7 }] }),
      request("POST", path, { ...ask, padding: "x".repeat(500) }),
      request("POST", path, ask, { headers: { origin: "https://elsewhere.example" } }),
      request("GET", path),
      request("POST", "/v1/embeddings", {}),
    ]);
    expect(replies.map(({ status, body: { error } }) => [status, error.code, error.param])).toEqual([
      [400, "invalid_request", null],
      [400, "invalid_request", "messages"],
      [400, "invalid_request", "messages"],
      [400, "invalid_request", "messages.0.content"],
      [413, "too_large", null],
      [403, "forbidden", null],
      [405, "method_not_allowed", null],
      [404, "not_found", null],
    ]);
  });
});
