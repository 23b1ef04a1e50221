import { defineModel, defineTool, MCPRuntime, openStore, type Store } from "belay";
import { testMcpServer } from "belay/testing";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { expectWhole, gate, plan, planningModel } from "../harness.ts";
import { eventsIn, expertWith, startService } from "../service.ts";

const ask = (name: string, args = {}) => plan([{ name, arguments: args }]);
const t = { threadId: "t" };

/** `slow` is a write that ends when the test lets it; `drop` needs approval. */
async function setUp(options: Parameters<typeof startService>[0] = {}, approval: object = {}) {
  const [began, release] = [gate(), gate()];
  const slow = vi.fn(() => began.open() ?? release.opened.then(() => "slow done"));
  const drop = vi.fn(() => "dropped");
  const tools = [
    defineTool({ name: "slow", description: "", run: slow }),
    defineTool({ name: "drop", description: "", approval, run: drop }),
    defineTool({ name: "big", description: "", readOnly: true, run: () => ({ rows: "x".repeat(70_000) }) }),
  ];
  const model = planningModel();
  const service = await startService({ experts: [expertWith({ model, tools })], ...options });
  const said = async () =>
    (await service.get("/threads/t/messages")).body.messages
      .filter(({ role }) => role === "user")
      .map(({ content }) => content);
  return { ...service, began: began.opened, release: release.open, slow, drop, model, said };
}

