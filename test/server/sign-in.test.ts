import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { openStore } from "belay";
import { afterEach, expect, it, onTestFinished, vi } from "vitest";
import { startIssuer, visitIssuer } from "../issuer.ts";
import { startService } from "../service.ts";

const publicUrl = "https://belay.example.test/ops";
const roleMap = { platform: ["on-call", "operator"], leads: "lead" };

afterEach(() => void vi.useRealTimers());

/** Moves the clock of the service and the issuer, which are both in this process. */
const skip = (minutes: number) =>
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + minutes * 60_000, shouldAdvanceTime: true });

async function setUp(settings = {}, options = {}) {
  const groups = { ann: ["platform", "admin"] };
  const issuer = await startIssuer(groups);
  issuer.register(publicUrl);
  const all = { publicUrl, auth: { oidc: { ...issuer.settings, roleMap, ...settings } }, ...options };
  const service = await startService(all);
  const begin = async (login = "ann") => {
    const { url, attempt } = (await service.post("/sign-in")).body;
    return { query: await visitIssuer(url, login, publicUrl), attempt };
  };
  const signIn = async () => (await service.post("/session", await begin())).body.key;
  return { ...service, all, issuer, groups, begin, signIn };
}

it("signs in with the roles of the groups, stores no secret in clear, and ends the session on sign-out", async () => {
  const { as, get, signIn, issuer, dir } = await setUp();
  expect((await get("/sign-in")).body).toEqual({ oidc: { consoleUrl: `${publicUrl}/` } });
  const key = await signIn();
  expect((await as(key).get("/me")).body).toEqual({ tenant: "acme", user: "ann", roles: ["on-call", "operator"] });
  const stored = Buffer.concat(readdirSync(join(dir, ".belay")).map((file) => readFileSync(join(dir, ".belay", file))));
  expect([key, ...issuer.accessTokens].map((secret) => stored.includes(secret))).toEqual([false, false]);
  expect((await as(key).request("DELETE", "/api/v1/session")).status).toBe(204);
  expect((await as(key).get("/me")).status).toBe(401);
  await expect.poll(() => issuer.revocations).toBe(1);
});

it("renews a session once for all requests on all replicas, with the person's groups as they are now", async () => {
  const store = await openStore({ file: ":memory:" });
  onTestFinished(() => store.close());
  const { as, signIn, issuer, groups, all } = await setUp({}, { store });
  const replicas = [as, (await startService(all)).as];
  const key = await signIn();
  for (const [round, group] of ["leads", "nothing"].entries()) {
    groups.ann = [group];
    skip(61);
    const replies = await Promise.all([0, 1, 0, 1, 0, 1].map((n) => replicas[n](key).get("/me")));
    expect(replies.map(({ body }) => body.roles)).toEqual(Array(6).fill(round === 0 ? ["lead"] : []));
    expect(issuer.renewals).toBe(round + 1);
  }
  delete groups.ann;
  skip(61);
  expect((await as(key).get("/me")).body).toMatchObject({
    status: 401,
    detail: "the session has ended; sign in again",
  });
});

it("signs nobody out while the issuer is down", async () => {
  const { as, signIn, issuer } = await setUp();
  const me = (
    (key) => async () =>
      (await as(key).get("/me")).status
  )(await signIn());
  issuer.isUp = false;
  skip(50);
  expect(await me()).toBe(200);
  skip(11);
  expect(await me()).toBe(503);
  issuer.isUp = true;
  expect(await me()).toBe(200);
});

it("ends a session with its token if the issuer gives no way to renew it", async () => {
  const { as, signIn } = await setUp({ signInParams: { scope: "openid" } });
  const key = await signIn();
  expect((await as(key).get("/me")).body.roles).toEqual([]);
  skip(61);
  expect((await as(key).get("/me")).status).toBe(401);
});

it("refuses a code of another attempt, a code that was used, and a person whom the issuer refused", async () => {
  const { post, begin } = await setUp();
  const [mine, other] = [await begin(), await begin()];
  expect((await post("/session", { ...mine, query: other.query })).body).toMatchObject({ status: 400, field: "query" });
  const attempt = { ...other.attempt, verifier: mine.attempt.verifier };
  expect((await post("/session", { ...other, attempt })).status).toBe(401);
  expect([(await post("/session", mine)).status, (await post("/session", mine)).status]).toEqual([200, 401]);
  expect((await post("/session", await begin("nobody"))).body.detail).toContain("access_denied");
});

it("names a wrong client secret, and offers no sign-in without a client", async () => {
  const { post, begin } = await setUp({ clientSecret: "wrong" });
  expect((await post("/session", await begin())).body.detail).toMatch(/clientSecret/);
  const plain = await startService();
  expect([(await plain.get("/sign-in")).body, (await plain.post("/sign-in")).status]).toEqual([{}, 404]);
});

it("keeps no old group if a renewal brings no ID token, or if the claims cannot be read", async () => {
  const { as, signIn, issuer, groups } = await setUp();
  const key = await signIn();
  groups.ann = [];
  issuer.alter = (ctx) => ctx.path === "/me" && Object.assign(ctx, { status: 500, body: "" });
  skip(61);
  expect((await as(key).get("/me")).status).toBe(503);
  issuer.alter = ({ path, body }) => (path === "/token" ? delete body.id_token : delete body.groups);
  expect((await as(key).get("/me")).body).toEqual({ tenant: "acme", user: "ann", roles: [] });
});

it.each([
  [400, "invalid_request", 401],
  [400, "temporarily_unavailable", 503],
  [429, "slow_down", 503],
])("answers a renewal that fails with %i %s with %i", async (status, error, expected) => {
  const { as, signIn, issuer } = await setUp();
  const key = await signIn();
  issuer.alter = (ctx) => Object.assign(ctx, { status, body: { error } });
  skip(61);
  expect((await as(key).get("/me")).status).toBe(expected);
});
