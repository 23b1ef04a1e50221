import { createHmac } from "node:crypto";
import { Webhook } from "standardwebhooks";
import { describe, expect, it } from "vitest";
import { startService } from "../service.ts";
import { alert, group, HOOK_SECRET, SECRET, startAlone, startOnCall } from "./harness.ts";

const hmac = (text: string, secret = SECRET) => createHmac("sha256", secret).update(text).digest("hex");
const withTrigger = (trigger: object) => startOnCall(startAlone, { trigger });

describe("Alertmanager", () => {
  it("may leave out every optional field, and says when it has cut the group", async () => {
    const team = await withTrigger({});
    const body = { truncatedAlerts: 3, alerts: [{ labels: { alertname: "A", instance: "db-1" }, annotations: null }] };
    const { threadId } = await team.send(body);
    expect(await team.send(body)).toEqual({ threadId, skipped: "duplicate" });
    expect((await team.receipts("?outcome=run"))[0]).toMatchObject({
      title: "A on db-1",
      detail: expect.stringContaining("left out 3"),
    });
    expect(await team.send({ alerts: [] })).toEqual({ skipped: "ignored" });
  });

  it("may send thousands of alerts at once", async () => {
    const team = await withTrigger({});
    const body = group("g", ...Array.from({ length: 1500 }, (_, n) => alert(`A${n}`)));
    const { threadId } = await team.send(body);
    expect(await team.send(body)).toEqual({ threadId, skipped: "duplicate" });
  });
});

describe("Grafana", () => {
  it("signs the raw body, with or without a timestamp", async () => {
    const team = await withTrigger({ type: "grafana" });
    const body = JSON.stringify(group("g", alert("A", { values: { B: 97.5 } })), null, 1);
    const post = (signature: string, rest = {}) =>
      team.post(body, { key: "", headers: { "x-grafana-alerting-signature": signature, ...rest } });
    const stamp = { "x-grafana-alerting-timestamp": "1772334000" };
    for (const wrong of [post(hmac(body, "other")), post(hmac(body), stamp), post("zz")])
      expect((await wrong).status).toBe(401);
    const first = (await post(hmac(body))).body;
    expect((await post(hmac(`1772334000:${body}`), stamp)).body).toEqual({
      threadId: first.threadId,
      skipped: "duplicate",
    });
    await team.reaches("completed", first);
    expect((await team.messagesOf(first))[0].content).toContain('"values":{"B":97.5}');
  });
});

describe("PagerDuty", () => {
  const incident = {
    id: "Q1",
    title: "The shop is down",
    urgency: "high",
    service: { id: "P1", summary: "Shop" },
    priority: null,
  };
  const event = (id: string, event_type: string, data: unknown = incident) =>
    JSON.stringify({ event: { id, event_type, data } });
  const signed = (body: string, ...secrets: string[]) => ({
    key: "",
    headers: { "x-pagerduty-signature": secrets.map((secret) => `v1=${hmac(body, secret)}`).join(", ") },
  });

  it("is accepted if any of its signatures matches", async () => {
    const team = await withTrigger({ type: "pagerduty" });
    const body = event("1", "incident.triggered");
    expect((await team.post(body, signed(body, "old", "older"))).status).toBe(401);
    expect((await team.post(`${body} `, signed(body, SECRET))).status).toBe(401);
    expect(await team.send(body, signed(body, "old", SECRET))).toHaveProperty("runId");
  });

  it("opens, resolves and reopens one thread for an incident, and acknowledges the events of no interest", async () => {
    const team = await withTrigger({
      type: "pagerduty",
      match: { service: "Shop", "service.id": "P1", urgency: ["high"] },
    });
    const first = await team.send(event("1", "incident.triggered"));
    const { threadId } = first;
    await team.reaches("completed", first);
    expect(await team.send(event("1", "incident.triggered"))).toEqual({ threadId, skipped: "duplicate" });
    for (const other of [
      event("2", "incident.acknowledged"),
      event("3", "service.updated", {}),
      event("4", "pagey.ping", null),
    ]) {
      expect(await team.send(other)).toEqual({ skipped: "ignored" });
    }
    expect(await team.send(event("5", "incident.triggered", { ...incident, id: "Q2", urgency: "low" }))).toEqual({
      skipped: "no_match",
    });
    expect(await team.send(event("6", "incident.resolved"))).toEqual({ threadId, skipped: "resolved" });
    expect(await team.send(event("7", "incident.reopened"))).toEqual({ threadId, runId: expect.any(String) });
    expect(await team.send(event("6", "incident.resolved"))).toEqual({ threadId, skipped: "duplicate" });
    expect((await team.ann.get(`/threads/${threadId}`)).body).toMatchObject({
      title: "The shop is down",
      incident: "firing",
    });
  });
});

