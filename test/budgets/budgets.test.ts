import { join } from "node:path";
import { agentTool, defineTool, openStore } from "belay";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { MODEL_CALLS } from "../../src/core/ports.ts";
import { expectWhole, gate } from "../harness.ts";
import { fails, provider } from "../models/provider.ts";
import { spawnService } from "../process.ts";
import { expertWith, projectFolder, startService } from "../service.ts";
import { answers, asksFor, heldProvider, projectWith, stallsAfter } from "./provider.ts";

const look = defineTool({ name: "look", description: "Looks.", readOnly: true, run: () => "seen" });
const STOPPED = { status: "failed", error: { code: "budget_exceeded" } };

async function serve({ baseUrl }, budgets, { model = {}, expert = {}, ...options } = {}) {
  const { "belay.yaml": settings } = projectWith(baseUrl, budgets, model);
  const service = await startService({ ...settings, experts: [expertWith({ tools: [look], ...expert })], ...options });
  const entries = async (threadId: string) => {
    const store = await openStore({ file: join(service.dir, ".belay/belay.db"), readOnly: true });
    return store.read({ tenant: "local", threadId }).finally(() => store.close());
  };
  return { ...service, entries, spent: async () => (await service.get("/kpi")).body.today.spent };
}

describe("a run's budget", () => {
  it.each([
    [
      { tokens: 3000 },
      /budgets\.run\.tokens\): of 3,000 tokens, 2,200 tokens had been used.*"m" needs about 1,\d+ tokens/,
    ],
    [{ usd: 0.015 }, /budgets\.run\.usd\): of \$0\.015, \$0\.006 had been used.*"m" needs about \$0\.01\d+/],
  ])("of %o stops the run before the call that would pass it, and the thread goes on", async (run, message) => {
    const server = await provider(asksFor("look"), asksFor("look", { again: true }), answers());
    const { chat, entries } = await serve(server, { run });
    const { body } = await chat("hi", { threadId: "t" });
    expect(body).toMatchObject({ ...STOPPED, usage: { inputTokens: 2000, outputTokens: 200, costUsd: 0.006 } });
    expect([body.error.message, server.requests.length]).toEqual([expect.stringMatching(message), 2]);
    expect((await chat("go on", { threadId: "t" })).body).toMatchObject({ status: "completed", answer: "fine" });
    expectWhole(await entries("t"));
  });

  it("reserves maxOutputTokens in place of 1,000, and the request as it was cut to fit the window", async () => {
    const server = await provider(answers());
    const budgets = { run: { tokens: 900 } };
    expect((await (await serve(server, budgets)).chat("hi")).body).toMatchObject(STOPPED);
    const { chat } = await serve(server, budgets, {
      model: { maxOutputTokens: 50, contextTokens: 800, compaction: false },
    });
    for (let turn = 0; turn < 6; turn++)
      expect((await chat("x".repeat(900), { threadId: "t" })).body.status).toBe("completed");
  });

  it("includes a sub-agent, whose stop ends the whole run although the parent's next call would fit", async () => {
    const server = await provider(asksFor("helper", { message: "x".repeat(6000) }), answers());
    const helper = expertWith({
      name: "helper",
      model: { baseUrl: server.baseUrl, model: "big", maxOutputTokens: 9000 },
    });
    const { chat, entries } = await serve(
      server,
      { run: { tokens: 9000 } },
      { expert: { tools: [agentTool(helper)] } },
    );
    const { body } = await chat("hi", { threadId: "t" });
    expect(body).toMatchObject({ ...STOPPED, toolCalls: [{ name: "helper", outcome: "error" }] });
    expect([body.error.message, server.requests.length]).toEqual([expect.stringContaining('"big"'), 1]);
    expectWhole(await entries("t"));
  });

  it("adds a sub-agent's cost to the run's and the day's", async () => {
    const server = await provider(asksFor("helper", { message: "look" }), answers());
    const tools = [agentTool(expertWith({ name: "helper" }))];
    const { chat, spent } = await serve(server, { tenantPerDay: { usd: 1 } }, { expert: { tools } });
    expect((await chat("hi")).body.usage.costUsd).toBe(0.009);
    expect(await spent()).toEqual({ tokens: 3300, usd: 0.009 });
  });

  it("includes summaries, and stops a run whose summary leaves no room for its answer", async () => {
    const isSummary = ({ messages }) => messages[0].content.startsWith("You write the summary");
    const usage = { prompt_tokens: 4000, completion_tokens: 100 };
    const server = await provider((res, body) => (isSummary(body) ? answers("It was long.", usage) : answers())(res));
    /** Adds to a thread until a run has written a summary, and gives that run's reply. */
    const summarisedWith = async (budgets) => {
      const service = await serve(server, budgets, { model: { contextTokens: 2000, maxOutputTokens: 100 } });
      for (let turn = 0; turn < 20; turn++) {
        server.requests.length = 0;
        const { body } = await service.chat("x".repeat(700), { threadId: "t" });
        const summaries = server.requests.filter(({ body }) => isSummary(body)).length;
        if (summaries > 0) return { ...service, body, summaries, turn };
      }
      expect.fail("nothing was summarised");
    };
    const roomy = await summarisedWith({ tenantPerDay: { tokens: 100_000 } });
    const tokens = roomy.summaries * 4100 + 1100;
    expect(roomy.body.usage.inputTokens + roomy.body.usage.outputTokens).toBe(tokens);
    expect((await roomy.spent()).tokens).toBe(roomy.turn * 1100 + tokens);

    const tight = await summarisedWith({ run: { tokens: 4200 } });
    expect(tight.body).toMatchObject({ ...STOPPED, usage: { inputTokens: 4000 }, gaps: [] });
    expect(server.requests).toHaveLength(1);
  });

  it("counts what was used before a pause", async () => {
    const write = defineTool({ name: "write", description: "Writes.", approval: true, run: () => "done" });
    const server = await provider(asksFor("write"), answers());
    const { chat, post } = await serve(server, { run: { tokens: 2000 } }, { expert: { tools: [write] } });
    const [{ id }] = (await chat("hi", { threadId: "t" })).body.interrupts;
    const { body } = await post("/threads/t/resume", { answers: { [id]: { approved: true } } });
    expect(body).toMatchObject({ ...STOPPED, toolCalls: [{ name: "write", outcome: "ok" }] });
  });

  it("reserves for the fallback at its own price, and takes no refusal for an outage", async () => {
    const [first, second] = [await provider(fails(503, "down")), await provider(answers())];
    const fallback = { baseUrl: second.baseUrl, model: "dear", price: { input: 200, output: 1000 } };
    const { body } = await (await serve(first, { run: { usd: 0.5 } }, { model: { retries: 0, fallback } })).chat("hi");
    expect(body).toMatchObject({ ...STOPPED, usage: { costUsd: 0 } });
    expect(body.error.message).toMatch(/^the run stopped for its own budget.*"dear"/);

    const cheap = { ...fallback, price: { input: 0, output: 0 } };
    const refused = await serve(first, { run: { usd: 0.001 } }, { model: { fallback: cheap } });
    expect((await refused.chat("hi")).body).toMatchObject(STOPPED);
    expect([first.requests.length, second.requests.length]).toEqual([1, 0]);
  });

  it("is 429 on the OpenAI face, and counts as a failure in the metrics", async () => {
    const { request } = await serve(await provider(answers()), { run: { tokens: 0 } });
    const ask = { model: "probe", messages: [{ role: "user", content: "hi" }] };
    const { status, body, headers } = await request("POST", "/v1/chat/completions", ask);
    expect([status, body.error.code, headers.get("x-should-retry")]).toEqual([429, "budget_exceeded", "false"]);
    expect((await request("GET", "/metrics")).text).toContain(
      'failures_total{expert="probe",code="budget_exceeded"} 1',
    );
  });
});

