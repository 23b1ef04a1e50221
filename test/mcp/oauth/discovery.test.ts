import { describe, expect, it, vi } from "vitest";
import { checkAddress } from "../../../src/mcp/oauth/fetch.ts";
import { listen } from "../../listen.ts";
import { tunnelProxy } from "../../net/network.ts";
import { kindsOf, startAuthorizationServer, startBelay, startWorld } from "./world.ts";

// These names are never looked up or connected to: the table answers for them.
vi.mock("node:dns/promises", () => ({
  lookup: async (host: string) => {
    const address = { public: "93.184.215.14", private: "10.0.0.7", local: "127.0.0.1" }[host.split(".").at(-2)];
    return [{ address: address ?? host }];
  },
}));

it("prefers the metadata that the 401 names, and finds an issuer that has a path", async () => {
  const { ann, tickets, issuer } = await startWorld({ issuer: { path: "/teams/blue" } });
  const stale = await startAuthorizationServer();
  tickets.usualMetadata = { resource: tickets.url, authorization_servers: [stale.url] };
  await ann.signIn();
  expect([kindsOf(await ann.ask()), stale.requests]).toEqual([[], []]);
  expect(issuer.requests.slice(0, 2)).toEqual([
    "/.well-known/oauth-authorization-server/teams/blue",
    "/.well-known/openid-configuration/teams/blue",
  ]);
});

it("sends a resource that is a bare origin back letter for letter", async () => {
  const { ann, tickets, issuer } = await startWorld();
  tickets.metadata = { resource: tickets.origin };
  expect((await ann.begin()).params.resource).toBe(tickets.origin);
  await ann.signIn();
  await ann.ask();
  tickets.expireTokens();
  await ann.ask();
  expect(issuer.grants.map(({ resource }) => resource)).toEqual([tickets.origin, tickets.origin]);
});

it("registers anew for each sign-in, so one that the issuer has forgotten does no harm", async () => {
  const { ann, issuer } = await startWorld();
  await ann.signIn();
  await issuer.provider.Client.adapter.destroy(issuer.grants[0].client_id);
  expect([(await ann.signIn()).status, kindsOf(await ann.ask())]).toEqual([303, []]);
});

it("sends the entry's headers to the server's own origin, and not to the issuer", async () => {
  const { ann, issuer } = await startWorld({ entry: { headers: { "x-gateway-key": "for the server" } } });
  const seen = new Set();
  issuer.intercept = ({ headers }) => void seen.add(headers["x-gateway-key"]);
  await ann.signIn();
  expect([...seen]).toEqual([undefined]);
});

it("makes every request of a sign-in, a refresh and a sign-out through the entry's proxy", async () => {
  const proxy = await tunnelProxy();
  const { ann, issuer, tickets } = await startWorld({ entry: { proxy: proxy.url } });
  const [direct, tunnels] = [[], () => proxy.tunnels.filter((to) => issuer.url.endsWith(to)).length];
  // The proxy names no client, so a request is taken to be direct if no tunnel to the issuer was made for it.
  let seen = 0;
  issuer.intercept = ({ method, url }) => {
    if (method === "POST" && !url.startsWith("/interaction") && tunnels() === seen) direct.push(url);
    seen = tunnels();
  };
  await ann.signIn();
  await ann.ask();
  tickets.expireTokens();
  await ann.ask();
  await ann.signOut();
  await expect.poll(() => issuer.revocations).toBe(1);
  expect([issuer.refreshes(), direct]).toEqual([1, []]);
});

describe("a configured client", () => {
  const secret = "a+b/c%d:e";
  async function start() {
    const world = await startWorld({ entry: { auth: { type: "oauth", clientId: "belay", clientSecret: secret } } });
    const redirect_uris = [`${world.url}/oauth/callback`];
    await world.issuer.addClient({ client_id: "belay", client_secret: secret, redirect_uris });
    await world.ann.signIn();
    expect([kindsOf(await world.ann.ask()), world.issuer.requests.includes("/reg")]).toEqual([[], false]);
    return world;
  }

  it("signs nobody out while its secret is wrong", async () => {
    const { tickets, restart } = await start();
    tickets.expireTokens();
    const wrong = await restart({}, { auth: { type: "oauth", clientId: "belay", clientSecret: "wrong" } });
    const reason = expect.stringContaining("invalid_client");
    expect((await wrong.ann.ask()).gaps[0]).toMatchObject({ kind: "server_down", reason });
    expect(kindsOf(await (await restart({}, {}, wrong)).ann.ask())).toEqual([]);
  });

  it("is not taken to another issuer until the entry names that one", async () => {
    const { ann, tickets, restart } = await start();
    tickets.issuer = await startAuthorizationServer();
    expect((await ann.begin()).body.detail).toContain('give it as "issuer"');
    const again = await restart({}, { auth: { type: "oauth", clientId: "belay", issuer: tickets.issuer.url } });
    expect((await again.ann.begin()).body.url).toContain(tickets.issuer.url);
  });
});

