import { json, text } from "node:stream/consumers";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, Server } from "@modelcontextprotocol/server";
import { type BelayOptions, MCPRuntime } from "belay";
import { exportJWK, generateKeyPair } from "jose";
import Provider from "oidc-provider";
import { vi } from "vitest";
import { planningModel } from "../../harness.ts";
import { LOGIN_PAGE, visitIssuer } from "../../issuer.ts";
import { listen } from "../../listen.ts";
import { clientOf, expertWith, startService } from "../../service.ts";
import { call, keyOf } from "../../teams/team.ts";

const jwks = generateKeyPair("RS256", { extractable: true }).then(async ({ privateKey }) => ({
  keys: [await exportJWK(privateKey)],
}));

/**
 * A real authorisation server on loopback, at `path`. It registers clients, takes resource indicators, rotates refresh
 * tokens, and ends a grant whose token is used twice. Anyone but "nobody" can log in by name. With `jwtAudience`, its access
 * tokens are JWTs for that audience.
 */
export async function startAuthorizationServer({ path = "", jwtAudience = "" } = {}) {
  const state = {
    /** Answers a request in the issuer's place, if it returns something. */
    intercept: (_req, _res): unknown => undefined,
    alter: (_ctx) => {},
    rotates: true,
    requests: [] as string[],
    /** The parameters of each request that was given tokens. */
    grants: [],
    secrets: [] as string[],
    revocations: 0,
  };
  const server = await listen(async (req, res) => {
    state.requests.push(req.url.split("?")[0]);
    if (await state.intercept(req, res)) return;
    if (req.url.startsWith("/interaction/")) return logIn(req, res);
    if (!req.url.startsWith(`${path}/`)) return void res.writeHead(404).end();
    Object.assign(req, { originalUrl: req.url, url: req.url.slice(path.length) });
    provider.callback()(req, res);
  });
  // The provider warns of its test settings each time that it is made.
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  const provider = new Provider(server.url + path, {
    jwks: await jwks,
    cookies: { keys: ["for the test"] },
    scopes: ["openid", "offline_access", "read", "write"],
    features: {
      devInteractions: { enabled: false },
      clientCredentials: { enabled: true },
      registration: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: (_ctx, resource) => ({
          scope: "read write",
          audience: jwtAudience || resource,
          accessTokenFormat: jwtAudience ? "jwt" : "opaque",
        }),
      },
    },
    pkce: { required: () => true },
    rotateRefreshToken: () => state.rotates,
    ttl: {
      AccessToken: 3600,
      ClientCredentials: 3600,
      RefreshToken: 86_400,
      Grant: 86_400,
      Session: 3600,
      Interaction: 600,
    },
    findAccount: (_ctx, sub) => ({ accountId: sub, claims: () => ({ sub }) }),
  });
  warn.mockRestore();
  async function logIn(req, res) {
    if (req.method === "GET") return void res.setHeader("content-type", "text/html").end(LOGIN_PAGE);
    const accountId = new URLSearchParams(await text(req)).get("login");
    if (accountId === "nobody") return provider.interactionFinished(req, res, { error: "access_denied" });
    const { params } = await provider.interactionDetails(req, res);
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    grant.addResourceScope(params.resource, params.scope);
    await provider.interactionFinished(req, res, { login: { accountId }, consent: { grantId: await grant.save() } });
  }
  provider.use(async (ctx, next) => {
    await next();
    await state.alter(ctx);
  });
  provider.on("grant.success", ({ oidc, body }) => {
    state.grants.push(oidc.params);
    state.secrets.push(body.access_token, body.refresh_token);
  });
  provider.on("grant.revoked", () => state.revocations++);
  return Object.assign(state, {
    server,
    provider,
    url: server.url + path,
    refreshes: () => state.grants.filter(({ grant_type }) => grant_type === "refresh_token").length,
    /** Registers a client as its operator would. */
    addClient: (client) =>
      provider.Client.adapter.upsert(client.client_id, {
        grant_types: ["authorization_code", "refresh_token"],
        ...client,
      }),
  });
}

const TOOLS = [
  { name: "whoami", annotations: { readOnlyHint: true } },
  { name: "close", annotations: { destructiveHint: false } },
  { name: "purge", annotations: { destructiveHint: true } },
].map((tool) => ({ ...tool, inputSchema: { type: "object" } }));

