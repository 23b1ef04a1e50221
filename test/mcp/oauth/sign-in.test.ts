import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { scriptedModel } from "belay/testing";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { call, keyOf, yes } from "../../teams/team.ts";
import { serve } from "../servers.ts";
import { kindsOf, startAuthorizationServer, startBelay, startProtectedServer, startWorld } from "./world.ts";

const BROWSER = { "user-agent": "Mozilla/5.0" };
const PER_TENANT = { auth: { type: "oauth", per: "tenant" } };

describe.each([
  ["by its URL alone", {}],
  ["with auth of type oauth", { auth: { type: "oauth" } }],
])("a server that is added %s", (_how, entry) => {
  it("asks each user to sign in, serves them as themselves, and still does after a restart", async () => {
    const { ann, issuer, tickets, restart } = await startWorld({ entry });
    const gap = { kind: "sign_in", server: "tickets", reason: "needs the user to sign in" };
    expect((await ann.ask()).gaps[0]).toEqual(gap);
    expect(await ann.server()).toMatchObject({ state: "idle", signIn: { per: "user", state: "signed_out" } });
    expect([issuer.requests, tickets.paths.filter((path) => path !== "/mcp")]).toEqual([[], []]);

    expect((await ann.signIn()).headers.get("location")).toMatch(/\/#\/servers\/tickets$/);
    expect(await ann.ask()).toMatchObject({ gaps: [], answer: expect.stringContaining("whoami as ann") });
    expect(await ann.server()).toMatchObject({ state: "connected", signIn: { state: "signed_in" } });

    const again = await restart();
    expect((await again.ann.ask()).gaps).toEqual([]);
    for (const other of [again.bob, again.stranger]) expect((await other.ask()).gaps[0]).toEqual(gap);
    expect(await again.bob.server()).toMatchObject({ tools: [], signIn: { state: "signed_out" } });
    await again.bob.signIn();
    await Promise.all([again.bob.ask(), again.ann.ask()]);
    expect(tickets.ran.toSorted()).toEqual([...Array(3).fill("whoami as ann"), "whoami as bob"]);
  });

  it("signs one user out, here and at the issuer", async () => {
    const { ann, bob, issuer } = await startWorld({ entry });
    await Promise.all([ann.signIn(), bob.signIn()]);
    await ann.ask();
    expect((await ann.signOut()).status).toBe(204);
    expect([kindsOf(await ann.ask())[0], kindsOf(await bob.ask())]).toEqual(["sign_in", []]);
    await expect.poll(() => issuer.revocations).toBe(1);
  });
});

describe("while nobody has signed in", () => {
  it("the other servers work, and the server counts as neither down nor failing", async () => {
    const tickets = await startProtectedServer(await startAuthorizationServer());
    const { ann, root, logs } = await startBelay({ tickets: { url: tickets.url }, ops: (await serve("http")).entry });
    const { body } = await ann.chat(call("ops__echo"));
    expect([body.toolCalls[0].outcome, kindsOf(body)]).toEqual(["ok", ["sign_in"]]);
    expect((await root.request("GET", "/metrics")).text).not.toMatch(/server="tickets".*"down".* 1/);
    expect(logs.map(({ message }) => message)).not.toContain("[MCP] could not connect");
  });

  it("an entry with a token of its own is reported as refused, and has no sign-in", async () => {
    const { ann } = await startWorld({ entry: { headers: { Authorization: "Bearer wrong" } } });
    expect(kindsOf(await ann.ask())[0]).toBe("server_down");
    expect((await ann.server()).signIn).toBeUndefined();
    expect((await ann.begin()).body.detail).toContain("a credential of its own");
  });

  it("a client that reads only text is given the console's address", async () => {
    const { ann, url } = await startWorld();
    const request = { model: "probe", messages: [{ role: "user", content: call("tickets__whoami") }] };
    const { body } = await ann.request("POST", "/v1/chat/completions", request);
    expect(body.choices[0].message.content).toContain(`Sign in at <${url}/#/servers>`);
  });
});

it("serves a server that lists its tools to anyone and asks only when one is called", async () => {
  const { ann, tickets, restart } = await startWorld({ server: { listsForAnyone: true } });
  expect(await ann.ask()).toMatchObject({ toolCalls: [{ outcome: "unavailable", attempts: 1 }] });
  expect((await ann.server()).signIn.state).toBe("signed_out");
  await ann.signIn();
  const again = await restart();
  expect((await Promise.all([again.ann.ask(), again.ann.ask(), again.ann.ask()])).flatMap(kindsOf)).toEqual([]);
  expect(kindsOf(await again.bob.ask())).toContain("sign_in");
  expect(tickets.ran).toEqual(Array(3).fill("whoami as ann"));
});

it("asks for more scope when a call needs it, keeps what it had, and sends the call only when asked again", async () => {
  const { ann, tickets, restart } = await startWorld();
  await ann.signIn();
  const reason = "needs the user to sign in again, to grant more access";
  expect((await ann.ask("close")).gaps[0]).toEqual({ kind: "sign_in", server: "tickets", reason });
  expect(kindsOf(await ann.ask())).toEqual([]);

  const again = await restart();
  expect((await again.ann.server()).signIn.state).toBe("insufficient");
  expect((await again.ann.begin()).params.scope.split(" ").sort()).toEqual(["offline_access", "read", "write"]);
  expect((await again.bob.begin()).params.scope).toBe("read offline_access");
  await again.ann.signIn();
  expect([kindsOf(await again.ann.ask("close")), (await again.ann.server()).signIn.state]).toEqual([[], "signed_in"]);
  expect(tickets.ran).toEqual(["whoami as ann", "close as ann"]);
});

describe("a tenant's sign-in", () => {
  it("is given and ended by an admin, and serves that tenant alone", async () => {
    const { ann, root, stranger, tickets } = await startWorld({ entry: PER_TENANT });
    expect((await ann.ask()).gaps[0].reason).toBe("needs an admin to sign in for the tenant");
    expect((await ann.begin()).status).toBe(403);
    await root.signIn("robot");
    expect((await ann.signOut()).status).toBe(403);
    expect([kindsOf(await ann.ask()), kindsOf(await stranger.ask())[0]]).toEqual([[], "sign_in"]);
    await root.signOut();
    expect([kindsOf(await ann.ask())[0], tickets.ran]).toEqual(["sign_in", ["whoami as robot"]]);
  });

  it.each([
    ["serves a trigger's runs", PER_TENANT, "whoami as robot"],
    ["is what a trigger's run asks for, since it cannot use a user's", {}, "which a trigger cannot do"],
  ])("%s", async (_what, entry, expected) => {
    const hook = { type: "webhook", expert: "probe", tenant: "acme", secret: keyOf("hook"), prompt: "Look." };
    const model = scriptedModel(({ messages }) =>
      messages.at(-1).role === "tool" ? messages.at(-1).content : { calls: [{ name: "tickets__whoami" }] },
    );
    const { root, as } = await startWorld({ entry, model, triggers: { hook } });
    await root.signIn("robot");
    const { threadId } = (await as(keyOf("hook")).post("/triggers/hook", { disk: "full" })).body;
    await expect.poll(async () => (await root.get(`/threads/${threadId}/messages`)).text).toContain(expected);
  });
});

describe("a member of a shared thread", () => {
  it.each([
    ["by its URL alone", {}],
    ["with auth of type oauth", { auth: { type: "oauth" } }],
  ])("cannot approve a call with the starter's sign-in, to a server added %s", async (_how, entry) => {
    const { ann, bob, tickets, restart } = await startWorld({ entry, server: { listsForAnyone: true } });
    await Promise.all([ann.signIn(), bob.signIn()]);
    const { threadId, interrupts } = await ann.ask("purge", { shared: true });
    const again = await restart();
    const answer = (who) => who.post(`/threads/${threadId}/resume`, yes(interrupts[0].id));
    expect((await answer(again.bob)).body).toMatchObject({
      status: 403,
      detail: expect.stringContaining("ann's name"),
    });
    await answer(again.ann);
    expect(tickets.ran).toEqual(["purge as ann"]);
  });

  it("can approve one with the tenant's sign-in", async () => {
    const { ann, bob, root, tickets } = await startWorld({ entry: PER_TENANT });
    await root.signIn("robot");
    const { threadId, interrupts } = await ann.ask("purge", { shared: true });
    await bob.post(`/threads/${threadId}/resume`, yes(interrupts[0].id));
    expect(tickets.ran).toEqual(["purge as robot"]);
  });
});

describe("an attempt", () => {
  it("works once, also if the browser comes back twice at the same time", async () => {
    const { ann, issuer } = await startWorld();
    const attempt = await ann.begin();
    const query = await attempt.visit();
    const replies = await Promise.all([attempt.back(query), attempt.back(query)]);
    expect(replies.map(({ status }) => status).sort()).toEqual([303, 400]);
    expect([issuer.requests.filter((path) => path === "/token").length, kindsOf(await ann.ask())]).toEqual([1, []]);
  });

  it("expires after ten minutes", async () => {
    const attempt = await (await startWorld()).ann.begin();
    const query = await attempt.visit();
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 601_000 });
    onTestFinished(() => void vi.useRealTimers());
    expect((await attempt.back(query)).body.detail).toContain("has expired");
  });

  it("of the older of two tabs succeeds, also after a restart", async () => {
    const { ann, restart } = await startWorld();
    const [older, newer] = [await ann.begin(), await ann.begin()];
    const query = await older.visit();
    const again = await restart();
    const cookie = [...newer.cookie, ...older.cookie].join("; ");
    expect((await older.back(query, { cookie }, again.url)).status).toBe(303);
    expect(kindsOf(await again.ann.ask())).toEqual([]);
  });

  it("gives nobody access if its address is opened by another person", async () => {
    const { ann, bob, issuer } = await startWorld();
    const [ofBob, ofAnn] = [await bob.begin(), await ann.begin()];
    const query = await ofBob.visit("ann");
    const { hash } = new URL((await ofBob.back(query, { ...BROWSER, cookie: ofAnn.cookie })).headers.get("location"));
    const handedOver = new URLSearchParams(hash.split("?")[1]).get("finish");
    expect((await ann.post("/mcp/sign-ins", { query: handedOver })).body.detail).toContain("begun by someone else");
    expect((await ofBob.back(query)).status).toBe(400);
    expect([(await bob.server()).signIn.state, issuer.grants]).toEqual(["signed_out", []]);
  });

  it("is refused with a cookie of the right name and another value, or by a namesake in another tenant", async () => {
    const { ann, stranger } = await startWorld();
    const [one, other] = [await ann.begin(), await ann.begin()];
    expect((await one.back(await one.visit(), { cookie: one.cookie[0].replace(/=.*/, "=guess") })).status).toBe(403);
    expect((await stranger.post("/mcp/sign-ins", { query: await other.visit() })).status).toBe(403);
  });

  it("is finished with no cookie by the person who began it", async () => {
    const { ann } = await startWorld();
    const query = await (await ann.begin()).visit();
    expect((await ann.post("/mcp/sign-ins", { query })).body).toEqual({ server: "tickets" });
    expect(kindsOf(await ann.ask())).toEqual([]);
  });

  it.each([
    ["a browser", BROWSER],
    ["a text browser", { "user-agent": "Lynx/2.9.0" }],
    ["a program", {}],
  ])("is not finished on its state alone by %s", async (_whom, headers) => {
    const { ann, issuer } = await startWorld();
    const attempt = await ann.begin();
    const back = await attempt.back(await attempt.visit("bob"), headers);
    expect([(await ann.server()).signIn?.state === "signed_in", issuer.grants]).toEqual([false, []]);
    expect(back.headers.get("location")).toContain("#/servers?finish=");
  });

  it("is finished at the callback with the key of whoever began it, and with no other", async () => {
    const { ann } = await startWorld();
    const finishAs = async (user: string) => {
      const attempt = await ann.begin();
      return (await attempt.back(await attempt.visit(), { authorization: `Bearer ${keyOf(user)}` })).status;
    };
    expect([await finishAs("bob"), await finishAs("ann"), kindsOf(await ann.ask())]).toEqual([403, 303, []]);
  });

  it("that the issuer refuses ends on a page that shows its words as text, and leaves the old sign-in", async () => {
    const { ann } = await startWorld();
    await ann.signIn();
    const attempt = await ann.begin();
    const query = `${await attempt.visit("nobody")}&error_description=<b>No</b>`;
    const { status, text } = await attempt.back(query, { cookie: attempt.cookie, accept: "text/html" });
    expect([status, text]).toEqual([403, expect.stringContaining("access_denied: &#60;b&#62;No")]);
    expect(kindsOf(await ann.ask())).toEqual([]);
  });

  it("is refused before anyone logs in if tokens would travel without TLS", async () => {
    const { ann, issuer } = await startWorld();
    // The SDK takes only 127.0.0.1 for loopback, so this stands for a host on the network.
    issuer.alter = ({ body }) => body?.issuer && Object.assign(body, { token_endpoint: "http://127.0.0.2/token" });
    expect((await ann.begin()).body.detail).toMatch(/https/i);
  });

  it("returns only to a page of the console", async () => {
    const { ann } = await startWorld();
    expect((await ann.post("/mcp/servers/tickets/sign-in?page=/elsewhere")).status).toBe(400);
  });

  it("cannot be begun for a server that is closed to the caller", async () => {
    const { ann } = await startWorld({ entry: { roles: ["dba"] } });
    expect([(await ann.begin()).status, (await ann.signOut()).status]).toEqual([404, 404]);
  });
});

