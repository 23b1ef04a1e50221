import { once } from "node:events";
import type { ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { getModel } from "belay";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { ask, delta, fails, finish, provider, replies, says, sse, streams, user } from "./provider.ts";

const partial = sse(delta({ content: "Half" }));
const cut = (res) => res.write(partial, () => res.destroy());
const textOf = ({ events }) => events.slice(0, -1).map((event) => event.text ?? event.type);

describe("asking", () => {
  test("streams text and ends with the message and its usage", async () => {
    const usage = { choices: [], usage: { prompt_tokens: 7, completion_tokens: 2 } };
    const { model } = await provider(streams(delta({ content: "Hi" }), finish(), usage, "[DONE]"));
    expect((await ask(model({ unrelated: true }))).events).toEqual([
      { type: "text", text: "Hi" },
      {
        type: "done",
        model: "m",
        message: { role: "assistant", content: "Hi" },
        usage: { inputTokens: 7, outputTokens: 2 },
        reported: { finishReason: "stop" },
      },
    ]);
  });

  test("keeps its connections alive", async () => {
    const { model, requests } = await provider(says("Hi"));
    const asked = model();
    for (let turn = 0; turn < 8; turn++) await ask(asked);
    expect(new Set(requests.map(({ port }) => port)).size).toBeLessThanOrEqual(2);
  });

  test("does not wait for a server that stays open after its last event", async () => {
    const { model } = await provider((res) => res.write(partial + sse(finish(), "[DONE]")));
    expect((await ask(model())).message.content).toBe("Half");
  });

  test("asks once for the server's only chat model if none is named", async () => {
    const listing = replies(200, { data: [{ id: "nomic-embed-text" }, { id: "qwen" }] });
    const { baseUrl, requests } = await provider(listing, says("Hi"));
    const model = getModel({ baseUrl });
    expect([(await ask(model)).model, (await ask(model)).model]).toEqual(["qwen", "qwen"]);
    expect(requests.map(({ url }) => url)).toEqual(["/v1/models", "/v1/chat/completions", "/v1/chat/completions"]);
  });

  test("lists the choices rather than guess among several models", async () => {
    const { baseUrl } = await provider(replies(200, { data: [{ id: "a" }, { id: "b" }] }));
    await expect(ask(getModel({ baseUrl }))).rejects.toThrow(/BELAY_MODEL.*"a", "b"/);
  });

  test("names a model from a key alone, and refuses a name alone", () => {
    expect(getModel({ apiKey: "sk-test" }).name).toMatch(/^gpt-/);
    expect(() => getModel({ model: "gpt-5" })).toThrow(/OPENAI_API_KEY/);
    expect(() => getModel({ baseUrl: "localhost:11434" })).toThrow(/baseUrl/);
  });
});

describe("retrying", () => {
  test.each([
    ["is cut", cut],
    ["ends with no finish reason", (res) => res.end(partial)],
    ["stalls", (res) => res.write(partial)],
    [
      "sends only keep-alive comments",
      (res) => {
        const timer = setInterval(() => res.write(": waiting\n\n"), 20);
        res.on("close", () => clearInterval(timer)).write(partial);
      },
    ],
  ])("takes back the text of a stream that %s", async (_name, fault) => {
    const { model } = await provider(fault, says("Whole"));
    expect(textOf(await ask(model({ idleTimeoutMs: 700 })))).toEqual(["Half", "reset", "Whole"]);
  });

  test.each([500, 429, 408])("tries again after HTTP %i", async (status) => {
    const { model } = await provider(fails(status, "later"), says("Hi"));
    expect(textOf(await ask(model()))).toEqual(["Hi"]);
  });

  test("gives up on a server that never answers, naming the setting", async () => {
    const { model } = await provider(() => {});
    await expect(ask(model({ idleTimeoutMs: 50, retries: 0 }))).rejects.toThrow(/idleTimeoutMs/);
  });

  test("does not count a slow reader's time as the server's silence", async () => {
    const { model, requests } = await provider((res) => {
      res.write(partial);
      response = res;
    });
    let response: ServerResponse;
    const types = [];
    for await (const { type } of model({ idleTimeoutMs: 700 }).stream({ messages: [user("hi")] })) {
      types.push(type);
      if (type === "text") await sleep(1000).then(() => response.end(sse(finish())));
    }
    expect([types, requests.length]).toEqual([["text", "done"], 1]);
  });

  test("keeps a finished answer whose connection drops before the usage", async () => {
    const { model, requests } = await provider((res) => res.write(partial + sse(finish()), () => res.destroy()));
    expect((await ask(model())).message.content).toBe("Half");
    expect(requests).toHaveLength(1);
  });

  test("fails with the server's words once the retries are spent", async () => {
    const { model, requests, baseUrl } = await provider(replies(503, { detail: "warming up" }));
    const message = `model "m" at ${baseUrl}: HTTP 503: warming up`;
    await expect(ask(model({ retries: 1 }))).rejects.toMatchObject({ code: "model_unavailable", message });
    expect(requests).toHaveLength(2);
  });

  test.each([
    [fails(429, "slow down", { "retry-after": "3600" }), { retryAfterMs: 3_600_000 }],
    [replies(429, { error: { code: "insufficient_quota" } }), { retryable: false }],
    [fails(401, "bad key"), { message: expect.stringContaining("Check the API key") }],
    [replies(404, ""), { message: expect.stringContaining("/v1") }],
    [fails(400, "bad request"), { code: "model_refused" }],
  ])("does not try again where that cannot help soon (%#)", async (fault, error) => {
    const { model, requests } = await provider(fault);
    await expect(ask(model())).rejects.toMatchObject(error);
    expect(requests).toHaveLength(1);
  });

  test("drops an optional field that the server refuses, and remembers", async () => {
    const { model, requests } = await provider((res, body) => {
      if (body.stream_options) replies(422, { detail: "extra field: stream_options" })(res);
      else if (body.max_tokens) fails(400, "'max_tokens' is not supported. Use 'max_completion_tokens'.")(res);
      else says("Hi")(res);
    });
    const asked = model({ maxOutputTokens: 9 });
    await ask(asked);
    await ask(asked);
    expect(requests.map(({ body }) => body.max_completion_tokens)).toEqual([undefined, undefined, 9, 9]);
  });
});

test("learns a refused field for requests that were already under way", async () => {
  const { model } = await provider((res, body) =>
    (body.stream_options ? fails(400, "stream_options") : says("Hi"))(res),
  );
  const asked = model();
  expect((await Promise.all([ask(asked), ask(asked), ask(asked)])).map(textOf)).toEqual([["Hi"], ["Hi"], ["Hi"]]);
});

describe("stopping", () => {
  test.each([
    ["mid-stream", (res) => res.write(partial)],
    ["before the response", () => {}],
    ["while it honours Retry-After", fails(429, "later", { "retry-after": "59" })],
  ])("throws the signal's reason when aborted %s", async (_name, handler) => {
    const { model, requests } = await provider(handler);
    const controller = new AbortController();
    const outcome = ask(model(), { signal: controller.signal }).catch((error) => error);
    await expect.poll(() => requests).toHaveLength(1);
    controller.abort("enough");
    expect(await outcome).toBe("enough");
    expect(requests).toHaveLength(1);
  });

  test("ends the request when the reader leaves", async () => {
    let closed: Promise<unknown> | undefined;
    const { model } = await provider((res) => {
      closed = once(res, "close");
      res.write(partial);
    });
    for await (const _event of model().stream({ messages: [user("hi")] })) break;
    await expect(closed).resolves.toEqual([]);
  });
});

describe("the fallback", () => {
  test("answers when the model stays unavailable, says so, and spares the next step the wait", async () => {
    const [first, second] = [await provider(cut), await provider(says("Whole"))];
    const model = first.model({ retries: 0, fallback: { baseUrl: second.baseUrl, model: "spare" } });
    const reply = await ask(model);
    expect(textOf(reply)).toEqual(["Half", "reset", "Whole"]);
    expect(reply).toMatchObject({ model: "spare", caveats: [expect.stringContaining('fallback model "spare"')] });
    await ask(model);
    expect([first.requests.length, second.requests.length]).toEqual([1, 2]);
  });

  test("is not asked what the model refused", async () => {
    const { model, requests } = await provider(fails(400, "content_filter"));
    await expect(ask(model({ fallback: { model: "spare" } }))).rejects.toMatchObject({ code: "model_refused" });
    expect(requests).toHaveLength(1);
  });

  test("reports both failures, and then tries the model again", async () => {
    const { model } = await provider(fails(500, "one"), fails(404, "two"), says("Hi"));
    const asked = model({ retries: 0, fallback: { model: "spare" } });
    await expect(ask(asked)).rejects.toThrow(/"m".*one.*"spare".*two/);
    expect((await ask(asked)).model).toBe("m");
  });

  test("cannot be offline mode, or a key with no address", () => {
    const first = { baseUrl: "http://127.0.0.1/v1", model: "m" };
    expect(() => getModel({ ...first, fallback: { provider: "offline" } })).toThrow(/offline/);
    expect(() => getModel({ ...first, fallback: { apiKey: "other" } })).toThrow(/baseUrl/);
  });
});

describe("credentials", () => {
  const secrets = { apiKey: "first-secret", headers: { "X-Team": "team-secret" } };

  test("go to a fallback only at the same address", async () => {
    const [first, second] = [
      await provider(fails(500, "down"), fails(500, "down"), says("Hi")),
      await provider(says("Hi")),
    ];
    await ask(first.model({ ...secrets, retries: 0, fallback: { baseUrl: second.baseUrl, model: "far" } }));
    await ask(first.model({ ...secrets, retries: 0, fallback: { model: "near" } }));
    expect(JSON.stringify(second.requests)).not.toContain("secret");
    expect(first.requests[2]).toMatchObject({
      body: { model: "near" },
      headers: { authorization: "Bearer first-secret", "x-team": "team-secret" },
    });
  });

  test("do not follow a redirect", async () => {
    const second = await provider(says("Hi"));
    const first = await provider(replies(307, "", { location: `${second.baseUrl}/chat/completions` }));
    await expect(ask(first.model(secrets))).rejects.toThrow(/Redirects/);
    expect(second.requests).toEqual([]);
  });

  test("are never taken from the environment", async () => {
    onTestFinished(() => vi.unstubAllEnvs());
    for (const name of ["API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"]) vi.stubEnv(`OPENAI_${name}`, "env-secret");
    vi.stubEnv("OPENAI_CUSTOM_HEADERS", "X-Extra: env-secret");
    const { model, requests } = await provider(says("Hi"));
    await ask(model());
    expect(JSON.stringify(requests)).not.toMatch(/secret|authorization/);
    expect(getModel({}).name).toBe("offline");
  });

  test("stay out of errors, even if the server echoes them", async () => {
    const { model, origin } = await provider(fails(401, "got first-secret, team-secret and query-secret"));
    const baseUrl = `${origin.replace("//", "//me:url-secret@")}/v1?key=query-secret`;
    const error = await ask(model({ ...secrets, baseUrl })).catch((thrown) => thrown);
    expect(error.message).toContain("got [hidden], [hidden] and [hidden]");
    expect(`${error.stack}${error.cause}${JSON.stringify(error)}`).not.toContain("secret");
    expect(() => model({ apiKey: "two\nlines" })).toThrow(/^header "authorization" has a character/);
  });

  test.each([
    ["", {}, "/openai/v1/chat/completions"],
    ["/openai/v1/", { api: "responses" }, "/openai/v1/responses"],
    ["/", { apiVersion: "2024-10-21" }, "/openai/deployments/m/chat/completions?api-version=2024-10-21"],
    ["", { api: "responses", apiVersion: "2025-04-01" }, "/openai/responses?api-version=2025-04-01"],
    [
      "/openai/deployments/d/chat/completions?api-version=2024-10-21",
      { model: undefined },
      "/openai/deployments/d/chat/completions?api-version=2024-10-21",
    ],
  ])("reach Azure at %j with %j", async (path, settings, url) => {
    const { model, origin, requests } = await provider(fails(400, "seen"));
    const azure = model({ provider: "azure", baseUrl: origin + path, apiKey: "azure-key", ...settings });
    await expect(ask(azure)).rejects.toThrow(/seen/);
    expect(requests).toMatchObject([{ url, headers: { "api-key": "azure-key" } }]);
    expect(requests[0].headers.authorization).toBeUndefined();
  });
});

test("names its provider as traces do, also with tools bound", () => {
  const azure = getModel({ baseUrl: "https://x.openai.azure.com", model: "d", apiKey: "k" });
  expect([getModel({ apiKey: "k" }).provider, azure.bindTools([]).provider]).toEqual(["openai", "azure.ai.openai"]);
});
