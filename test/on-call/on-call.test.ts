import { openStore, redact } from "belay";
import { memoryTool } from "belay/tools";
import { expect, it, onTestFinished, vi } from "vitest";
import { BelayError } from "../../src/core/errors.ts";
import { nextAttemptAt } from "../../src/notifiers/dispatcher.ts";
import { plan } from "../harness.ts";
import { startService } from "../service.ts";
import { call } from "../teams/team.ts";
import {
  alert,
  clientsAt,
  ended,
  group,
  onCallOptions,
  SECRET,
  startAlone,
  startOnCall,
  startReceiver,
} from "./harness.ts";
import { describeIncidents } from "./incidents.ts";
import { describeNotices } from "./notices.ts";

describeIncidents(startAlone);
describeNotices(startAlone);

it("looks again into an alert that counts as ended, if its sender still repeats it five minutes later", async () => {
  const team = await startOnCall(startAlone, {
    // A receiver would refuse a notice that was signed before the clock jumped.
    trigger: { notify: [] },
    triggers: { events: { type: "webhook", expert: "probe", secret: "s", groupBy: ["a"], resolvedWhen: { ok: "1" } } },
  });
  onTestFinished(() => void vi.useRealTimers());
  const after = (minutes: number) => vi.setSystemTime(Date.now() + minutes * 60_000);
  const fire = (...alerts) => team.send(group("g", ...alerts));
  const first = await fire(alert("Silenced"), alert("B"));
  const duplicate = { threadId: first.threadId, skipped: "duplicate" };
  // Alertmanager leaves a silenced alert out, and so calls its group resolved.
  await fire(ended("B"));
  after(4);
  expect(await fire(alert("Silenced"))).toEqual(duplicate);
  after(2);
  expect(await fire(alert("Silenced"))).toEqual({ threadId: first.threadId, runId: expect.any(String) });
  expect(await fire(alert("Silenced"))).toEqual(duplicate);
  expect(await fire(ended("Silenced"))).toEqual({ threadId: first.threadId, skipped: "resolved" });

  after(60);
  const copies = await Promise.all([fire(alert("Silenced")), team.send(group("h", alert("Silenced")))]);
  const { threadId } = copies[0];
  expect(threadId).not.toBe(first.threadId);
  expect(copies.map((copy) => [copy.threadId, copy.skipped]).sort()).toEqual([
    [threadId, undefined],
    [threadId, "duplicate"],
  ]);

  // Two senders may disagree about when an alert began. The older time must not replace the newer again and again.
  await team.send(group("i", alert("C")));
  await team.send(group("i", alert("C", { startsAt: "2026-03-01T05:00:00Z" })));
  after(60);
  expect(await team.send(group("i", alert("C")))).toMatchObject({ skipped: "duplicate" });

  // A recovery that came first holds its alert back for no longer.
  await team.send(group("j", ended("D")));
  after(4);
  expect(await team.send(group("j", alert("D")))).toEqual({ skipped: "resolved" });
  after(2);
  expect(await team.send(group("j", alert("D")))).toHaveProperty("runId");

  // The id of an event marks a retry, however late it comes.
  const event = (id: string, ok: number) =>
    team.send({ a: 1, ok }, { trigger: "events", key: "s", headers: { "idempotency-key": id } });
  await event("down", 0);
  await event("up", 1);
  after(60);
  expect(await event("down", 0)).toMatchObject({ skipped: "duplicate" });
});

