import { BelayError, defineTool, openStore, toolResult } from "belay";
import { scriptedModel } from "belay/testing";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { calls, gate, loop, never, plan, planningModel, say } from "../harness.ts";
import { expertWith, startService } from "../service.ts";

const t = { threadId: "t" };
const LOG = `${"line\n".repeat(100_000)}the end`;
const tool = (name, run, options = {}) =>
  defineTool({ name, description: "", schema: { type: "object" }, run, ...options });

async function memoryStore() {
  const store = await openStore({ file: ":memory:" });
  onTestFinished(() => store.close());
  return store;
}

describe("a large result", () => {
  it("is not read for a reply, its events or the next turn, but is there whole", async () => {
    const real = await memoryStore();
    let largest = 0;
    const read = async (...args) => {
      const entries = await real.read(...args);
      largest = Math.max(largest, JSON.stringify(entries).length);
      return entries;
    };
    const tools = [tool("dump", () => ({ LOG }))];
    const start = () =>
      startService({ store: { ...real, read }, experts: [expertWith({ model: planningModel(), tools })] });
    const first = await start();
    const { runId, toolCalls } = (await first.chat(plan([{ name: "dump" }]), t)).body;
    await first.belay.close();

    const { get, chat } = await start();
    expect((await get(`/runs/${runId}`)).body.toolCalls).toMatchObject([{ dataOmitted: true }]);
    expect((await get(`/runs/${runId}/events`)).events.at(-1).status).toBe("completed");
    expect((await chat("next", t)).body.status).toBe("completed");
    expect(largest).toBeLessThan(LOG.length / 3);

    expect((await get(`/runs/${runId}/tool-calls/${toolCalls[0].id}`)).body.data).toEqual({ LOG });
    const search = plan([{ name: "read_result", arguments: { id: toolCalls[0].id, search: "the end" } }]);
    expect((await chat(search, t)).body.answer).toContain("the end");
  });

  it("gives the model its images after a restart, and leaves only the oldest out of a thread that has too many", async () => {
    const store = await memoryStore();
    const image = (letter) => ({ mimeType: "image/png", base64: letter.repeat(12_000_000) });
    const look = tool("look", ({ letter }) => toolResult({ text: "[image]", images: [image(letter)] }));
    const steps = ["A", "B", "C"].map((letter) => calls(["look", { letter }]));
    await loop(scriptedModel([...steps, "seen"]), look, { store }).invoke(say("go"), t);
    const model = scriptedModel(["again"]);
    await loop(model, look, { store: { ...store } }).invoke(say("and now?"), t);
    const results = model.requests[0].messages.filter(({ role }) => role === "tool");
    expect(results.map(({ images }) => images?.[0].base64[0])).toEqual([undefined, "B", "C"]);
  });

  it.each([
    [true, "error"],
    [false, "unknown"],
  ])("that nests too deep fails its call alone (read-only: %s)", async (readOnly, outcome) => {
    const deep = tool("deep", () => JSON.parse(`${"[".repeat(20_000)}${"]".repeat(20_000)}`), { readOnly });
    const reply = await loop(scriptedModel([calls("deep"), "done"]), deep).invoke(say("go"));
    expect(reply).toMatchObject({ status: "completed", toolCalls: [{ outcome }] });
    expect(reply.gaps[0].reason).toContain("nests more than 500 deep");
  });
});

