import { agentTool, defineTool, MCPRuntime } from "belay";
import { testMcpServer } from "belay/testing";
import { expect, onTestFinished } from "vitest";
import { gate, plan, planningModel } from "../harness.ts";
import { clientOf, expertWith } from "../service.ts";

const PEOPLE = {
  ann: ["on-call"],
  bob: ["on-call"],
  cat: ["on-call", "dba"],
  lea: ["lead"],
  lou: ["lead"],
  eve: [],
  root: ["admin"],
  audrey: ["auditor"],
};

export const keyOf = (name: string) => `key-of-${name}`.padEnd(24, "-");

const apiKeys = [
  ...Object.entries(PEOPLE).map(([user, roles]) => ({ key: keyOf(user), tenant: "acme", user, roles })),
  { key: keyOf("stranger"), tenant: "globex", user: "ann", roles: ["admin", "auditor", "on-call", "lead"] },
];

export const call = (name: string, args?: object) => plan([{ name, arguments: args }]);
export const yes = (id: string) => ({ answers: { [id]: { approved: true } } });
export const no = (id: string) => ({ answers: { [id]: { approved: false } } });

/** Starts the service with these options, and gives the address of each of its replicas. */
export type Start = (options: object) => Promise<string[]>;

/** The options of a service for a team. `entry` is laid over that of its MCP server, and `approval` is for `restart`. */
export async function teamOptions({ approval = true, entry = {} } = {}) {
  const done: string[] = [];
  const model = planningModel();
  const release = gate();
  onTestFinished(() => release.open());
  const run = (_args, { user }) => `ran as ${user} (${done.push(user)})`;
  const schema = { type: "object" };
  const restart = defineTool({ name: "restart", description: "Restarts the database.", schema, approval, run });
  const tools = [
    restart,
    defineTool({ name: "whoami", description: "", readOnly: true, run: (_args, { user, roles }) => ({ user, roles }) }),
    defineTool({ name: "scale", description: "", schema, safe: true, run }),
    defineTool({
      name: "pay",
      description: "",
      schema,
      timeoutMs: 20,
      run: (...args) => run(...args) && release.opened,
    }),
    defineTool({ name: "hold", description: "", readOnly: true, run: () => release.opened }),
    defineTool({ name: "ask", description: "", readOnly: true, run: (_args, ctx) => ctx.interrupt("Which?") }),
    (ctx) => (ctx.roles.includes("dba") ? defineTool({ name: "vacuum", description: "", approval: true, run }) : []),
    agentTool(expertWith({ name: "helper", model, tools: [restart] })),
  ];
  const drop = {
    destructive: true,
    description: "Drops it.",
    schema: { properties: { who: {} } },
    run: (args) => args,
  };
  const server = await testMcpServer({ tools: { drop } });
  onTestFinished(() => server.stop());
  const experts = [
    expertWith(({ settings }) => ({ model, tools, mcp: new MCPRuntime(settings, { servers: ["ops"] }) })),
    expertWith({ name: "dba", roles: ["dba"], model }),
  ];
  const options = { experts, auth: { apiKeys }, mcpServers: { ops: { ...server.entry, ...entry } } };
  return { options, model, server, done, release: release.open };
}

/** A client for each person. People are spread over the replicas, so that one's act must reach another's replica. */
export function peopleAt(urls: string[]) {
  const entries = [...Object.keys(PEOPLE), "stranger"].map((name, n) => {
    const client = clientOf(urls[n % urls.length], keyOf(name));
    return [
      name,
      {
        ...client,
        patch: (id: string, body: object) => client.request("PATCH", `/api/v1/threads/${id}`, body),
        remove: (id: string) => client.request("DELETE", `/api/v1/threads/${id}`),
        resume: (body: object) => client.post("/threads/t/resume", body),
        threadIds: async (query = "") => (await client.get(`/threads${query}`)).body.threads.map(({ id }) => id),
        inbox: async (query = "") => (await client.get(`/interrupts${query}`)).body.interrupts,
        writes: async (query = "") => (await client.get(`/writes${query}`)).body.writes,
        /** Sends a message to the thread `t`, and gives the question at which its run pauses. */
        async pause(message: string, rest = {}) {
          const { body } = await client.chat(message, { threadId: "t", ...rest });
          expect(body).toMatchObject({ status: "interrupted" });
          return { ...body.interrupts[0], runId: body.runId };
        },
      },
    ];
  });
  return Object.fromEntries(entries);
}

export async function startTeam(start: Start, settings = {}) {
  const { options, ...rest } = await teamOptions(settings);
  return { ...rest, ...peopleAt(await start(options)) };
}
