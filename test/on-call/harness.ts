import { text } from "node:stream/consumers";
import { agentTool, defineTool, MCPRuntime } from "belay";
import { scriptedModel, testMcpServer } from "belay/testing";
import { Webhook } from "standardwebhooks";
import { expect, onTestFinished } from "vitest";
import { gate } from "../harness.ts";
import { listen } from "../listen.ts";
import { clientOf, expertWith, startService } from "../service.ts";
import { keyOf, peopleAt, type Start } from "../teams/team.ts";

export { alert, ended, group } from "./alerts.ts";

export const SECRET = "the-triggers-secret";
export const HOOK_SECRET = `whsec_${Buffer.from("the secret of the test's webhook").toString("base64")}`;

/** One process on SQLite. */
export const startAlone: Start = async (options) => [(await startService(options)).url];

/** A receiver of Standard Webhooks, which checks each signature. It answers with the status that `answer` gives. */
export async function startReceiver() {
  const receiver = {
    /** Every request, also those that it refused. */
    requests: [],
    answer: (_notice): number | Promise<number> => 204,
    /** What it has taken, once for each `webhook-id`. */
    get taken() {
      return [...new Map(this.requests.filter(({ isTaken }) => isTaken).map((each) => [each.id, each])).values()];
    },
    /** Waits until it has taken `count` notices. */
    async has(count: number) {
      await expect.poll(() => this.taken.length).toBeGreaterThanOrEqual(count);
      return this.taken;
    },
  };
  const server = await listen(async (req, res) => {
    const body = await text(req).catch(() => undefined);
    if (body === undefined) return;
    const notice = { id: req.headers["webhook-id"], body, ...new Webhook(HOOK_SECRET).verify(body, req.headers) };
    receiver.requests.push(notice);
    res.statusCode = await receiver.answer(notice);
    notice.isTaken = res.statusCode < 300;
    res.end();
  });
  return Object.assign(receiver, { server, settings: { type: "webhook", url: server.url, secret: HOOK_SECRET } });
}

/** Follows the plan on the first line of the last message that is not a note, and then says what it saw. */
function investigator() {
  return scriptedModel(({ messages }) => {
    const turn = messages.slice(messages.findLastIndex(({ role, note }) => role === "user" && !note));
    const [line] = turn[0].content.split("\n");
    const step = (line.startsWith("[[") ? JSON.parse(line) : [])[
      turn.filter(({ role }) => role === "assistant").length
    ];
    const results = turn.filter(({ role }) => role === "tool").map(({ content }) => content);
    return step ? { calls: step } : `saw: ${results.join(" | ")}`;
  });
}

const ROLES = { ann: ["on-call"], bob: ["on-call"], lea: ["lead"], eve: [], root: ["admin", "operator"] };

const apiKeys = [
  ...Object.entries(ROLES).map(([user, roles]) => ({ key: keyOf(user), tenant: "acme", user, roles })),
  { key: keyOf("stranger"), tenant: "globex", user: "root", roles: ["admin", "operator", "on-call", "lead"] },
];

/**
 * The options of a service for the tenant acme. It has the trigger `alerts`, with `trigger` laid over its settings, and the
 * notifier `hook`. None of its expert's tools asks for approval by itself, except `ops__drop`. `entry` is for that server.
 */
export async function onCallOptions({
  trigger = {},
  triggers = {},
  notifiers = {},
  entry = {},
  expert = {},
  ...rest
} = {}) {
  const done: string[] = [];
  const model = investigator();
  const release = gate();
  onTestFinished(() => release.open());
  const write = (name: string) => () => `${name} ran (${done.push(name)})`;
  const restart = defineTool({ name: "restart", description: "", schema: { type: "object" }, run: write("restart") });
  const tools = [
    restart,
    defineTool({ name: "whoami", description: "", readOnly: true, run: (_args, { user, roles }) => ({ user, roles }) }),
    defineTool({ name: "hold", description: "", readOnly: true, run: () => release.opened }),
    defineTool({ name: "ask", description: "", readOnly: true, run: (_args, ctx) => ctx.interrupt("Which?") }),
    agentTool(expertWith({ name: "helper", model, tools: [restart] })),
  ];
  const server = await testMcpServer({
    tools: { "db.scale": { run: write("scale") }, drop: { destructive: true, run: write("drop") } },
  });
  onTestFinished(() => server.stop());
  const receiver = await startReceiver();
  const inAcme = (all: object) =>
    Object.fromEntries(Object.entries(all).map(([name, settings]) => [name, { tenant: "acme", ...settings }]));
  const alerts = {
    type: "alertmanager",
    expert: "probe",
    secret: SECRET,
    prompt: "Look.",
    notify: ["hook"],
    ...trigger,
  };
  const options = {
    experts: [
      expertWith(({ settings }) => ({ model, tools, mcp: new MCPRuntime(settings, { servers: ["ops"] }), ...expert })),
    ],
    auth: { apiKeys },
    mcpServers: { ops: { ...server.entry, approval: ["drop"], ...entry } },
    publicUrl: "https://belay.example.com",
    triggers: inAcme({ alerts, ...triggers }),
    notifiers: inAcme({ hook: receiver.settings, ...notifiers }),
    ...rest,
  };
  return { options, model, done, receiver, release: release.open };
}

/** The people of `onCallOptions`, and a sender whose requests go to each replica in turn. */
export function clientsAt(urls: string[]) {
  const people = peopleAt(urls);
  let turn = 0;
  const post = (body: unknown, { trigger = "alerts", key = SECRET, headers = {} } = {}) =>
    clientOf(urls[turn++ % urls.length], key).post(`/triggers/${trigger}`, body, { headers });
  return {
    ...people,
    urls,
    post,
    /** Posts, and gives the acknowledgement. */
    async send(...args: Parameters<typeof post>) {
      const { status, body } = await post(...args);
      expect([status, body]).toEqual([202, body]);
      return body;
    },
    /** Waits until the run has this status, and gives its reply. */
    async reaches(status: string, { runId }) {
      const reply = async () => (await people.root.get(`/runs/${runId}`)).body;
      await expect.poll(reply).toMatchObject({ status });
      return reply();
    },
    messagesOf: async ({ threadId }) => (await people.root.get(`/threads/${threadId}/messages`)).body.messages,
    receipts: async (query = "") => (await people.root.get(`/triggers${query}`)).body.receipts,
    notices: async (query = "") => (await people.root.get(`/notices${query}`)).body.notices,
  };
}

export async function startOnCall(start: Start, settings = {}) {
  const { options, ...rest } = await onCallOptions(settings);
  return { ...rest, ...clientsAt(await start(options)) };
}