describe("chat", () => {
  it("answers through a real MCP server, recovering from an expired token and session in the same turn", async () => {
    const server = await testMcpServer({ auth: true, tools: { ticket: { run: () => ({ id: 7 }) } } });
    onTestFinished(() => server.stop());
    const probe = expertWith(({ settings }) => ({
      model: planningModel(),
      mcp: new MCPRuntime(settings, { servers: ["ops"] }),
    }));
    const { chat, get } = await startService({ experts: [probe], mcpServers: { ops: server.entry } });
    server.expireTokens();
    server.expireSessions();
    const { body } = await chat(ask("ops__ticket"));
    expect(body).toEqual({
      threadId: expect.any(String),
      runId: expect.any(String),
      status: "completed",
      answer: 'saw: {"id":7}',
      toolCalls: [
        {
          id: expect.any(String),
          name: "ops__ticket",
          server: "ops",
          arguments: {},
          outcome: "ok",
          attempts: expect.any(Number),
          durationMs: expect.any(Number),
          data: { id: 7 },
        },
      ],
      gaps: [],
      interrupts: [],
      usage: { inputTokens: 4, outputTokens: 3 },
    });
    expect(server.calls).toHaveLength(1);
    expect((await get(`/runs/${body.runId}`)).body).toEqual(body);

    await server.stop();
    const down = (await chat(ask("ops__ticket"))).body;
    expect(down.toolCalls).toMatchObject([{ outcome: "unavailable" }]);
    expect(down.gaps).toContainEqual({
      kind: "server_down",
      server: "ops",
      reason: expect.stringContaining("refused"),
    });
  });

  it("streams named events, with ids on the logged ones, and the reply last", async () => {
    const { chat, get } = await setUp();
    const { text, events, headers } = await chat(ask("big"), { stream: true });
    expect(headers.get("content-type")).toContain("text/event-stream");
    expect([...new Set(events.map(({ type }) => type))]).toEqual([
      "run.started",
      "message",
      "tool.started",
      "tool.finished",
      "text.delta",
      "run.finished",
    ]);
    for (const { seq, type } of events) expect(text).toContain(`${seq ? `id: ${seq}\n` : "\n\n"}event: ${type}\n`);
    const { runId, toolCalls } = events.at(-1);
    expect(events.at(-1)).toMatchObject((await get(`/runs/${runId}`)).body);
    expect(toolCalls).toMatchObject([{ dataOmitted: true }]);
    expect((await get(`/runs/${runId}/tool-calls/${toolCalls[0].id}`)).body.data.rows).toHaveLength(70_000);
  });

  it("goes on when its client leaves, and picks the stream up from Last-Event-ID", async () => {
    const { open, get, began, release } = await setUp();
    const leave = new AbortController();
    const first = await open(
      "POST",
      "/api/v1/experts/probe/chat",
      { message: ask("slow"), stream: true },
      { signal: leave.signal },
    );
    const runId = first.headers.get("x-run-id");
    await began;
    leave.abort();
    const second = await open("GET", `/api/v1/runs/${runId}/events`, undefined, { headers: { "last-event-id": "3" } });
    release();
    const logged = eventsIn(await second.text()).filter(({ seq }) => seq);
    expect(logged.at(-1)).toMatchObject({ status: "completed", answer: "saw: slow done" });
    expect(logged).toEqual((await get(`/runs/${runId}/events`)).events.filter(({ seq }) => seq > 3));
    expect((await get(`/runs/${runId}/events?after=${logged.at(-1).seq}`)).events).toEqual([]);
  });

  it("keeps a silent stream alive", async () => {
    const { open, release } = await setUp();
    vi.useFakeTimers({ toFake: ["setInterval"] });
    onTestFinished(() => void vi.useRealTimers());
    const response = await open("POST", "/api/v1/experts/probe/chat", { message: ask("slow"), stream: true });
    vi.advanceTimersByTime(25_000);
    release();
    expect((await response.text()).match(/^: keep-alive$/gm)).toHaveLength(2);
  });

  it("gives a late reader the text that is being written", async () => {
    const [written, finish] = [gate(), gate()];
    const model = defineModel({
      name: "slow",
      async *stream() {
        yield { type: "text", text: "so " };
        yield { type: "text", text: "far" };
        written.open();
        await finish.opened;
        yield {
          type: "done",
          model: "slow",
          usage: { inputTokens: 0, outputTokens: 0 },
          message: { role: "assistant", content: "so far" },
        };
      },
    });
    const { open } = await startService({ experts: [expertWith({ model })] });
    const first = await open("POST", "/api/v1/experts/probe/chat", { message: "go", stream: true });
    await written.opened;
    const late = await open("GET", `/api/v1/runs/${first.headers.get("x-run-id")}/events`);
    finish.open();
    expect(eventsIn(await late.text()).slice(2, 5)).toMatchObject([
      { type: "text.reset" },
      { text: "so far" },
      { type: "message" },
    ]);
  });

  it("gives a repeat of an Idempotency-Key the first run, at once or later, and refuses another use of it", async () => {
    const { post, slow, began, release } = await setUp();
    const send = (message = ask("slow")) =>
      post("/experts/probe/chat", { message }, { headers: { "idempotency-key": "k1" } });
    const together = Promise.all([send(), send(), send()]);
    await began;
    release();
    const replies = [...(await together), await send()];
    for (const { body } of replies) expect(body).toEqual(replies[0]?.body);
    expect(slow).toHaveBeenCalledOnce();
    expect(await send("something else")).toMatchObject({ status: 422, body: { code: "idempotency_mismatch" } });
  });

  it("keeps threads across a restart, lists and pages them, and deletes them whole", async () => {
    const first = await setUp();
    const { runId } = (await first.chat("one", t)).body;
    await first.chat("other thread");
    await first.belay.close();
    const { chat, get, request, model } = await setUp({ dir: first.dir });
    await chat("two", t);
    expect(model.requests[0]?.messages).toHaveLength(3);

    const page = (await get("/threads/t/messages?limit=3")).body;
    expect(page.messages[0]).toEqual({
      author: "local",
      id: expect.any(String),
      role: "user",
      content: "one",
      createdAt: expect.any(String),
      runId,
    });
    expect((await get(`/threads/t/messages?cursor=${page.nextCursor}`)).body).toEqual({
      messages: [expect.objectContaining({ role: "assistant" })],
    });
    const threads = (await get("/threads?limit=1")).body;
    expect(threads.threads).toMatchObject([{ id: "t", title: "one", status: "completed" }]);
    expect((await get(`/threads?cursor=${threads.nextCursor}`)).body.threads).toMatchObject([
      { title: "other thread" },
    ]);

    expect((await request("DELETE", "/api/v1/threads/t")).status).toBe(204);
    for (const path of ["/threads/t", "/threads/t/messages", `/runs/${runId}`])
      expect((await get(path)).status).toBe(404);
    await chat("anew", t);
    expect(model.requests.at(-1)?.messages).toHaveLength(1);
  });
});