describe("tokens", () => {
  it("appear in no file, log or reply, although the server repeats them", async () => {
    const { ann, issuer, tickets, dir, logs } = await startWorld();
    expect(existsSync(join(dir, ".belay/secret-key"))).toBe(false);
    await ann.signIn();
    await ann.ask();
    tickets.rejectsAll = true;
    const shown = JSON.stringify([await ann.ask(), await ann.server(), logs]);
    const files = readdirSync(join(dir, ".belay")).map((name) => readFileSync(join(dir, ".belay", name), "latin1"));
    expect([issuer.secrets.length >= 4, shown]).toEqual([true, expect.stringContaining("not [hidden]")]);
    expect(issuer.secrets.filter((secret) => [shown, ...files].some((text) => text.includes(secret)))).toEqual([]);
    expect(statSync(join(dir, ".belay/secret-key")).mode & 0o777).toBe(0o600);
  });

  it("are out of reach under another key, and back under the right one", async () => {
    const { ann, restart } = await startWorld({ secretKey: "the first key, which is long enough" });
    await ann.signIn();
    const other = await restart({ secretKey: "another key, which is long enough" });
    expect(kindsOf(await other.ann.ask())[0]).toBe("sign_in");
    expect(kindsOf(await (await restart({}, {}, other)).ann.ask())).toEqual([]);
  });

  it("last when the entry names their issuer, and are not used once it names another", async () => {
    const { ann, issuer, tickets, restart } = await startWorld();
    await ann.signIn();
    const same = await restart({}, { auth: { type: "oauth", issuer: `${issuer.url}/` } });
    expect(kindsOf(await same.ann.ask())).toEqual([]);
    tickets.expireTokens();
    const other = await restart({}, { auth: { type: "oauth", issuer: `${issuer.url}/other` } }, same);
    expect([kindsOf(await other.ann.ask())[0], issuer.refreshes()]).toEqual(["sign_in", 0]);
  });

  it("do not follow an entry to another address", async () => {
    const { ann, issuer, restart } = await startWorld();
    await ann.signIn();
    const other = await startProtectedServer(issuer);
    const again = await restart({}, { url: other.url });
    expect([kindsOf(await again.ann.ask())[0], other.ran]).toEqual(["sign_in", []]);
  });
});
