import { today } from "../../core/spend.ts";
import { requireOperator } from "../../host/access.ts";
import { DAY_MS } from "../../util/time.ts";
import { kpiQuery } from "../requests.ts";
import { type Route, route } from "../route.ts";

export const serviceRoutes: Route[] = [
  route("get", "/healthz", {
    public: true,
    summary: "Whether the process is up.",
    reply: "Health",
    handle: () => ({ status: "ok" }),
  }),
  route("get", "/readyz", {
    public: true,
    summary: "Whether a message would be accepted: 503 while the store fails, or the service shuts down.",
    reply: "Health",
    async handle({ host }) {
      await host.checkReady();
      return { status: "ready" };
    },
  }),
  route("get", "/metrics", {
    summary: "This process's figures, for Prometheus. For operators.",
    produces: ["text/plain"],
    async handle({ metrics, caller, res }) {
      requireOperator(caller);
      const text = await metrics.text();
      res.setHeader("content-type", "text/plain; version=0.0.4; charset=utf-8").end(text);
    },
  }),
  route("get", "/api/v1/me", {
    summary: "Who the service takes you for.",
    reply: "Identity",
    handle: ({ caller: { tenant, user, roles } }) => ({ tenant, user, roles }),
  }),
  route("get", "/api/v1/experts", {
    summary: "The experts that you may use.",
    reply: "ExpertList",
    handle: ({ host, caller }) => ({ experts: host.experts.list(caller) }),
  }),
  route("get", "/api/v1/experts/:name", {
    summary: "An expert, with its tools and its graph as Mermaid and as JSON.",
    reply: "Expert",
    handle: ({ host, caller, param }) => host.experts.describe(caller, param("name")),
  }),
  route("get", "/api/v1/mcp/servers", {
    summary: "The state of the MCP connections that you may use.",
    reply: "ServerList",
    handle: async ({ host, caller }) => ({ servers: await host.serversWithSignIns(caller) }),
  }),
  route("post", "/api/v1/mcp/servers/:name/refresh", {
    summary: "Renew a server's connections. For operators.",
    reply: "RefreshedServer",
    handle: ({ host, caller, param }) => host.refreshServer(caller, param("name")),
  }),
  route("post", "/api/v1/reload", {
    summary: "Read the project's files again. For operators.",
    reply: "Reload",
    handle: ({ host, caller }) => host.reload(caller),
  }),
  route("get", "/api/v1/problems", {
    summary: "What was wrong in the project's files, as of the start or the last reload. For operators.",
    reply: "FileProblems",
    handle({ host, caller }) {
      requireOperator(caller);
      return { problems: host.problems };
    },
  }),
  route("get", "/api/v1/kpi", {
    summary: "Your tenant's runs, latency, errors, tokens and cost: in all, by period, by expert and by tool.",
    query: kpiQuery,
    reply: "Kpi",
    async handle({ host, caller, query: { period, expert, ...window } }) {
      const until = window.until ?? new Date(Date.now() + 1).toISOString();
      const since = window.since ?? new Date(Date.parse(until) - DAY_MS).toISOString();
      const { kpi } = host.store;
      const query = { tenant: caller.tenant, since, until, expert };
      const [date, budget] = [today(), host.config.budgets.tenantPerDay];
      return {
        since,
        until,
        period,
        total: (await kpi.runs(query))[0],
        byPeriod: await kpi.runs({ ...query, groupBy: period }),
        byExpert: await kpi.runs({ ...query, groupBy: "expert" }),
        byTool: await kpi.tools({ ...query, groupBy: "tool" }),
        today: budget && { date, spent: await host.store.spend(caller.tenant, date), budget },
      };
    },
  }),
];
