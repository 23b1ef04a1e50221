import { expect, it } from "vitest";
import { servePlanningModel, spawnService } from "../process.ts";
import { projectFolder } from "../service.ts";

it("refuses to grow a thread past its share of the heap, and still starts, reads it and serves others", async () => {
  const { dir } = projectFolder({ "experts/probe.yaml": { name: "probe", prompt: "Answer." } });
  const env = { ...(await servePlanningModel()), NODE_OPTIONS: "--max-old-space-size=96" };
  const t = { threadId: "t" };
  const first = await spawnService(dir, env);
  let reply = await first.chat("hello", t);
  for (let n = 0; n < 400 && reply.body.status === "completed"; n++) reply = await first.chat("x".repeat(199_000), t);
  expect(reply.text).toContain("too_large");
  await first.kill();

  const { chat, get, request } = await spawnService(dir, env);
  expect((await chat("more", t)).body).toMatchObject({
    code: "too_large",
    detail: expect.stringContaining("new thread"),
  });
  expect((await chat("hello")).body.status).toBe("completed");
  expect((await get("/threads/t/messages?limit=1")).body.messages).toHaveLength(1);
  expect((await request("DELETE", "/api/v1/threads/t")).status).toBe(204);
});