describe("a budget in dollars", () => {
  it("names each model that has no price at the start, and does not ask it", async () => {
    const server = await provider(answers());
    const model = { price: undefined, fallback: { model: "second" } };
    const { belay, chat } = await serve(server, { tenantPerDay: { usd: 5 } }, { model });
    expect(belay.problems).toMatchObject([
      { code: "missing_price", message: expect.stringMatching(/but the model "default" has no price.*"probe"/) },
      { code: "missing_price", message: expect.stringContaining('the fallback of the model "default"') },
    ]);
    const { body } = await chat("hi");
    expect(body).toMatchObject(STOPPED);
    expect([body.error.message, server.requests]).toEqual([expect.stringContaining('"m" has no price'), []]);
  });

  it("lets offline mode and a model whose price is 0 answer", async () => {
    const budgets = { run: { usd: 0 } };
    const free = await serve(await provider(answers()), budgets, { model: { price: { input: 0, output: 0 } } });
    for (const { belay, chat } of [free, await startService({ budgets, experts: [expertWith({})] })])
      expect([belay.problems, (await chat("hi")).body.status]).toEqual([[], "completed"]);
  });
});

describe("a tenant's budget for the day", () => {
  it("lets one of ten runs that start together ask the model, if there is room for one", async () => {
    const server = await heldProvider();
    const { chat, spent } = await serve(server, { tenantPerDay: { tokens: 2000 } });
    let ended = 0;
    const ask = () => chat("hi").finally(() => ++ended === 9 && server.release());
    const replies = (await Promise.all(Array.from({ length: 10 }, ask))).map(({ body }) => body);
    expect(replies.map(({ error }) => error?.code).sort()).toEqual([...Array(9).fill("budget_exceeded"), undefined]);
    expect(replies.find(({ error }) => error).error.message).toMatch(/budgets\.tenantPerDay\.tokens.*00:00 UTC/);
    expect([server.requests.length, await spent()]).toEqual([1, { tokens: 1100, usd: 0.003 }]);
  });

  it("is each tenant's own, outlasts a deleted thread, and begins again at midnight", async () => {
    const apiKeys = ["acme", "other"].map((tenant) => ({ key: tenant.repeat(5), tenant, user: "ann" }));
    const { as } = await serve(await provider(answers()), { tenantPerDay: { tokens: 2000 } }, { auth: { apiKeys } });
    const [acme, other] = apiKeys.map(({ key }) => as(key));
    expect((await acme.chat("hi", { threadId: "t" })).body.status).toBe("completed");
    expect((await acme.request("DELETE", "/api/v1/threads/t")).status).toBeLessThan(300);
    expect((await acme.chat("hi", { threadId: "t" })).body).toMatchObject(STOPPED);
    expect((await other.chat("hi")).body.status).toBe("completed");
    nextDay();
    expect((await acme.chat("hi", { threadId: "t" })).body.status).toBe("completed");
  });

  it("counts a call that runs past midnight for the day on which it began", async () => {
    const server = await heldProvider();
    const { chat, spent } = await serve(server, { tenantPerDay: { tokens: 9000 } });
    const reply = chat("hi");
    await expect.poll(() => server.requests.length).toBe(1);
    nextDay();
    server.release();
    await reply;
    expect(await spent()).toEqual({ tokens: 0, usd: 0 });
    vi.useRealTimers();
    expect(await spent()).toEqual({ tokens: 1100, usd: 0.003 });
  });

  it("gets back what was reserved for a request that failed, and most of that for one that was cancelled", async () => {
    const server = await provider(fails(401, "no"), stallsAfter(""));
    const { chat, post, spent } = await serve(server, { tenantPerDay: { tokens: 2000 } });
    expect((await chat("hi")).body.error.code).toBe("model_unavailable");
    expect(await spent()).toEqual({ tokens: 0, usd: 0 });
    await chat("hi", { threadId: "t", background: true });
    await expect.poll(() => server.requests.length).toBe(2);
    expect((await spent()).tokens).toBeGreaterThan(1000);
    const { usage } = (await post("/threads/t/cancel")).body;
    expect(usage).toMatchObject({ outputTokens: 0, estimatedTokens: expect.any(Number) });
    expect(await spent()).toEqual({ tokens: usage.inputTokens, usd: usage.costUsd });
  });

  it("keeps the entries that were to be written along with a refused reservation", async () => {
    const usage = { inputTokens: 7, outputTokens: 3 };
    const early = { model: (_call, ctx, next) => MODEL_CALLS.of(ctx).logUsage("cache", usage) ?? next() };
    const expert = { middleware: [early] };
    const { chat } = await serve(await provider(answers()), { tenantPerDay: { tokens: 10 } }, { expert });
    expect((await chat("hi")).body).toMatchObject({ ...STOPPED, usage });
  });

  it("follows a reload", async () => {
    const { baseUrl } = await provider(answers());
    const { chat, write, belay } = await startService({
      files: projectWith(baseUrl, { tenantPerDay: { tokens: 10 } }),
    });
    expect((await chat("hi")).body).toMatchObject(STOPPED);
    write("belay.yaml", projectWith(baseUrl, { tenantPerDay: { tokens: 2000 } })["belay.yaml"]);
    await belay.reload();
    expect((await chat("hi")).body.status).toBe("completed");
  });
});

