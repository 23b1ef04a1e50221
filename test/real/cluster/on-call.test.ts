import { join } from "node:path";
import { expect, it } from "vitest";
import { migrateStore } from "../../../src/store/migrate-store.ts";
import { alert, clientsAt, group, onCallOptions, startOnCall } from "../../on-call/harness.ts";
import { describeIncidents } from "../../on-call/incidents.ts";
import { expectPromisesUnderKills } from "../../on-call/kills.ts";
import { describeNotices } from "../../on-call/notices.ts";
import { startService } from "../../service.ts";
import { useServers } from "./servers.ts";

const servers = useServers();

describeIncidents(servers.startReplicas);
describeNotices(servers.startReplicas);

it("looks into each alert once and tells the team, while the replicas are killed in turn", async () => {
  await expectPromisesUnderKills(2, await servers.newCluster());
});

it("still knows an incident's alerts, and sends its waiting notice, after a move from SQLite to PostgreSQL", async () => {
  const { options, receiver } = await onCallOptions();
  receiver.answer = () => 503;
  const before = await startService(options);
  const { threadId } = await clientsAt([before.url]).send(group("g", alert("A")));
  await expect.poll(() => receiver.requests).not.toEqual([]);
  await before.belay.close();

  const database = await servers.postgres.newDatabase();
  await migrateStore({ from: join(before.dir, ".belay/belay.db"), to: database });
  receiver.answer = () => 200;
  const after = clientsAt([(await startService({ ...options, database })).url]);
  expect(await after.send(group("g", alert("A")))).toEqual({ threadId, skipped: "duplicate" });
  expect(await receiver.has(1)).toMatchObject([{ id: receiver.requests[0].id }]);
});

it("runs each slot of a schedule on only one replica", async () => {
  const tick = { type: "schedule", expert: "probe", cron: "* * * * * *", prompt: "Check." };
  const team = await startOnCall(servers.startReplicas, { triggers: { tick } });
  await expect.poll(async () => (await team.receipts("?outcome=run")).length).toBeGreaterThanOrEqual(3);
  const titles = (await team.root.get("/threads")).body.threads.map(({ title }) => title);
  expect(titles).toEqual([...new Set(titles)]);
});
