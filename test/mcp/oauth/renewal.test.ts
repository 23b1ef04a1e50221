import { openStore } from "belay";
import { expect, it, onTestFinished, vi } from "vitest";
import { BackOff } from "../../../src/mcp/back-off.ts";
import { gate } from "../../harness.ts";
import { serve } from "../servers.ts";
import { describeReplicas } from "./replicas.ts";
import { kindsOf, startAuthorizationServer, startBelay, startWorld } from "./world.ts";

async function signedIn(options = {}) {
  const world = await startWorld(options);
  await world.ann.signIn();
  await world.ann.ask();
  return world;
}

describeReplicas(async () => {
  const store = await openStore({ file: ":memory:" });
  onTestFinished(() => store.close());
  return [store, store];
});

it.each(["http", "sse", "websocket"] as const)("signs in and refreshes over %s with a session", async (kind) => {
  const issuer = await startAuthorizationServer();
  let firstValid = 0;
  const server = await serve(kind, ({ headers }) =>
    issuer.secrets.includes(headers.authorization?.slice(7), firstValid),
  );
  const auth = { type: "oauth", issuer: issuer.url, scope: "read" };
  const { ann } = await startBelay({ tickets: { ...server.entry, auth } });
  await ann.signIn();
  expect(kindsOf(await ann.ask("echo"))).toEqual([]);
  firstValid = issuer.secrets.length;
  await server.restart();
  expect([kindsOf(await ann.ask("echo")), issuer.refreshes()]).toEqual([[], 1]);
});

it("renews a token that has run out before it is sent", async () => {
  const { ann, issuer, restart } = await startWorld();
  issuer.alter = ({ body }) => body?.expires_in && Object.assign(body, { expires_in: 0.001 });
  await ann.signIn();
  issuer.alter = () => {};
  expect([kindsOf(await (await restart()).ann.ask()), issuer.refreshes()]).toEqual([[], 1]);
});

it("keeps the refresh token, also in the store, when a refresh gives only an access token", async () => {
  const { ann, issuer, tickets, restart } = await signedIn();
  issuer.rotates = false;
  issuer.alter = ({ body }) => delete body?.refresh_token;
  for (const start of [() => ({ ann }), () => ({ ann }), restart]) {
    tickets.expireTokens();
    expect(kindsOf(await (await start()).ann.ask())).toEqual([]);
  }
  expect(issuer.refreshes()).toBe(3);
});

it("signs in and refreshes at an issuer that sends null for the fields that it leaves out", async () => {
  const { ann, issuer, tickets } = await startWorld();
  const unset = { id_token: null, client_secret: null, service_documentation: null };
  issuer.alter = ({ body }) => body?.constructor === Object && Object.assign(body, unset);
  await ann.signIn();
  await ann.ask();
  tickets.expireTokens();
  expect([kindsOf(await ann.ask()), issuer.refreshes()]).toEqual([[], 1]);
});

it.each([
  ["drops the connection", (req) => req.socket.destroy()],
  ["answers 503 with invalid_grant", (_req, res) => res.writeHead(503).end('{"error":"invalid_grant"}')],
  ["limits the rate", (_req, res) => res.writeHead(429).end()],
  ["is hidden by a gateway's page", (_req, res) => res.writeHead(403).end("<html>No</html>")],
  ["answers with something else", (_req, res) => res.end("hello")],
])("signs nobody out when the issuer %s", async (_what, fail) => {
  const { ann, issuer, tickets } = await signedIn({ entry: { retries: 1 } });
  issuer.intercept = fail;
  tickets.expireTokens();
  expect([await ann.ask(), await ann.ask()].flatMap(kindsOf)).not.toContain("sign_in");
  expect([(await ann.server()).signIn.state, tickets.ran.length]).toEqual(["signed_in", 1]);
  issuer.intercept = () => {};
  await expect.poll(async () => kindsOf(await ann.ask()), { interval: 250 }).toEqual([]);
});

it.each([
  ["ended the grant", async ({ provider, secrets }) => (await provider.RefreshToken.find(secrets[1])).destroy()],
  ["forgotten the registration", ({ provider, grants }) => provider.Client.adapter.destroy(grants[0].client_id)],
])("asks for a new sign-in, which works, when the issuer has %s", async (_what, forget) => {
  const { ann, issuer, tickets } = await signedIn();
  await forget(issuer);
  tickets.expireTokens();
  expect(kindsOf(await ann.ask())).toContain("sign_in");
  expect((await ann.server()).signIn.state).toBe("signed_out");
  await ann.signIn();
  expect(kindsOf(await ann.ask())).toEqual([]);
});