describe("after kill -9 in the middle of a call", () => {
  async function killedWith(budgets: object) {
    const asked = gate();
    const checked = gate();
    // As it starts, the command asks for the list of models.
    const listing = (res) => res.end("{}", checked.open);
    const server = await provider(listing, () => asked.open(), answers());
    const { dir } = projectFolder(projectWith(server.baseUrl, budgets));
    const killed = await spawnService(dir);
    await checked.opened;
    const { runId } = (await killed.chat("hi", { background: true })).body;
    await asked.opened;
    await killed.kill();
    const { get } = await startService({ dir });
    return { server, get, reply: (await get(`/runs/${runId}/events`)).events.at(-1) };
  }

  it.each(["run", "tenantPerDay"])("the lost call still counts against budgets.%s", async (name) => {
    const { server, reply } = await killedWith({ [name]: { tokens: 2000 } });
    expect(reply).toMatchObject({ ...STOPPED, usage: { outputTokens: 1000, estimatedTokens: expect.any(Number) } });
    expect(server.requests.filter(({ body }) => body)).toHaveLength(1);
  });

  it("the run goes on if there is room, and its cost has both calls", async () => {
    const { get, reply } = await killedWith({ tenantPerDay: { usd: 1 } });
    expect(reply).toMatchObject({
      status: "completed",
      usage: { outputTokens: 1100, estimatedTokens: expect.any(Number) },
    });
    expect((await get("/kpi")).body.today.spent.usd).toBe(reply.usage.costUsd);
  });
});

it.each([
  ["budgets:", /budgets/],
  ["budgets:\n  run:", /budgets\.run/],
  ["budgets:\n  run: {}", /needs tokens, usd or both/],
  ["budgets:\n  run:\n    tokens: 5\n    usd:", /budgets\.run\.usd/],
  ["budgets:\n  run: { usd: -1 }", /budgets\.run\.usd/],
  ["budgets:\n  tenantPerday: { usd: 1 }\n  day: { usd: 1 }", /day/],
])("refuses %j, which would set no limit", async (yaml, message) => {
  await expect(startService({ files: { "belay.yaml": yaml } })).rejects.toThrow(message);
});

function nextDay() {
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 86_400_000, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
}
