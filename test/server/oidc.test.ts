import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from "jose";
import { expect, it } from "vitest";
import { listen } from "../listen.ts";
import { startService } from "../service.ts";

async function setUp(settings: object = {}) {
  const { publicKey, privateKey } = await generateKeyPair("ES256");
  const jwk = { ...(await exportJWK(publicKey)), kid: "one" };
  const provider = { isUp: true, movedFrom: "" };
  const { url: issuer } = await listen((req, res) => {
    if (req.url === provider.movedFrom) return void res.writeHead(302, { location: `${req.url}?moved` }).end();
    res.statusCode = provider.isUp ? 200 : 500;
    res.end(JSON.stringify(req.url?.startsWith("/keys") ? { keys: [jwk] } : { jwks_uri: `${issuer}/keys` }));
  });
  const service = await startService({ auth: { oidc: { issuer, audience: "belay", ...settings } } });
  const claims = { iss: issuer, aud: "belay", exp: Date.now() / 1000 + 600, sub: "u1", tenant: "acme" };
  const sign = (changes: object = {}, key = privateKey, alg = "ES256") =>
    new SignJWT({ ...claims, ...changes }).setProtectedHeader({ alg, kid: "one" }).sign(key);
  return { provider, claims, sign, me: (token: string) => service.as(token).get("/me") };
}

it("finds the issuer's keys, and maps claims to tenant, user and roles", async () => {
  const { me, sign } = await setUp({
    claims: { tenant: "https://example.test/org", user: "email", roles: "realm_access.roles" },
  });
  const token = await sign({
    "https://example.test/org": "globex",
    email: "ops@example.test",
    realm_access: { roles: ["admin"] },
  });
  expect((await me(token)).body).toEqual({ tenant: "globex", user: "ops@example.test", roles: ["admin"] });
});

it("refuses every token that is not the issuer's, for this audience, in date and with a tenant", async () => {
  const { me, sign, claims } = await setUp();
  const tokens = [
    await sign({ iss: "https://other.example" }),
    await sign({ aud: "another-service" }),
    await sign({ exp: 1 }),
    await sign({ exp: undefined }),
    await sign({ tenant: undefined }),
    await sign({ tenant: ["acme", "globex"] }),
    await sign({}, (await generateKeyPair("ES256")).privateKey),
    await sign({}, new Uint8Array(32), "HS256"),
    new UnsecuredJWT(claims).encode(),
    "a.b.c",
  ];
  for (const token of tokens) {
    const { status, text } = await me(token);
    expect([status, text.includes(token)]).toEqual([401, false]);
  }
  expect((await me(await sign())).status).toBe(200);
});

it("answers 503, not 401, while the issuer is down, and recovers", async () => {
  const { me, sign, provider } = await setUp({ tenant: "fixed" });
  provider.isUp = false;
  expect(await me(await sign())).toMatchObject({ status: 503, body: { code: "auth_unavailable" } });
  provider.isUp = true;
  expect((await me(await sign())).body.tenant).toBe("fixed");
});

it.each([
  ["roles", "Billing admin", ["Billing admin"]],
  ["roles", "Billing,admin", ["Billing,admin"]],
  ["scope", "read  admin", ["read", "admin"]],
  ["scp", "read admin", ["read", "admin"]],
])("reads the %s claim %j as %j", async (claim, value, roles) => {
  const { me, sign } = await setUp({ claims: { roles: claim } });
  expect((await me(await sign({ [claim]: value }))).body.roles).toEqual(roles);
});

it.each([
  [{ user: "email" }, { email_verified: false }, 401],
  [{ user: "email" }, { email_verified: "false" }, 401],
  [{ user: "email" }, { email_verified: 0 }, 401],
  [{ tenant: "email" }, { email_verified: false }, 401],
  [{ roles: "email" }, { email_verified: false }, 401],
  [{ tenant: "email_domain" }, { email_domain: "example.test", email_verified: false }, 401],
  [{ user: "https://example.test/email" }, { "https://example.test/email": "a@b", email_verified: false }, 401],
  [{ user: "profile.email" }, { profile: { email: "a@b", email_verified: false } }, 401],
  [{ user: "phone_number" }, { phone_number: "+4700", phone_number_verified: false }, 401],
  [{ user: "email" }, { email_verified: true }, 200],
  [{ user: "email" }, { email_verified: "True" }, 200],
  [{ user: "sub" }, { email_verified: false }, 200],
  [{ user: "https://mail.example.test/id" }, { "https://mail.example.test/id": "u", email_verified: false }, 200],
])("with the claims %j, answers a token that has %j with %i", async (claims, payload, status) => {
  const { me, sign } = await setUp({ claims });
  const reply = await me(await sign({ email: "ops@example.test", ...payload }));
  expect([reply.status, reply.text.includes("_verified")]).toEqual([status, status === 401]);
});

it("follows a redirect of the discovery document, but not of the keys", async () => {
  const statusIfMoved = async (path: string) => {
    const { provider, me, sign } = await setUp();
    provider.movedFrom = path;
    return (await me(await sign())).status;
  };
  expect(await statusIfMoved("/.well-known/openid-configuration")).toBe(200);
  expect(await statusIfMoved("/keys")).toBe(503);
});

it("gives the roles of a token's groups, and no role for a group that roleMap lacks", async () => {
  const roleMap = { platform: ["on-call", "operator"], leads: "lead" };
  const claims = { roles: ["dba", "leads"], groups: ["platform", "admin"] };
  const rolesWith = async (settings) => {
    const { me, sign } = await setUp({ roleMap, ...settings });
    return (await me(await sign(claims))).body.roles;
  };
  expect(await rolesWith({})).toEqual(["dba", "leads", "on-call", "operator", "lead"]);
  expect(await rolesWith({ claims: { roles: "groups" } })).toEqual(["on-call", "operator"]);
});
