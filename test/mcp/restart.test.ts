import { testMcpServer } from "belay/testing";
import { expect, it, onTestFinished } from "vitest";
import { connect, lastingStore } from "./harness.ts";

it("sends a call that is approved after a restart, although its server is not back at the first attempt", async () => {
  const server = await testMcpServer({ tools: { drop: { destructive: true, run: () => "dropped" } } });
  onTestFinished(() => server.stop());
  const store = await lastingStore();
  const before = connect(server.entry, { store });
  const paused = await before.call("drop");
  await before.graph.close();
  await before.mcp.close();
  await server.stop();

  const after = connect(server.entry, { store });
  const reply = after.answer(paused, { approved: true });
  await expect.poll(() => after.status().state).toBe("down");
  await server.start();
  expect(await reply).toMatchObject({ outcome: "ok", text: "dropped", gaps: [] });
  expect(server.calls).toHaveLength(1);
});