describe("an issuer that registers no clients", () => {
  const alter = ({ body }) =>
    body?.issuer &&
    Object.assign(body, { registration_endpoint: undefined, client_id_metadata_document_supported: true });

  it("is given the address of Belay's own metadata", async () => {
    const { ann, issuer, request } = await startWorld({ publicUrl: "https://127.0.0.1/belay" });
    issuer.alter = alter;
    const { params, headers } = await ann.begin();
    expect((await request("GET", "/oauth/client-metadata.json")).body).toMatchObject({
      client_id: params.client_id,
      redirect_uris: ["https://127.0.0.1/belay/oauth/callback"],
    });
    expect(headers.get("set-cookie")).toMatch(/^__Host-.*HttpOnly; Secure; SameSite=Lax/);
  });

  it("gets an error that says what to register, if Belay has no HTTPS address", async () => {
    const { ann, issuer, url } = await startWorld();
    issuer.alter = alter;
    expect((await ann.begin()).body.detail).toContain(`the redirect address ${url}/oauth/callback`);
  });
});

describe("a sign-in does not begin", () => {
  it.each([
    [
      "the metadata is another server's",
      ({ tickets }) => Object.assign(tickets.metadata, { resource: `${tickets.origin}/other` }),
      422,
      "another server",
    ],
    [
      "the metadata is too long",
      ({ tickets }) => Object.assign(tickets.metadata, { padding: " ".repeat(2 ** 20) }),
      503,
      "over the limit",
    ],
    ["the issuer is down", ({ issuer }) => issuer.server.stop(), 503, "the request to 127.0.0.1"],
    [
      "the issuer's page is a script",
      ({ issuer }) =>
        Object.assign(issuer, { alter: ({ body }) => Object.assign(body, { authorization_endpoint: "javascript:1" }) }),
      422,
      "signing in to server",
    ],
  ])("if %s", async (_why, arrange, status, detail) => {
    const world = await startWorld();
    await arrange(world);
    expect((await world.ann.begin()).body).toMatchObject({ status, detail: expect.stringContaining(detail) });
  });

  it("at another issuer than the entry names", async () => {
    const named = await startAuthorizationServer();
    const { ann, issuer } = await startWorld({ entry: { auth: { type: "oauth", issuer: named.url } } });
    expect([(await ann.begin()).status, issuer.requests]).toEqual([422, []]);
  });

  it("at a server that takes only a fixed token", async () => {
    const { url } = await listen((_req, res) => res.writeHead(401, { "www-authenticate": "Bearer" }).end());
    const { ann } = await startBelay({ tickets: { url } });
    expect((await ann.begin()).body.detail).toContain("If it takes a token");
  });
});

it.each([
  ["https://mcp.public.test", "https://id.public.test", undefined],
  ["https://mcp.private.test", "https://id.private.test", undefined],
  ["http://mcp.private.test", "http://mcp.private.test/metadata", undefined],
  ["http://127.0.0.1:1", "http://localhost:2", undefined],
  ["https://mcp.public.test", "https://id.private.test", "private network"],
  ["https://mcp.public.test", "https://id.local.test", "private network"],
  ["https://mcp.public.test", "https://[::1]", "private network"],
  ["https://mcp.public.test", "http://127.0.0.1:2", "HTTPS"],
  ["https://mcp.public.test", "http://id.public.test", "HTTPS"],
  ["https://mcp.private.test", "file:///metadata", "HTTPS"],
])("lets a server at %s name %s, unless: %s", async (url, named, why) => {
  const refusal = await checkAddress(new URL(named), { url }).catch((error) => error.message);
  expect(refusal).toEqual(why && expect.stringContaining(why));
});

it("lets a public server name the private issuer that its entry names", async () => {
  const entry = { url: "https://mcp.public.test", auth: { type: "oauth", issuer: "https://id.private.test/realm" } };
  await expect(checkAddress(new URL("https://id.private.test/token"), entry)).resolves.toBeUndefined();
});