describe("a busy thread", () => {
  it("queues a message, shows it as waiting, and can refuse one", async () => {
    const { chat, get, began, release, said } = await setUp();
    const first = chat(ask("slow"), t);
    await began;
    const second = chat("second", t);
    await expect
      .poll(async () => (await get("/threads/t")).body.openRuns)
      .toMatchObject([{ status: "running" }, { status: "queued", messages: [{ content: "second" }] }]);
    expect(await chat("third", { ...t, onBusy: "reject" })).toMatchObject({
      status: 409,
      body: { code: "thread_busy" },
    });
    release();
    expect([(await first).body.status, (await second).body.status]).toEqual(["completed", "completed"]);
    expect(await said()).toEqual([ask("slow"), "second"]);
  });

  it.each(["route", "onBusy"])("is cancelled through the %s, with its write marked unknown", async (how) => {
    const { chat, post, began } = await setUp();
    const first = chat(ask("slow"), t);
    await began;
    if (how === "route") expect((await post("/threads/t/cancel")).body.cancelled).toBe(true);
    expect((await chat("next", { ...t, onBusy: "cancel" })).body.status).toBe("completed");
    expect((await first).body).toMatchObject({ status: "cancelled", toolCalls: [{ outcome: "unknown" }] });
    expect((await post("/threads/t/cancel")).body).toEqual({ threadId: "t", cancelled: false });
  });

  it("is cancelled by its deletion, and leaves nothing behind", async () => {
    const { chat, get, request, began, release } = await setUp();
    const first = chat(ask("slow"), t);
    await began;
    await request("DELETE", "/api/v1/threads/t");
    release();
    expect((await first).body.status).toBe("cancelled");
    expect((await get("/threads")).body.threads).toEqual([]);
  });
});

describe("a paused run", () => {
  const approve = (id: string) => ({ answers: { [id]: { approved: true } } });

  it("waits in the inbox across a restart, and runs once for two approvals at once", async () => {
    const first = await setUp();
    const [{ id }] = (await first.chat(ask("drop"), t)).body.interrupts;
    await first.belay.close();
    const { get, post, drop } = await setUp({ dir: first.dir });
    expect((await get("/interrupts")).body.interrupts).toMatchObject([
      { id, threadId: "t", toolCall: { name: "drop" } },
    ]);
    expect(await post("/threads/t/resume", { answers: { [id]: "yes" } })).toMatchObject({
      status: 400,
      body: { field: `answers.${id}` },
    });
    expect((await post("/threads/t/resume", approve("int_other"))).status).toBe(404);
    const replies = await Promise.all([1, 2].map(() => post("/threads/t/resume", approve(id))));
    expect(replies.map(({ status }) => status).sort()).toEqual([200, 409]);
    expect(drop).toHaveBeenCalledOnce();
    expect((await get("/interrupts")).body.interrupts).toEqual([]);
  });

  it("is denied by a new message, after which an approval comes too late", async () => {
    const { chat, post, drop, model } = await setUp();
    const [{ id }] = (await chat(ask("drop"), t)).body.interrupts;
    await chat("use staging instead", t);
    expect(model.requests.at(-1)?.messages.slice(2)).toMatchObject([
      { outcome: "denied" },
      { content: "use staging instead" },
    ]);
    expect(await post("/threads/t/resume", approve(id))).toMatchObject({
      status: 409,
      body: { code: "already_settled" },
    });
    expect(drop).not.toHaveBeenCalled();
  });

  it("is not denied by a message that was queued before the pause", async () => {
    const { chat, get, post, began, release } = await setUp();
    const first = chat(plan([{ name: "slow" }], [{ name: "drop" }]), t);
    await began;
    const second = chat("second", t);
    await expect.poll(async () => (await get("/threads/t")).body.openRuns).toHaveLength(2);
    release();
    const [{ id }] = (await first).body.interrupts;
    expect((await post("/threads/t/resume", { ...approve(id), stream: true })).events.at(-1).answer).toContain(
      "dropped",
    );
    expect((await second).body.status).toBe("completed");
  });

  it("is denied when its question expires, and goes on by itself", async () => {
    const { chat, get, drop } = await setUp({}, { expiresInMs: 1 });
    const { runId } = (await chat(ask("drop"), t)).body;
    await expect
      .poll(async () => (await get(`/runs/${runId}`)).body)
      .toMatchObject({ status: "completed", answer: expect.stringContaining("expired") });
    expect(drop).not.toHaveBeenCalled();
  });
});