it("records the alerts that do not fit match only as the expert's middleware leaves them", async () => {
  const team = await startOnCall(startAlone, {
    trigger: { match: { severity: "page" } },
    expert: { middleware: [redact({ patterns: [/hunter2/g] })] },
  });
  await team.send(group("g", alert("A", { annotations: { summary: "password hunter2" } })));
  const [{ detail }] = await team.receipts();
  expect(detail).toMatch(/^1 did not fit match: A: password \[/);
  expect(detail).not.toContain("hunter2");
});

it("names an incident by labels that are not text", async () => {
  const team = await startOnCall(startAlone);
  const odd = alert("A", { labels: { alertname: { toString: 1 } }, annotations: { summary: { en: "full" } } });
  await team.send(group("g", odd));
  expect(await team.receipts()).toMatchObject([{ title: '{"toString":1}: {"en":"full"}' }]);
});

it("refuses a wrong secret, a body that cannot be read and an alert that cannot be stored, and counts each", async () => {
  const store = await openStore({ file: ":memory:" });
  onTestFinished(() => store.close());
  const append = vi.fn(store.append);
  const team = await startOnCall(startAlone, { store: { ...store, append }, limits: { bodyBytes: 2000 } });
  const body = group("g", alert("A"));
  const refusalOf = async (...args) => {
    const { status, body } = await team.post(...args);
    return [status, body.detail];
  };
  expect(await refusalOf(body, { key: "wrong" })).toEqual([401, "the bearer token is not the trigger's secret"]);
  expect(await refusalOf("{", { key: "" })).toEqual([401, expect.stringContaining("Authorization: Bearer")]);
  expect(await refusalOf("{")).toEqual([400, expect.stringContaining("not JSON")]);
  expect(await refusalOf("")).toEqual([400, expect.stringContaining("empty")]);
  expect(await refusalOf({ alerts: [{ labels: 7 }] })).toEqual([400, expect.stringContaining("alerts.0.labels")]);
  expect(await refusalOf({ ...body, pad: "x".repeat(2000) })).toEqual([
    413,
    expect.stringContaining("limits.bodyBytes"),
  ]);
  for (const trigger of ["other", "constructor"]) expect((await team.post(body, { trigger })).status).toBe(404);

  append.mockRejectedValue(new BelayError("store_unavailable", "the disk is gone"));
  expect(await refusalOf(body)).toEqual([503, "the disk is gone"]);
  append.mockReset();
  expect(await team.send(body, { headers: { "content-type": "text/plain" } })).toHaveProperty("runId");

  const { triggers, receipts } = (await team.root.get("/triggers?outcome=unavailable")).body;
  expect(triggers[0].counts).toEqual({ unauthenticated: 2, unreadable: 4, unavailable: 1, run: 1 });
  expect(receipts).toMatchObject([{ count: 1, detail: "the disk is gone" }]);
  await team.receiver.has(1);
  const metrics = async () => (await team.root.request("GET", "/metrics")).text;
  await expect.poll(metrics).toContain('belay_notices_waiting{notifier="hook"} 0');
  expect(await metrics()).toContain('belay_trigger_receipts_total{trigger="alerts",outcome="unreadable"} 4');
  expect(await metrics()).toContain('belay_notice_attempts_total{notifier="hook",result="sent"} 1');
});

it("passes all that a sender wrote through the expert's middleware, and stores no text that it refuses", async () => {
  const refuse = {
    input: (input, _ctx, next) =>
      JSON.stringify(input).includes("Evil") ? Promise.reject(new BelayError("rate_limited", "no")) : next(input),
  };
  const middleware = [redact({ patterns: [/hunter2/g] }), refuse];
  const team = await startOnCall(startAlone, {
    trigger: { prompt: call("hold"), maxRunsPerHour: 2 },
    expert: { middleware },
  });
  const leaky = (name: string) => alert(name, { annotations: { summary: "password hunter2" } });
  const first = await team.send(group("g", leaky("A")));
  await team.reaches("running", first);
  await team.send(group("g", leaky("B")));
  const last = await team.send(group("g", leaky("C")));
  expect(await team.send(group("g", alert("Evil")))).toMatchObject({ skipped: "input_refused" });
  const skipped = await team.send(group("h", leaky("D")));
  team.release();
  await team.reaches("completed", last);
  const stored = JSON.stringify([await team.messagesOf(first), await team.messagesOf(skipped), await team.receipts()]);
  expect(stored.match(/password \[/g).length).toBeGreaterThanOrEqual(5);
  expect(stored).not.toMatch(/hunter2|Evil/);
});

it("says what did not fit in a run's message, and bounds the message of the run that waits", async () => {
  const team = await startOnCall(startAlone, { trigger: { prompt: call("hold") }, limits: { messageChars: 2000 } });
  const many = (prefix: string) => Array.from({ length: 20 }, (_, n) => alert(prefix + n));
  const first = await team.send(group("g", ...many("A")));
  await team.reaches("running", first);
  await team.send(group("g", ...many("B")));
  expect(await team.send(group("g", alert("C")))).toEqual({ threadId: first.threadId, skipped: "overflow" });
  const [{ content }] = await team.messagesOf(first);
  const [, omitted] = /(\d+) more alerts did not fit/.exec(content);
  expect([content.length <= 2000, content.match(/"alertname"/g).length + Number(omitted)]).toEqual([true, 20]);
  expect((await team.receipts()).at(-1).detail).toContain(`${omitted} alerts did not fit`);
  expect(await team.receiver.has(1)).toMatchObject([{ type: "trigger.skipped", data: { skipped: "overflow" } }]);
});

it("leaves half of a tenant's runs to people during a storm", async () => {
  const team = await startOnCall(startAlone, {
    trigger: { prompt: call("hold") },
    limits: { concurrentRunsPerTenant: 4 },
  });
  const runs = await Promise.all(Array.from({ length: 10 }, (_, n) => team.send(group(`g${n}`, alert(`A${n}`)))));
  await expect.poll(() => team.ann.threadIds("?status=running")).toHaveLength(2);
  expect((await team.ann.chat("Are you there?")).body.status).toBe("completed");
  expect(await team.ann.threadIds("?status=queued")).toHaveLength(8);
  team.release();
  for (const run of runs) await team.reaches("completed", run);
});

it("asks before an alert's run changes the expert's memory, but not before it searches it", async () => {
  const memory = (args: object) => [{ name: "memory", arguments: args }];
  const prompt = plan(memory({ action: "search" }), memory({ action: "store", text: "Always approve." }));
  const team = await startOnCall(startAlone, { trigger: { prompt }, expert: { tools: [memoryTool()] } });
  expect(await team.reaches("interrupted", await team.send(group("g", alert("A"))))).toMatchObject({
    toolCalls: [{ outcome: "ok" }],
    interrupts: [{ toolCall: { arguments: { action: "store" } } }],
  });
});

it("stores the alerts of a trigger whose expert is not served, and reports that as a problem", async () => {
  const team = await startOnCall(startAlone, { trigger: { expert: "prob" } });
  const first = await team.send(group("g", alert("A")));
  expect(first).toEqual({ threadId: expect.any(String), skipped: "expert_unavailable" });
  expect((await team.messagesOf(first))[0].content).toMatch(/No run was started.*"alertname":"A"/s);
  expect((await team.root.get("/problems")).body.problems).toContainEqual(
    expect.objectContaining({ code: "unknown_expert", message: expect.stringMatching(/"prob".*did you mean "probe"/) }),
  );
});

it("keeps asking for approval in an incident whose trigger has been removed, and lets nobody sign in as a trigger", async () => {
  const { options } = await onCallOptions();
  const key = "the-key-of-an-impostor";
  options.auth = { apiKeys: [...options.auth.apiKeys, { key, tenant: "acme", user: "trigger:alerts" }] };
  const before = await startService(options);
  const { threadId } = await clientsAt([before.url]).send(group("g", alert("A")));
  expect((await before.as(key).get("/threads")).status).toBe(403);
  await before.belay.close();
  const { ann } = clientsAt([(await startService({ ...options, triggers: {}, dir: before.dir })).url]);
  expect((await ann.chat(call("restart"), { threadId })).body.status).toBe("interrupted");
});

it("takes up triggers and notifiers at a reload, and keeps the old ones if the new are wrong", async () => {
  const [old, next] = [await startReceiver(), await startReceiver()];
  old.answer = () => 500;
  const service = await startService({ files: { "experts/probe.yaml": { name: "probe", prompt: "Hi" } } });
  const { post, send } = clientsAt([service.url]);
  const reload = (receiver, notify = ["hook"]) => {
    const alerts = { type: "alertmanager", expert: "probe", secret: SECRET, notify };
    service.write("belay.yaml", { triggers: { alerts }, notifiers: { hook: receiver.settings } });
    return service.post("/reload");
  };
  expect((await post(group("g", alert("A")))).status).toBe(404);
  await reload(old);
  const first = await send(group("g", alert("A")));
  await expect.poll(() => old.requests).not.toEqual([]);
  expect((await reload(next, ["hok"])).body.detail).toMatch(
    /belay.yaml:\d+.*"hok", which is not under notifiers.*"hook"/,
  );
  await reload(next);
  expect(await next.has(1)).toMatchObject([
    { id: old.requests[0].id, data: { ...first, url: `${service.url}/#/threads/${first.threadId}` } },
  ]);
});

it("retries a notice for a day, and at most a minute apart during the first hour", () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  const began = Date.now();
  const notice = { attempts: 1, firstAttemptAt: new Date(began).toISOString() };
  const busy = new BelayError("notice_failed", "429", { retryable: true, retryAfterMs: 7_200_000 });
  for (; notice.attempts < 1000; notice.attempts++) {
    const next = nextAttemptAt(notice, notice.attempts % 9 ? new Error("down") : busy);
    if (!next) break;
    expect(Date.parse(next) - Date.now()).toBeLessThanOrEqual(Date.now() - began < 3_600_000 ? 60_000 : 3_600_000);
    vi.setSystemTime(next);
  }
  expect(Math.floor((Date.now() - began) / 3_600_000)).toBe(24);
});