it.each(["bad_refresh_token", "invalid_token"])("asks for a new sign-in when a refresh gets %s", async (error) => {
  const { ann, issuer, tickets } = await signedIn();
  issuer.intercept = (_req, res) => res.writeHead(400).end(JSON.stringify({ error }));
  tickets.expireTokens();
  expect([kindsOf(await ann.ask())[0], (await ann.server()).signIn.state]).toEqual(["sign_in", "signed_out"]);
});

it("keeps the sign-in and pauses when the issuer refuses a refresh for another reason", async () => {
  const { ann, issuer, tickets } = await signedIn({ entry: { retries: 1 } });
  issuer.intercept = (_req, res) => res.writeHead(400).end('{"error":"invalid_request"}');
  const pause = vi.spyOn(BackOff.prototype, "remainingMs", "get");
  const refused = vi.spyOn(BackOff.prototype, "refused").mockImplementation(() => void pause.mockReturnValue(1000));
  onTestFinished(() => void [pause.mockRestore(), refused.mockRestore()]);
  issuer.requests.length = 0;
  tickets.expireTokens();
  expect([await ann.ask(), await ann.ask()].flatMap(kindsOf)).not.toContain("sign_in");
  expect([issuer.requests, (await ann.server()).signIn.state]).toEqual([["/token"], "signed_in"]);
});

it("asks for a new sign-in when a token with no refresh token is refused", async () => {
  const { ann, issuer, tickets } = await startWorld();
  issuer.alter = ({ body }) => delete body?.refresh_token;
  await ann.signIn();
  await ann.ask();
  tickets.expireTokens();
  expect([kindsOf(await ann.ask())[0], (await ann.server()).signIn.state]).toEqual(["sign_in", "insufficient"]);
});

it("asks for a new sign-in when the server has moved to another issuer", async () => {
  const { ann, tickets, issuer } = await signedIn();
  tickets.issuer = await startAuthorizationServer();
  // The two issuers share one memory for their tokens.
  tickets.rejectsAll = true;
  expect([kindsOf(await ann.ask())[0], issuer.refreshes()]).toEqual(["sign_in", 1]);
  tickets.rejectsAll = false;
  await ann.signIn();
  expect([kindsOf(await ann.ask()), tickets.issuer.grants.length]).toEqual([[], 1]);
});

/** Holds the issuer's next reply with tokens back. */
function holdRefresh(issuer) {
  const [reached, released] = [gate(), gate()];
  issuer.alter = async ({ path }) => {
    if (path !== "/token") return;
    issuer.alter = () => {};
    reached.open();
    await released.opened;
  };
  onTestFinished(() => released.open());
  return { reached: reached.opened, release: released.open };
}

it.each([
  ["a sign-out", (ann) => ann.signOut(), "signed_out", ["whoami as ann"]],
  ["a sign-in to another account", (ann) => ann.signIn("anna"), "signed_in", ["whoami as anna"]],
])("does not let a refresh under way undo %s", async (_what, act, state, last) => {
  const { ann, issuer, tickets, restart } = await signedIn();
  const held = holdRefresh(issuer);
  tickets.expireTokens();
  const asking = ann.ask();
  await held.reached;
  await act(ann);
  held.release();
  await asking;
  const again = await restart();
  await again.ann.ask();
  expect([(await again.ann.server()).signIn.state, tickets.ran.slice(-1)]).toEqual([state, last]);
});

it("keeps the sign-in when the issuer takes 20 seconds over a refresh", async () => {
  const { ann, issuer, tickets } = await signedIn();
  const after20s = new AbortController();
  const timeouts = vi.spyOn(AbortSignal, "timeout");
  timeouts.mockImplementation((ms) => (ms <= 20_000 ? after20s : new AbortController()).signal);
  onTestFinished(() => timeouts.mockRestore());
  const held = holdRefresh(issuer);
  tickets.expireTokens();
  const asking = ann.ask();
  await held.reached;
  timeouts.mockRestore();
  after20s.abort();
  held.release();
  expect([kindsOf(await asking), issuer.revocations]).toEqual([[], 0]);
});

it("stores the result of a refresh that is under way when the service stops", async () => {
  const { ann, issuer, tickets, belay, restart } = await signedIn({ drainMs: 1 });
  const held = holdRefresh(issuer);
  tickets.expireTokens();
  const asking = ann.ask().catch(() => {});
  await held.reached;
  const closing = belay.close();
  await asking;
  held.release();
  await closing;
  expect([kindsOf(await (await restart()).ann.ask()), issuer.refreshes()]).toEqual([[], 1]);
});