describe("a plain webhook", () => {
  it("takes any JSON as an incident of its own, keeps long integers, and knows a repeat by its header", async () => {
    const team = await withTrigger({ type: "webhook" });
    const all = [];
    for (const body of ['{"id":9007199254740993}', '{"id":9007199254740993}', "[1]", '"down"', "null"])
      all.push(await team.send(body));
    expect(new Set(all.map(({ threadId, runId }) => runId && threadId)).size).toBe(5);
    await team.reaches("completed", all[0]);
    expect((await team.messagesOf(all[0]))[0].content).toContain('\n{"id":9007199254740993}\n');
    for (const headers of [{ "idempotency-key": "1" }, { "webhook-id": "2" }]) {
      const { threadId } = await team.send({ n: 1 }, { headers });
      expect(await team.send({ n: 2 }, { headers })).toEqual({ threadId, skipped: "duplicate" });
    }
  });

  it("can name its group and its recovery", async () => {
    const settings = {
      groupBy: ["check.name"],
      resolvedWhen: { state: "OK" },
      match: { state: ["FAIL"] },
      titleFrom: "text",
    };
    const team = await withTrigger({ type: "webhook", ...settings });
    const state = (state: string, name = "shop") => team.send({ check: { name }, state, text: `${name} fails` });
    const first = await state("FAIL");
    const { threadId } = first;
    await team.reaches("completed", first);
    expect(await state("FAIL")).toEqual({ threadId, skipped: "duplicate" });
    expect(await state("WARN")).toEqual({ skipped: "no_match" });
    expect((await state("FAIL", "mail")).threadId).not.toBe(threadId);
    expect(await state("OK")).toEqual({ threadId, skipped: "resolved" });
    expect((await team.ann.get("/threads?incident=resolved")).body.threads).toMatchObject([
      { id: threadId, title: "shop fails" },
    ]);
    expect(await state("FAIL")).toEqual({ threadId, runId: expect.any(String) });
    expect((await team.post({ state: "FAIL" })).body).toMatchObject({ status: 400, field: "check.name" });
  });

  it("may sign as Standard Webhooks describes", async () => {
    const team = await withTrigger({ type: "webhook", secret: HOOK_SECRET });
    const post = (body: string, time = new Date()) => {
      const signature = new Webhook(HOOK_SECRET).sign("id", time, '{"é":1}');
      const timestamp = String(Math.floor(time.getTime() / 1000));
      return team.post(body, {
        key: "",
        headers: { "webhook-id": "id", "webhook-timestamp": timestamp, "webhook-signature": signature },
      });
    };
    const replies = [await post('{"é":2}'), await post('{"é":1}', new Date(0)), await post('{"é":1}')];
    expect(replies.map(({ status }) => status)).toEqual([401, 401, 202]);
  });
});

it.each([
  ["type: alertmanger\nsecret: s", /did you mean "alertmanager"/],
  ["type: grafana", /triggers.t.secret is required/],
  ["type: grafana\nsecret: s\nmatch:", /triggers.t.match is blank/],
  ["type: grafana\nsecret: s\nmatch: { severity: }", /triggers.t.match.severity is blank/],
  ["type: grafana\nsecret: s\nshared:", /triggers.t.shared is blank/],
  ["type: grafana\nsecret: s\nautoAprove: [x]", /did you mean "autoApprove"/],
  ['type: grafana\nsecret: s\nautoApprove: [restart_*, "!restart_db"]', /autoApprove.*1.* cannot begin with "!"/],
  [
    "type: grafana\nsecret: s\nnotify: theirs",
    /a notifier of the tenant "globex", but the trigger's tenant is "local"/,
  ],
  ["type: webhook\nsecret: s\nresolvedWhen: { state: OK }", /resolvedWhen needs groupBy/],
  ["type: schedule\nprompt: Hi\ncron: 0 8 * *", /belay.yaml:\d+.*cron must have five fields/],
  ["type: schedule\nprompt: Hi\ncron: 2031-01-01T00:00:00", /cron must have five fields/],
  ["type: schedule\nprompt: Hi\ncron: 0 0 31 2 *", /no time that will ever come/],
  ["type: schedule\nprompt: Hi\ncron: 0 8 * * *\ntimezone: Europe/Olso", /did you mean "Europe\/Oslo"/],
])("names the mistake in %j", async (lines, message) => {
  const notifiers = `notifiers:\n  theirs: { type: webhook, tenant: globex, url: "http://127.0.0.1:1", secret: "${HOOK_SECRET}" }`;
  const trigger = `expert: probe\n${lines}`.replace(/^/gm, "    ");
  await expect(
    startService({ files: { "belay.yaml": `${notifiers}\ntriggers:\n  t:\n${trigger}\n` } }),
  ).rejects.toThrow(message);
});
