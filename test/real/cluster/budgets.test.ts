import { expect, it } from "vitest";
import { heldProvider, projectWith } from "../../budgets/provider.ts";
import { clientOf, expertWith } from "../../service.ts";
import { post, startFleet } from "./fleet.ts";
import { useServers } from "./servers.ts";

const servers = useServers();

it("lets three of twenty runs on two replicas ask the model, if the day has room for three", async () => {
  const server = await heldProvider();
  const { "belay.yaml": settings } = projectWith(server.baseUrl, { tenantPerDay: { usd: 0.035 } });
  const replicas = (await servers.startReplicas({ ...settings, experts: [expertWith({})] })).map((url) =>
    clientOf(url),
  );
  let ended = 0;
  const ask = (_: unknown, n: number) =>
    replicas[n % 2].chat("hi", { threadId: `t${n}` }).finally(() => ++ended === 17 && server.release());
  const replies = await Promise.all(Array.from({ length: 20 }, ask));
  const codes = replies.map(({ body }) => body.error?.code ?? body.status);
  expect(codes.toSorted()).toEqual([...Array(17).fill("budget_exceeded"), ...Array(3).fill("completed")]);
  expect(server.requests).toHaveLength(3);

  const deleted = await replicas[0].request("DELETE", `/api/v1/threads/t${codes.indexOf("completed")}`);
  expect(deleted.status).toBeLessThan(300);
  for (const replica of replicas) {
    expect((await replica.get("/kpi")).body).toMatchObject({
      total: { runs: 20, failed: 17, costUsd: 0.009 },
      today: { spent: { tokens: 3300, usd: 0.009 } },
    });
  }
});

it("keeps the reservation of a replica that was killed in the middle of a call", async () => {
  const settings = "budgets: { tenantPerDay: { tokens: 2000 } }";
  const { world, replicas, from } = await startFleet(await servers.newCluster(), settings);
  const { reached } = world.hold("think", "lost");
  const runId = await post(replicas[0], "lost");
  const [killed, survivor] = from(await reached);
  await killed.stop("SIGKILL");

  const { status, error, usage } = (await survivor.get(`/runs/${runId}/events`)).events.at(-1);
  expect([status, error.code, usage.outputTokens]).toEqual(["failed", "budget_exceeded", 1000]);
  expect(world.visitors("think", "lost")).toEqual([killed.pid]);
  expect((await survivor.get("/kpi")).body.today.spent.tokens).toBe(usage.estimatedTokens);
});
