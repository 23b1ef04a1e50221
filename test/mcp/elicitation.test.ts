import { describe, expect, it } from "vitest";
import { connect, lastingStore } from "./harness.ts";
import { KINDS, serve } from "./servers.ts";

const accepted = (about) => `${about}:{"action":"accept","content":{"speed":"slow","sure":true}}`;
const question = (about) => [{ text: `Server "ops" asks, for ask: Go on with ${about}?` }];

it.each(KINDS)("over %s, a question pauses the run, and the answer or refusal reaches the server", async (kind) => {
  const { call, answer } = connect((await serve(kind)).entry);
  const paused = await call("ask", { about: "a" });
  expect(paused).toMatchObject({ status: "interrupted", interrupts: question("a") });
  for (const misfit of [{}, { sure: "yes" }, { sure: true, approved: false }]) {
    await expect(answer(paused, misfit)).rejects.toMatchObject({ code: "invalid_answer" });
  }
  expect(await answer(paused, { sure: true })).toMatchObject({ outcome: "ok", text: accepted("a") });
  expect((await answer(await call("ask", { about: "b" }), { decline: true })).text).toBe('b:{"action":"decline"}');
});

describe("after a restart of Belay", () => {
  async function askThenRestart(kind) {
    const server = await serve(kind);
    const store = await lastingStore();
    const before = connect(server.entry, { store });
    const paused = await before.call("ask", { about: "a" });
    await before.graph.close();
    await before.mcp.close();
    return { reply: await connect(server.entry, { store }).answer(paused, { sure: true }), ran: server.ran };
  }

  it("a 2026 server gets the answer with its state, and is not asked from the start", async () => {
    expect(await askThenRestart("modern http")).toMatchObject({ reply: { text: accepted("a") }, ran: ["ask", "ask"] });
  });

  it("a call of the older protocol is unknown, and is not sent again", async () => {
    expect(await askThenRestart("http")).toMatchObject({ reply: { outcome: "unknown" }, ran: ["ask"] });
  });
});

describe("a question of the older protocol", () => {
  it("outlasts a refresh", async () => {
    const { call, answer, mcp } = connect((await serve("websocket")).entry);
    const paused = await call("ask", { about: "a" });
    await mcp.refresh();
    expect((await answer(paused, { sure: true })).text).toBe(accepted("a"));
  });

  it("makes its call unknown if the server restarts meanwhile", async () => {
    const server = await serve("sse");
    const { call, answer } = connect(server.entry);
    const paused = await call("ask", { about: "a" });
    await server.restart();
    expect((await answer(paused, { sure: true })).outcome).toBe("unknown");
    expect(server.ran).toEqual(["ask"]);
  });

  it.each([
    ["its own stream", "http", {}],
    ["its user's own connection", "websocket", { isolate: "user" }],
  ])("is told from other tenants' by %s", async (_how, kind, settings) => {
    const { call, answer } = connect({ ...(await serve(kind)).entry, ...settings });
    const tenants = ["a", "b", "c"];
    const paused = await Promise.all(tenants.map((tenant) => call("ask", { about: tenant }, { tenant })));
    expect(paused).toMatchObject(tenants.map((tenant) => ({ interrupts: question(tenant) })));
    for (const [i, tenant] of tenants.entries()) {
      expect((await answer(paused[i], { sure: true }, { tenant })).text).toBe(accepted(tenant));
    }
  });

  it.each(["running", "given up"])(
    "is put to nobody while another tenant's call on the same pipe is %s",
    async (state) => {
      const server = await serve("websocket");
      const { call } = connect(server.entry);
      const cancel = new AbortController();
      const other = call("hang", {}, { tenant: "other", signal: cancel.signal });
      await expect.poll(() => server.ran).toEqual(["hang"]);
      if (state === "given up") {
        cancel.abort();
        await other;
      }
      expect(await call("ask", { about: "a" })).toMatchObject({
        outcome: "unknown",
        text: expect.stringContaining("cannot tell"),
      });
      cancel.abort();
      expect(await other).toMatchObject({ status: "cancelled", interrupts: [] });
    },
  );

  it("goes to the call that is left when the same person's others have returned", async () => {
    const server = await serve("websocket");
    const { call } = connect(server.entry);
    const slow = call("slow", { steps: 3, stepMs: 100 });
    await expect.poll(() => server.ran).toEqual(["slow"]);
    expect((await call("ask", { about: "a" })).interrupts).toMatchObject(question("a"));
    expect(await slow).toMatchObject({ status: "completed", outcome: "ok" });
  });
});
