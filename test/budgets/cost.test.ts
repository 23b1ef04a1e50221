import { defineModel, defineTool, openStore, type Usage } from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, it } from "vitest";
import { describeUsage, formatUsd } from "../../src/console/ui/cost.ts";
import { delta, fails, finish, provider, says, streams } from "../models/provider.ts";
import { anthropic, events, said } from "../models/stand-ins/anthropic.ts";
import { eventsIn, expertWith, startService } from "../service.ts";
import { answers, asksFor, PRICE, projectWith, stallsAfter } from "./provider.ts";

const CACHED = {
  prompt_tokens: 8520,
  completion_tokens: 100,
  prompt_tokens_details: { cached_tokens: 8000, cache_write_tokens: 500 },
  completion_tokens_details: { reasoning_tokens: 60 },
};
const price = { input: 3, output: 15, cachedInput: 0.3, cacheWrite: 3.75 };
const look = defineTool({ name: "look", description: "Looks.", readOnly: true, run: () => "seen" });

async function serve(handlers, model = {}) {
  const server = await provider(...handlers);
  const { "belay.yaml": settings } = projectWith(server.baseUrl, {}, model);
  return startService({ ...settings, experts: [expertWith({ tools: [look] })] });
}

describe("the cost of a run", () => {
  it.each([
    ["OpenAI's", CACHED],
    [
      "a gateway's",
      { prompt_tokens: 20, completion_tokens: 100, cache_read_input_tokens: 8000, cache_creation_input_tokens: 500 },
    ],
  ])("counts each token once, at its own price, from usage in %s form", async (_whose, usage) => {
    const { chat } = await serve([answers("fine", usage)], { price });
    expect((await chat("hi")).body.usage).toMatchObject({
      inputTokens: 8520,
      outputTokens: 100,
      cachedInputTokens: 8000,
      cacheWriteTokens: 500,
      costUsd: 0.005835,
    });
  });

  it("does the same with usage in Anthropic's form", async () => {
    const usage = { cache_read_input_tokens: 8000, cache_creation_input_tokens: 500, output_tokens: 100 };
    const { model } = await anthropic({ content: [said("fine")], usage });
    const { chat } = await startService({ model: model({ price }), experts: [expertWith({})] });
    expect((await chat("hi")).body.usage).toMatchObject({ inputTokens: 8520, costUsd: 0.005835 });
  });

  it("has both replies if the first was a call written as text, and the model was asked again", async () => {
    const { chat } = await serve([answers('<tool_call>{"name": "look", "arguments": {}}</tool_call>'), answers()]);
    expect((await chat("hi")).body.usage).toEqual({ inputTokens: 2000, outputTokens: 200, costUsd: 0.006 });
  });

  it("prices cached tokens as input if they have no price of their own", async () => {
    const { chat } = await serve([answers("fine", CACHED)]);
    expect((await chat("hi")).body.usage.costUsd).toBe(0.01804);
  });

  it("adds up a run's calls, and charges nothing for a request that got an error", async () => {
    const { chat } = await serve([asksFor("look"), fails(503, "busy"), answers()]);
    expect((await chat("hi")).body.usage).toEqual({ inputTokens: 2000, outputTokens: 200, costUsd: 0.006 });
  });

  it("uses the fallback's own price, and says which tokens have none", async () => {
    const second = await provider(answers());
    const fallback = { baseUrl: second.baseUrl, model: "second" };
    const handlers = [asksFor("look"), fails(503, "down")];
    const priced = await serve(handlers, { retries: 0, fallback: { ...fallback, price: { input: 20, output: 100 } } });
    expect((await priced.chat("hi")).body.usage).toEqual({ inputTokens: 2000, outputTokens: 200, costUsd: 0.033 });
    const unpriced = await serve(handlers, { retries: 0, fallback });
    expect((await unpriced.chat("hi")).body.usage).toMatchObject({ costUsd: 0.003, unpricedTokens: 1100 });
  });

  it("estimates the tokens that a provider does not report, and marks them", async () => {
    const { chat } = await serve([says("x".repeat(300))]);
    const { usage } = (await chat("y".repeat(3000))).body;
    expect(usage).toMatchObject({ outputTokens: 100, estimatedTokens: usage.inputTokens + 100 });
    expect(usage.inputTokens).toSatisfy((tokens) => tokens > 1000 && tokens < 1300);
    expect(usage.costUsd).toBeCloseTo((usage.inputTokens * 2 + 1000) / 1e6, 9);
  });

  it("counts an attempt that was cut in the middle of its text, beside the one that answered", async () => {
    const { chat } = await serve([streams(delta({ content: "x".repeat(300) })), answers()]);
    expect((await chat("hi")).body.usage).toMatchObject({ outputTokens: 200, estimatedTokens: expect.any(Number) });
  });

  it.each([
    ["in its reasoning", streams(delta({ reasoning_content: "x".repeat(3000) })), 1000],
    ["in a <think> tag", streams(delta({ content: `<think>${"x".repeat(2993)}` })), 1000],
    ["in a call", streams(delta({ tool_calls: [{ function: { name: "look", arguments: "x".repeat(2996) } }] })), 1000],
    ["by a stall before any text", stallsAfter(""), 0],
  ])("counts an attempt that was cut %s", async (_where, cut, written) => {
    const { chat } = await serve([cut, answers()], { idleTimeoutMs: written ? 60_000 : 500 });
    const { inputTokens, outputTokens, estimatedTokens } = (await chat("y".repeat(3000))).body.usage;
    expect([inputTokens > 2000, outputTokens]).toEqual([true, 100 + written]);
    expect(estimatedTokens).toBe(inputTokens - 1000 + written);
  });

  it("counts what Anthropic had reported of a stream that was then cut, and its thinking", async () => {
    const usage = { input_tokens: 20, cache_read_input_tokens: 8000, output_tokens: 1 };
    const begun = events(
      { type: "message_start", message: { usage } },
      { type: "content_block_start", index: 0, content_block: { type: "thinking", thinking: "" } },
      { type: "content_block_delta", index: 0, delta: { type: "thinking_delta", thinking: "x".repeat(3000) } },
    );
    const { model } = await anthropic((res) => res.end(begun));
    const { chat } = await startService({ model: model({ price, retries: 0 }), experts: [expertWith({})] });
    expect((await chat("hi")).body.usage).toMatchObject({ inputTokens: 8020, outputTokens: 1000, costUsd: 0.01746 });
  });

  it("charges nothing for a stream that holds only an error", async () => {
    const { chat } = await serve([streams({ error: { message: "busy" } }), answers()]);
    expect((await chat("hi")).body.usage).toEqual({ inputTokens: 1000, outputTokens: 100, costUsd: 0.003 });
  });

  it("counts what was reported of a reply that reasoned far beyond its reservation and never answered", async () => {
    const usage = { prompt_tokens: 50, completion_tokens: 30_000 };
    const { chat } = await serve([streams({ ...finish("length"), usage }, "[DONE]")]);
    expect((await chat("hi")).body.usage).toEqual({ inputTokens: 50, outputTokens: 30_000, costUsd: 0.3001 });
  });

  it("counts a reply that spent all of its output without answering", async () => {
    const { chat } = await serve([streams(finish("length"), "[DONE]")], { maxOutputTokens: 700 });
    const { error, usage } = (await chat("hi")).body;
    expect([error.code, usage]).toMatchObject([
      "model_refused",
      { outputTokens: 700, estimatedTokens: expect.any(Number) },
    ]);
  });

  it("estimates a stream that is cancelled before its usage arrives", async () => {
    const { open, post, get } = await serve([stallsAfter("x".repeat(300))]);
    const body = { message: "y".repeat(3000), threadId: "t", stream: true };
    let text = "";
    let usage: Usage | undefined;
    for await (const chunk of (await open("POST", "/api/v1/experts/probe/chat", body)).body) {
      text += Buffer.from(chunk);
      if (text.includes("text.delta")) usage ??= (await post("/threads/t/cancel")).body.usage;
    }
    expect(usage).toMatchObject({ outputTokens: 100, estimatedTokens: expect.any(Number) });
    expect(usage.inputTokens).toBeGreaterThan(1000);
    expect(eventsIn(text).at(-1)).toMatchObject({ status: "cancelled", usage });
    expect((await get("/kpi")).body.total.costUsd).toBe(usage.costUsd);
  });

  it("prices a model of the user's own, and survives garbled usage", async () => {
    const reports = [
      { inputTokens: 1000, outputTokens: 100 },
      { inputTokens: Number.NaN, outputTokens: -5 },
      undefined,
    ];
    const model = defineModel({
      name: "own",
      price: PRICE,
      async *stream() {
        yield { type: "done", model: "own", message: { role: "assistant", content: "sixsix" }, usage: reports.shift() };
      },
    });
    const { chat } = await startService({ model, experts: [expertWith({})] });
    expect((await chat("hi")).body.usage).toEqual({ inputTokens: 1000, outputTokens: 100, costUsd: 0.003 });
    for (const _ of [1, 2])
      expect((await chat("hi")).body.usage).toMatchObject({ outputTokens: 2, estimatedTokens: expect.any(Number) });
  });

  it("is left out, with no reservation in the log, if there is no price and no budget", async () => {
    const store = await openStore({ file: ":memory:" });
    const { chat, get, belay } = await startService({ store, model: scriptedModel(["hi"]), experts: [expertWith({})] });
    expect((await chat("hi", { threadId: "t" })).body.usage).toEqual({ inputTokens: 1, outputTokens: 1 });
    expect(await store.read({ tenant: "local", threadId: "t" }, { type: "model.started" })).toEqual([]);
    expect(JSON.stringify((await get("/kpi")).body)).not.toMatch(/costUsd|today/);
    await belay.close().then(() => store.close());
  });
});

