import { cpSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { expect, it } from "vitest";
import { parse } from "yaml";
import { startReceiver } from "../../on-call/harness.ts";
import { spawnService } from "../../process.ts";
import { projectFolder } from "../../service.ts";
import { yes } from "../../teams/team.ts";
import { freePort } from "../components.ts";
import { startAlertmanager } from "./alertmanager-server.ts";

const EXAMPLE = resolve(import.meta.dirname, "../../../examples/first-alert");
const yamlOf = (name: string) => parse(readFileSync(join(EXAMPLE, name), "utf8"));

it("takes the manual's first alert from a pair of Alertmanagers to one remedy and its recovery, through two kills", async () => {
  const port = await freePort();
  const receiver = await startReceiver();
  const { dir, write } = projectFolder();
  cpSync(EXAMPLE, dir, { recursive: true });
  const { alerts } = yamlOf("belay.yaml").triggers;
  write("belay.yaml", {
    triggers: { alerts: { ...alerts, notify: ["hook"] } },
    notifiers: { hook: receiver.settings },
  });
  const config = readFileSync(join(EXAMPLE, "alertmanager.yml"), "utf8").replace(":8787", `:${port}`);
  const pair = await Promise.all([startAlertmanager(config), startAlertmanager(config)]);
  const fire = (alert: object) => Promise.all(pair.map((post) => post(alert)));
  const labels = { alertname: "MemoryHigh", service: "shop" };
  const alert = { labels, annotations: { summary: "The shop is short of memory" }, startsAt: new Date().toISOString() };

  // Belay is not up yet, so the first notifications are tried again.
  await fire(alert);
  let belay = await spawnService(dir, {}, port);
  const restart = async () => {
    await belay.kill();
    belay = await spawnService(dir, {}, port);
  };
  const counts = async () => (await belay.get("/triggers")).body.triggers[0].counts;
  const [{ data: paused }] = await receiver.has(1);
  expect(paused).toMatchObject({
    answer: expect.stringMatching(/system__\w*memory.*restart_service/s),
    interrupts: [{ toolCall: { name: "restart_service", arguments: { name: "shop" } } }],
  });

  await restart();
  await fire({ ...alert, annotations: { summary: "The shop is shorter of memory" } });
  await expect.poll(async () => (await counts()).duplicate).toBeGreaterThanOrEqual(4);
  const { body } = await belay.post(`/threads/${paused.threadId}/resume`, yes(paused.interrupts[0].id));
  expect(body.answer).toContain("Restarted shop.");

  await restart();
  await fire({ ...alert, endsAt: new Date().toISOString() });
  expect((await receiver.has(3)).map(({ type }) => type)).toEqual([
    "run.interrupted",
    "run.finished",
    "incident.resolved",
  ]);
  expect(await counts()).toEqual({ run: 1, resolved: 1, duplicate: expect.any(Number) });
  expect((await belay.get("/threads")).body.threads).toMatchObject([
    { title: "MemoryHigh: The shop is short of memory", incident: "resolved", status: "completed" },
  ]);
  expect(readFileSync(join(dir, "restarts.log"), "utf8")).toMatch(/^\S+ restarted shop\n$/);
});
