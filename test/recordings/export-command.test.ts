import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { belay } from "../cli/binary.ts";
import { call, recorder } from "./harness.ts";

it("only reads when no service runs, and still asks who may read the thread", async () => {
  const keyOf = (user: string) => `the-key-of-${user}-0123456789`;
  const apiKeys = ["ann", "bob"].map((user) => ({ key: keyOf(user), tenant: "acme", user }));
  const hang = { readOnly: true, run: () => new Promise(() => {}) };
  const service = await recorder(({ messages }) => (messages[0].content === "Hang" ? call("ops__hang") : "Hi."), {
    tools: { hang },
    files: { "belay.yaml": { auth: { apiKeys }, drainMs: 0 } },
  });
  const { dir: cwd, server } = service;
  const ann = { tenant: "acme", user: "ann", roles: [] };
  await service.belay.chat("probe", `Is ${keyOf("bob")} good?`, { as: ann, threadId: "shared", shared: true });
  service.belay.chat("probe", "Hang", { as: ann, threadId: "open" }).catch(() => {});
  await expect.poll(() => server.calls).toHaveLength(1);
  await service.belay.close();

  const state = () => [
    server.calls.length,
    server.sessionsOpened,
    readFileSync(join(cwd, ".belay/belay.db"), "base64"),
  ];
  const before = state();
  const exported = (thread: string, user?: string) =>
    belay(["export", thread], { cwd, env: user && { BELAY_API_KEY: keyOf(user) } });
  const [open, shared, refused, nobody] = await Promise.all([
    exported("open", "ann"),
    exported("shared", "bob"),
    exported("open", "bob"),
    exported("open"),
  ]);
  expect(JSON.parse(open.stdout).events).toContainEqual(expect.objectContaining({ type: "call", name: "ops__hang" }));
  expect(JSON.parse(shared.stdout).thread.title).toBe("Is [hidden] good?");
  expect([refused, nobody]).toMatchObject([
    { code: 1, stdout: "", stderr: expect.stringContaining('there is no thread "open"') },
    { code: 1, stdout: "", stderr: expect.stringContaining("BELAY_API_KEY") },
  ]);
  expect(state()).toEqual(before);
}, 120_000);
