import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { openStore } from "belay";
import { testMcpServer } from "belay/testing";
import { expect, it, onTestFinished } from "vitest";
import { expectWhole, plan } from "../harness.ts";
import { expectPromisesUnderKills } from "../on-call/kills.ts";
import { servePlanningModel, spawnService } from "../process.ts";
import { projectFolder } from "../service.ts";

const [CLIENTS, TURNS, KILLS, WRITES_BETWEEN_KILLS] = [12, 5, 3, 25];

it("loses no accepted message and repeats no write when it is killed again and again under load", async () => {
  let service: Awaited<ReturnType<typeof spawnService>>;
  let restarting: Promise<unknown> = Promise.resolve();
  let [kills, writes] = [0, 0];
  const write = async () => {
    // Killed from inside a write, so that at least that one is in flight.
    if (++writes === WRITES_BETWEEN_KILLS * (kills + 1) && kills++ < KILLS) {
      const killed = service.kill();
      restarting = (async () => {
        await killed;
        service = await spawnService(dir, env);
      })();
      await killed;
    }
    await sleep(writes % 5);
    return "written";
  };
  const server = await testMcpServer({ tools: { write: { run: write }, read: { readOnly: true, run: () => "read" } } });
  onTestFinished(() => server.stop());
  const env = await servePlanningModel();
  const { dir } = projectFolder({
    "experts/probe.yaml": { name: "probe", prompt: "Hi", mcpServers: ["ops"] },
    "mcp-config/ops.json": { mcpServers: { ops: server.entry } },
  });
  service = await spawnService(dir, env);

  const converse = async (threadId: string) => {
    const sent: string[] = [];
    for (let turn = 0; turn < TURNS; turn++) {
      const key = `${threadId}-${turn}`;
      const message = plan(
        [{ name: "ops__read" }, { name: "ops__write", arguments: { key: `${key}a` } }],
        [{ name: "ops__write", arguments: { key: `${key}b` } }],
      );
      const send = () =>
        restarting.then(() =>
          service.post("/experts/probe/chat", { message, threadId }, { headers: { "idempotency-key": key } }),
        );
      let reply = send();
      for (let attempt = 0; attempt < KILLS; attempt++) reply = reply.catch(send);
      expect((await reply).body).toMatchObject({ status: "completed", answer: "done" });
      sent.push(message);
    }
    return { threadId, sent };
  };
  const threads = await Promise.all(Array.from({ length: CLIENTS }, (_, n) => converse(`t${n}`)));
  await service.kill();

  const effects = server.calls.filter(({ tool }) => tool === "write").map((call) => call.arguments.key);
  expect(effects).toEqual([...new Set(effects)]);
  const store = await openStore({ file: join(dir, ".belay/belay.db") });
  onTestFinished(() => store.close());
  let unknown = 0;
  for (const { threadId, sent } of threads) {
    const entries = await store.read({ tenant: "local", threadId });
    expectWhole(entries);
    expect(entries.flatMap((entry) => (entry.message?.role === "user" ? [entry.message.content] : []))).toEqual(sent);
    for (const { name, outcome, arguments: args } of entries.filter(({ type }) => type === "tool.finished")) {
      if (outcome === "unknown" && name === "ops__write") unknown++;
      else expect([outcome, name === "ops__read" || effects.includes(args.key)]).toEqual(["ok", true]);
    }
  }
  expect(unknown).toBeGreaterThanOrEqual(KILLS);
});

it(
  "looks into each alert once, and tells the team, when it is killed again and again",
  () => expectPromisesUnderKills(1),
  120_000,
);