/** An MCP server that takes the issuer's tokens, and answers with their account. Its tool "close" needs the scope `write`. */
export async function startProtectedServer(issuer, { listsForAnyone = false } = {}) {
  const ran: string[] = [];
  const [seen, expired] = [new Set<string>(), new Set<string>()];
  const state = { issuer, rejectsAll: false, paths: [] as string[], metadata: {}, usualMetadata: undefined };
  const server = await listen(async (req, res) => {
    state.paths.push(req.url);
    const own = { resource: url, authorization_servers: [state.issuer.url], scopes_supported: ["read"] };
    const metadata = req.url === "/metadata" || listsForAnyone ? { ...own, ...state.metadata } : state.usualMetadata;
    if (req.url !== "/mcp") return void res.writeHead(metadata ? 200 : 404).end(JSON.stringify(metadata));
    const body = req.method === "POST" ? await json(req) : undefined;
    const given = req.headers.authorization?.slice("Bearer ".length);
    const token =
      given && !expired.has(given) && !state.rejectsAll && (await state.issuer.provider.AccessToken.find(given));
    if (given) seen.add(given);
    const refuse = (status, more = "") =>
      res.writeHead(status, { "www-authenticate": `Bearer ${more}resource_metadata="${server.url}/metadata"` });
    // Some servers repeat what they were sent.
    if (!token && (given || !listsForAnyone || body?.method === "tools/call"))
      return void refuse(401).end(`not ${given}`);
    if (body?.params?.name === "close" && !token.scopes.has("write"))
      return void refuse(403, 'error="insufficient_scope", scope="write", ').end();
    const handler = createMcpHandler(() => {
      const mcp = new Server({ name: "tickets", version: "1" }, { capabilities: { tools: {} } });
      mcp.setRequestHandler("tools/list", () => ({ tools: TOOLS }));
      mcp.setRequestHandler("tools/call", ({ params }) => {
        ran.push(`${params.name} as ${token.accountId}`);
        return { content: [{ type: "text", text: ran.at(-1) }] };
      });
      return mcp;
    });
    await toNodeHandler(handler)(req, res, body);
  });
  const url = `${server.url}/mcp`;
  /** Refuses every access token that it has seen so far. */
  const expireTokens = () => {
    for (const token of seen) expired.add(token);
  };
  return Object.assign(state, { url, origin: server.url, ran, expireTokens });
}

const apiKeys = [
  ...["ann", "bob"].map((user) => ({ key: keyOf(user), tenant: "acme", user })),
  { key: keyOf("root"), tenant: "acme", user: "root", roles: ["admin", "operator"] },
  { key: keyOf("stranger"), tenant: "globex", user: "ann", roles: ["admin"] },
];

/** A service whose expert "probe" uses all of `mcpServers`. */
export async function startBelay(mcpServers, options: BelayOptions = {}) {
  const logs = [];
  const write = (fields, message) => logs.push({ ...fields, message });
  const logger = { debug: write, info: write, warn: write, error: write, child: () => logger };
  const Probe = expertWith(({ settings }) => ({ mcp: new MCPRuntime(settings, { servers: Object.keys(mcpServers) }) }));
  const defaults = { experts: [Probe], mcpServers, model: planningModel(), auth: { apiKeys }, logger };
  const service = await startService({ ...defaults, ...options });
  return { ...service, logs, ...peopleAt(service.url) };
}

export function peopleAt(url: string) {
  const person = (name: string) => {
    const api = clientOf(url, keyOf(name));
    const route = "/mcp/servers/tickets/sign-in";
    /** Begins a sign-in. Its `back` returns from the issuer as a browser does, with the cookie unless others are given. */
    const begin = async (headers = {}) => {
      const reply = await api.request("POST", `/api/v1${route}`, undefined, { headers });
      const cookie = reply.headers.getSetCookie().map((line) => line.split(";")[0]);
      const visit = (login = name) => visitIssuer(reply.body.url, login, url);
      const back = (query: string, headers: object = { cookie }, at = url) =>
        clientOf(at).request("GET", `/oauth/callback${query}`, undefined, { redirect: "manual", headers });
      return {
        ...reply,
        cookie,
        visit,
        back,
        params: Object.fromEntries(URL.parse(reply.body.url)?.searchParams ?? []),
      };
    };
    return {
      ...api,
      begin,
      async signIn(login = name) {
        const attempt = await begin();
        if (attempt.status !== 200) throw new Error(attempt.text);
        return attempt.back(await attempt.visit(login));
      },
      signOut: () => api.request("DELETE", `/api/v1${route}`),
      ask: async (tool = "whoami", rest = {}) => (await api.chat(call(`tickets__${tool}`), rest)).body,
      server: async () => (await api.get("/mcp/servers")).body.servers.find((server) => server.name === "tickets"),
    };
  };
  return { ann: person("ann"), bob: person("bob"), root: person("root"), stranger: person("stranger") };
}

/** An issuer, a server called "tickets" that takes its tokens, and a service that knows only the server's URL. */
export async function startWorld({ issuer: ofIssuer = {}, server: ofServer = {}, entry = {}, ...options } = {}) {
  const issuer = await startAuthorizationServer(ofIssuer);
  const tickets = await startProtectedServer(issuer, ofServer);
  const start = (more = {}, edits = {}) =>
    startBelay({ tickets: { url: tickets.url, ...entry, ...edits } }, { ...options, ...more });
  const service = await start();
  /** Starts the service again on its folder. `edits` are laid over the server's entry. */
  const restart = async (more = {}, edits = {}, old = service) => {
    await old.belay.close();
    return start({ dir: service.dir, ...more }, edits);
  };
  return { issuer, tickets, ...service, start, restart };
}

export const kindsOf = ({ gaps }) => gaps.map(({ kind }) => kind);
