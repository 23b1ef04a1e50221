import { testMcpServer } from "belay/testing";
import { expect, onTestFinished } from "vitest";
import { servePlanningModel, spawnService } from "../process.ts";
import { projectFolder } from "../service.ts";
import { yes } from "../teams/team.ts";
import { alert, ended, group, SECRET, startReceiver } from "./harness.ts";
import { shown, startSlack } from "./slack-stand-in.ts";

const INCIDENTS = 12;

/**
 * Takes incidents from alert to approved remedy to recovery, on this many replicas of the built service. A replica is killed
 * at each kind of moment: with alerts in flight, inside a write, while a webhook takes a notice, and while Slack takes a post.
 */
export async function expectPromisesUnderKills(replicaCount: number, backend: Record<string, string> = {}) {
  const kills = new Set(["alert 5", "notice 4", "write 3", "post 9", "notice 20"]);
  const seen = { alert: 0, notice: 0, write: 0, post: 0 };
  let killing: Promise<unknown> = Promise.resolve();
  let victim = 0;
  const reach = async (kind: keyof typeof seen) => {
    if (!kills.delete(`${kind} ${++seen[kind]}`)) return;
    const index = victim++ % replicaCount;
    const killed = killing.then(() => replicas[index].kill());
    killing = killed.then(async () => replicas.splice(index, 1, await spawnService(dir, env)));
    await killed;
  };

  const server = await testMcpServer({ tools: { fix: { run: () => reach("write").then(() => "fixed") } } });
  onTestFinished(() => server.stop());
  const receiver = await startReceiver();
  receiver.answer = () => reach("notice").then(() => 200);
  const slack = await startSlack();
  slack.fault = (method) => method === "chat.postMessage" && { afterwards: () => reach("post") };
  const remedy = (message: string) => [
    [{ name: "ops__fix", arguments: { alert: /"alertname":"(\w+)"/.exec(message)[1] } }],
  ];
  const env = { ...(await servePlanningModel(remedy)), ...backend };
  const { dir } = projectFolder({
    "experts/probe.yaml": { name: "probe", prompt: "Hi", mcpServers: ["ops"] },
    "mcp-config/ops.json": { mcpServers: { ops: server.entry } },
    "belay.yaml": {
      triggers: { alerts: { type: "alertmanager", expert: "probe", secret: SECRET, notify: ["hook", "channel"] } },
      notifiers: { hook: receiver.settings, channel: { ...slack.settings, users: {} } },
    },
  });
  const replicas = await Promise.all(Array.from({ length: replicaCount }, () => spawnService(dir, env)));

  /** Sends until a replica gives one of these statuses, as a sender or a person would. */
  let turn = 0;
  const post = async (path: string, body: object, statuses: number[]) => {
    let reply: { status: number; body };
    const headers = { authorization: `Bearer ${SECRET}` };
    const tryOnce = async () => {
      reply = await replicas[turn++ % replicaCount].post(path, body, { headers, signal: AbortSignal.timeout(20_000) });
      return reply.status;
    };
    await expect.poll(tryOnce, { timeout: 90_000, interval: 100 }).toBeOneOf(statuses);
    return reply.body;
  };
  const heard = async (threadId: string, type: string) => {
    const find = () => receiver.taken.find((notice) => notice.type === type && notice.data.threadId === threadId);
    await expect.poll(find, { timeout: 90_000 }).toBeDefined();
    return find().data;
  };
  const incident = async (name: string) => {
    const copies = [0, 1].map(() => post("/triggers/alerts", group(name, alert(name)), [202]));
    await Promise.race(copies).then(() => reach("alert"));
    const [{ threadId }, copy] = await Promise.all(copies);
    expect(copy.threadId).toBe(threadId);
    const { interrupts } = await heard(threadId, "run.interrupted");
    await post(`/threads/${threadId}/resume`, yes(interrupts[0].id), [200, 409]);
    const { status, toolCalls } = await heard(threadId, "run.finished");
    await post("/triggers/alerts", group(name, ended(name)), [202]);
    await heard(threadId, "incident.resolved");
    return { name, threadId, status, outcomes: toolCalls.map(({ outcome }) => outcome) };
  };
  const incidents = await Promise.all(Array.from({ length: INCIDENTS }, (_, n) => incident(`A${n}`)));
  const resolved = () => slack.posts.filter((message) => shown(message).startsWith("Resolved"));
  await expect.poll(resolved, { timeout: 90_000 }).toHaveLength(INCIDENTS);
  await killing;

  expect([...kills]).toEqual([]);
  const fixed = server.calls.map((call) => call.arguments.alert);
  expect(fixed).toEqual([...new Set(fixed)]);
  for (const { name, threadId, status, outcomes } of incidents) {
    expect([status, outcomes]).toEqual([
      "completed",
      [fixed.includes(name) ? expect.stringMatching(/ok|unknown/) : "unknown"],
    ]);
    const types = receiver.taken.filter(({ data }) => data.threadId === threadId).map(({ type }) => type);
    expect(types).toEqual(["run.interrupted", "run.finished", "incident.resolved"]);
    const posts = slack.posts.filter((message) => message.metadata.event_payload.thread === threadId);
    expect(posts.map((message) => [shown(message).split(/[:\n]/)[0], message.thread_ts])).toEqual([
      [name, undefined],
      ...["Approved by local", "done", "Resolved"].map((start) => [start, posts[0].ts]),
    ]);
  }
  expect((await replicas[0].get("/threads")).body.threads).toHaveLength(INCIDENTS);
  expect((await replicas[0].get("/triggers")).body.triggers[0].counts).toMatchObject({
    run: INCIDENTS,
    resolved: INCIDENTS,
  });
}