describe("a store that is short of room", () => {
  /** `room` is the size of the largest write that it takes. */
  async function start(tools) {
    const real = await memoryStore();
    const disk = { room: Infinity, refused: 0 };
    const check = (size) => {
      if (size <= disk.room) return;
      disk.refused++;
      throw new BelayError("store_unavailable", "the disk is full", { retryable: true });
    };
    const store = {
      ...real,
      probe: async () => check(65_536),
      async append(key, entries) {
        if (entries.at(-1).status !== "cancelled") check(JSON.stringify(entries).length);
        await real.append(key, entries);
      },
    };
    return { disk, ...(await startService({ store, experts: [expertWith({ model: planningModel(), tools })] })) };
  }

  it.each([
    [true, "error"],
    [false, "unknown"],
  ])(
    "fails the call whose result does not fit, and serves others meanwhile (read-only: %s)",
    async (readOnly, outcome) => {
      const run = vi.fn(() => LOG);
      const { disk, chat } = await start([tool("dump", run, { readOnly })]);
      disk.room = 100_000;
      const large = chat(plan([{ name: "dump" }]));
      await expect.poll(() => disk.refused).toBeGreaterThan(0);
      expect((await chat("hello")).body.status).toBe("completed");
      const { body } = await large;
      expect(body).toMatchObject({ status: "completed", toolCalls: [{ outcome }] });
      expect([body.gaps[0].reason, run.mock.calls.length]).toEqual([expect.stringContaining("no room"), 1]);
    },
  );

  async function stalled() {
    const service = await start([tool("dump", () => Object.assign(service.disk, { room: 0 }) && LOG)]);
    const waiting = service.chat(plan([{ name: "dump" }]), t);
    await expect.poll(() => service.disk.refused).toBeGreaterThan(8);
    return { ...service, waiting };
  }

  it("keeps a large result through an outage of the whole store", async () => {
    const { disk, waiting } = await stalled();
    disk.room = Infinity;
    expect((await waiting).body.toolCalls).toMatchObject([{ outcome: "ok" }]);
  });

  it.each([
    ["POST", "/api/v1/threads/t/cancel", 200],
    ["DELETE", "/api/v1/threads/t", 204],
  ])("lets %s %s overtake a run that waits for it", async (method, path, status) => {
    const { request, waiting } = await stalled();
    expect((await request(method, path)).status).toBe(status);
    expect((await waiting).body).toMatchObject({ status: "cancelled", toolCalls: [{ outcome: "unknown" }] });
  });
});

it("keeps a large message that waits, shows it, and gives its run the whole context", async () => {
  const [began, context] = [gate(), { rows: "x".repeat(50_000) }];
  const tools = [tool("hang", () => began.open() ?? never()), tool("size", (_args, ctx) => ctx.context.rows.length)];
  const { chat, get, post } = await startService({ experts: [expertWith({ model: planningModel(), tools })] });
  void chat(plan([{ name: "hang" }]), t);
  await began.opened;
  const message = plan([{ name: "size" }]).padEnd(50_000);
  const queued = chat(message, { ...t, context });
  await expect.poll(async () => (await get("/threads/t")).body.openRuns[1]?.messages[0].content).toBe(message);
  await post("/threads/t/cancel");
  expect((await queued).body.answer).toBe("saw: 50000");
});

it("deletes a thread that cannot be read, for its owner only, and serves the others", async () => {
  const real = await memoryStore();
  const options = { experts: [expertWith({ model: planningModel() })] };
  const first = await startService({ ...options, store: real });
  await first.chat("hello", t);
  await first.belay.close();
  const read = (key, query) =>
    key.threadId === "t" ? Promise.reject(new SyntaxError("damaged")) : real.read(key, query);
  const key = "key-of-a-colleague-0123456789";
  const apiKeys = [
    { key, tenant: "local", user: "colleague" },
    { key: `${key}-owner`, tenant: "local", user: "local" },
  ];
  const { as } = await startService({ ...options, store: { ...real, read }, auth: { apiKeys } });
  const owner = as(`${key}-owner`);
  expect([(await owner.chat("again", t)).status, (await owner.chat("other")).status]).toEqual([503, 200]);
  expect((await as(key).request("DELETE", "/api/v1/threads/t")).status).toBe(404);
  expect((await owner.request("DELETE", "/api/v1/threads/t")).status).toBe(204);
  expect(await real.thread({ tenant: "local", ...t })).toBeUndefined();
});
