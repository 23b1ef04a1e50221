import { defineModel } from "belay";
import { describe, expect, it } from "vitest";
import { gate, never } from "../harness.ts";
import { expertWith, startService } from "../service.ts";

async function stopMidAnswer(middleware) {
  const written = gate();
  const model = defineModel({
    name: "slow",
    async *stream() {
      yield { type: "text", text: "The disk " };
      yield { type: "text", text: "is full" };
      written.open();
      await never();
    },
  });
  const { chat, post, get } = await startService({ experts: [expertWith({ model, middleware })] });
  const waiting = chat("Why?", { threadId: "t" });
  await written.opened;
  await post("/threads/t/cancel");
  return { reply: (await waiting).body, messages: (await get("/threads/t/messages")).body.messages };
}

describe("an answer that is stopped", () => {
  it("stays in the thread, marked as stopped", async () => {
    const { reply, messages } = await stopMidAnswer([]);
    expect(reply).toMatchObject({ status: "cancelled", answer: "The disk is full" });
    expect(messages).toMatchObject([{ content: "Why?" }, { content: "The disk is full", stopped: true }]);
  });

  it("is not stored if middleware has yet to see it", async () => {
    const { reply, messages } = await stopMidAnswer([{ model: (_call, _ctx, next) => next() }]);
    expect([reply.answer, messages.length]).toEqual(["", 1]);
  });
});

it("does not begin a deleted thread anew for a client that expects it to exist", async () => {
  const { chat, request, get } = await startService({ experts: [expertWith({})] });
  await chat("one", { threadId: "t" });
  expect((await chat("two", { threadId: "t", existingThread: true })).status).toBe(200);
  await request("DELETE", "/api/v1/threads/t");
  expect((await chat("three", { threadId: "t", existingThread: true })).body.code).toBe("not_found");
  expect((await get("/threads")).body.threads).toEqual([]);
});