describe("where cost is shown", () => {
  it("is in the OpenAI face, with the details of usage", async () => {
    const { request } = await serve([answers("fine", CACHED)], { price });
    const ask = { model: "probe", messages: [{ role: "user", content: "hi" }] };
    const usage = {
      prompt_tokens: 8520,
      completion_tokens: 100,
      total_tokens: 8620,
      prompt_tokens_details: { cached_tokens: 8000 },
      completion_tokens_details: { reasoning_tokens: 60 },
    };
    const { body } = await request("POST", "/v1/chat/completions", ask);
    expect([body.usage, body.belay.costUsd]).toEqual([usage, 0.005835]);
    const stream = { ...ask, stream: true, stream_options: { include_usage: true } };
    expect((await request("POST", "/v1/chat/completions", stream)).events.at(-1).usage).toEqual(usage);
  });

  it("is in the KPI route, the KPI tool and the metrics, also after its thread is deleted", async () => {
    const server = await provider(fails(503, "busy"), answers("fine", CACHED));
    const { chat, get, request } = await startService({
      files: {
        ...projectWith(server.baseUrl, {}, { price }),
        "mcp-config/kpi.json": { mcpServers: { kpi: { builtin: "kpi" } } },
        "experts/analyst.yaml": { name: "analyst", prompt: "Hi", mcpServers: ["kpi"], model: "unpriced" },
      },
      models: { unpriced: { baseUrl: (await provider(asksFor("kpi__runs"), answers())).baseUrl, model: "u" } },
    });
    for (const threadId of ["kept", "deleted"]) await chat("hi", { threadId });
    expect((await request("DELETE", "/api/v1/threads/deleted")).status).toBeLessThan(300);
    const figures = { costUsd: 0.01167, cachedInputTokens: 16_000, reasoningTokens: 120 };
    expect((await chat("hi", {}, "analyst")).body.toolCalls[0].data).toMatchObject({ ...figures, groups: [figures] });
    const { total, byExpert } = (await get("/kpi")).body;
    expect(total).toMatchObject({ ...figures, runs: 3, unpricedRuns: 1 });
    expect(byExpert.map(({ costUsd }) => costUsd)).toEqual([undefined, 0.01167]);
    expect((await request("GET", "/metrics")).text.split("\n")).toEqual(
      expect.arrayContaining([
        'belay_model_calls_total{expert="probe",model="m"} 2',
        'belay_cost_usd_total{expert="probe",model="m"} 0.01167',
        'belay_token_parts_total{expert="probe",model="m",type="cached_input"} 16000',
        'belay_token_parts_total{expert="probe",model="m",type="cache_write"} 1000',
        'belay_token_parts_total{expert="probe",model="m",type="reasoning"} 120',
      ]),
    );
  });

  it("is worded for the console so that no cost looks like none", () => {
    expect([0, 0.000004, 0.0123, 0.5, 1234.5].map(formatUsd)).toEqual([
      "$0.00",
      "$0.000004",
      "$0.012",
      "$0.50",
      "$1,234.50",
    ]);
    const usage = { inputTokens: 8520, outputTokens: 100, cachedInputTokens: 8000, costUsd: 0.005835 };
    expect(describeUsage(usage)).toBe("8,620 tokens (8,000 cached) · $0.0058");
    expect(describeUsage({ inputTokens: 5, outputTokens: 0, estimatedTokens: 5 })).toBe("about 5 tokens");
  });
});