describe("the service", () => {
  it("lets a write in flight finish as it shuts down, and finishes the run and its queue at the next start", async () => {
    const first = await setUp({ drainMs: 5000 });
    const waiting = [first.chat(ask("slow"), t)];
    await first.began;
    waiting.push(first.chat("queued", t));
    await expect.poll(async () => (await first.get("/threads/t")).body.openRuns).toHaveLength(2);
    const closed = first.belay.close();
    expect((await first.request("GET", "/readyz")).status).toBe(503);
    expect(await first.chat("too late")).toMatchObject({ status: 503, body: { code: "shutting_down" } });
    first.release();
    await closed;
    const [written, queued] = await Promise.all(waiting);
    expect(queued).toMatchObject({ status: 503, body: { runId: expect.any(String) } });

    const second = await setUp({ dir: first.dir });
    await expect.poll(async () => (await second.get(`/runs/${queued?.body.runId}`)).body.status).toBe("completed");
    expect((await second.get(`/runs/${written?.body.runId}`)).body.toolCalls).toMatchObject([{ outcome: "ok" }]);
    expect(second.slow).not.toHaveBeenCalled();
  });

  it("answers 503 while its store fails, and finishes the run that it had accepted afterwards", async () => {
    const real = await openStore({ file: ":memory:" });
    onTestFinished(() => real.close());
    let isFull = false;
    const store: Store = {
      ...real,
      append: (...args) => (isFull ? Promise.reject(new Error("the disk is full")) : real.append(...args)),
    };
    const { chat, request, began, release, slow } = await setUp({ store });
    const accepted = chat(ask("slow"), t);
    await began;
    isFull = true;
    const refused = await chat("new work");
    expect(refused).toMatchObject({
      status: 503,
      body: { code: "store_unavailable", detail: expect.stringContaining("disk is full") },
    });
    expect(refused.headers.get("retry-after")).toBe("1");
    release();
    await expect.poll(async () => (await request("GET", "/readyz")).status).toBe(503);
    isFull = false;
    expect((await accepted).body.answer).toBe("saw: slow done");
    expect(slow).toHaveBeenCalledOnce();
    expectWhole(await real.read({ tenant: "local", ...t }));
  });

  it("deletes idle threads once they are older than the retention, but not a paused one", async () => {
    const first = await setUp();
    await first.chat("old");
    await first.chat(ask("drop"), t);
    await first.belay.close();
    const { get } = await setUp({ dir: first.dir, retention: { days: 1e-9 } });
    await expect.poll(async () => (await get("/threads")).body.threads).toMatchObject([{ id: "t" }]);
  });
});
