import { expect, it } from "vitest";
import { post, startFleet } from "./fleet.ts";
import { useServers } from "./servers.ts";

const servers = useServers();

// A run calls the probe's model twice. The calls reserve about 1,100 and 1,230 tokens, and each uses 2.
// So the budget has room for any three calls at once, and never for four.
it("shares a day's budget between two replicas, also when one is killed in the middle of a call", async () => {
  const settings = "budgets: { tenantPerDay: { tokens: 4000 } }";
  const { world, replicas, from } = await startFleet(await servers.newCluster(), settings);
  const spentOn = async (replica) => (await replica.get("/kpi")).body.today.spent.tokens;

  const ids = Array.from({ length: 20 }, (_, n) => `t${n}`);
  const holds = ids.map((id) => world.hold("think", id));
  let ended = 0;
  const ask = (id: string, n: number) =>
    replicas[n % 2].chat(id, { threadId: id }).finally(() => {
      if (++ended === 17) for (const { release } of holds) release();
    });
  const codes = (await Promise.all(ids.map(ask))).map(({ body }) => body.error?.code ?? body.status);
  expect(codes.toSorted()).toEqual([...Array(17).fill("budget_exceeded"), ...Array(3).fill("completed")]);
  expect(ids.flatMap((id) => world.visitors("think", id))).toHaveLength(3);
  const deleted = await replicas[0].request("DELETE", `/api/v1/threads/t${codes.indexOf("completed")}`);
  expect(deleted.status).toBeLessThan(300);
  expect(await Promise.all(replicas.map(spentOn))).toEqual([12, 12]);

  const { reached } = world.hold("think", "lost");
  const runId = await post(replicas[0], "lost");
  const [killed, survivor] = from(await reached);
  await killed.stop("SIGKILL");
  const { status, usage } = (await survivor.get(`/runs/${runId}/events`)).events.at(-1);
  expect([status, usage.outputTokens]).toEqual(["completed", 1002]);
  expect(await spentOn(survivor)).toBe(16 + usage.estimatedTokens);
});
