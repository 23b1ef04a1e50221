import { text } from "node:stream/consumers";
import { exportJWK, generateKeyPair } from "jose";
import Provider from "oidc-provider";
import { expect } from "vitest";
import { listen } from "./listen.ts";

export const LOGIN_PAGE = `<!doctype html><html lang="en"><title>Issuer</title><link rel="icon" href="data:,">
  <form method="post"><label>Name <input name="login"></label><button>Log in</button></form>`;

/**
 * A real OpenID provider on loopback, at which anyone in `groupsOf` can log in by name. It rotates refresh tokens, and
 * ends a grant whose token is used twice. Call `register` with the console's address before it is used.
 */
export async function startIssuer(groupsOf: Record<string, string[]>, { tokenSeconds = 3600 } = {}) {
  const issuer = { isUp: true, renewals: 0, revocations: 0, accessTokens: [] as string[], alter: (_ctx) => {} };
  let provider: Provider;
  const { url } = await listen(async (req, res) => {
    if (!issuer.isUp) return void res.writeHead(503).end();
    if (!req.url.startsWith("/interaction/")) return provider.callback()(req, res);
    if (req.method === "GET") return void res.setHeader("content-type", "text/html").end(LOGIN_PAGE);
    const accountId = new URLSearchParams(await text(req)).get("login");
    if (!groupsOf[accountId]) return provider.interactionFinished(req, res, { error: "access_denied" });
    const grant = new provider.Grant({ accountId, clientId: "belay" });
    grant.addOIDCScope((await provider.interactionDetails(req, res)).params.scope);
    await provider.interactionFinished(req, res, { login: { accountId }, consent: { grantId: await grant.save() } });
  });
  const { privateKey } = await generateKeyPair("RS256", { extractable: true });
  const jwks = { keys: [await exportJWK(privateKey)] };
  const register = (consoleUrl: string) => {
    const grant_types = ["authorization_code", "refresh_token"];
    provider = new Provider(url, {
      jwks,
      clients: [{ client_id: "belay", client_secret: "a secret", redirect_uris: [`${consoleUrl}/`], grant_types }],
      claims: { openid: ["sub"], groups: ["groups"] },
      conformIdTokenClaims: false,
      cookies: { keys: ["for the test"] },
      features: { devInteractions: { enabled: false }, revocation: { enabled: true } },
      pkce: { required: () => true },
      rotateRefreshToken: true,
      ttl: {
        AccessToken: tokenSeconds,
        IdToken: 3600,
        RefreshToken: 86_400,
        Grant: 86_400,
        Session: 3600,
        Interaction: 600,
      },
      findAccount: (_ctx, sub) => groupsOf[sub] && { accountId: sub, claims: () => ({ sub, groups: groupsOf[sub] }) },
    });
    provider.use(async (ctx, next) => {
      await next();
      issuer.alter(ctx);
    });
    provider.on("grant.success", ({ oidc, body }) => {
      issuer.accessTokens.push(body.access_token);
      if (oidc.params.grant_type === "refresh_token") issuer.renewals++;
    });
    provider.on("grant.revoked", () => issuer.revocations++);
  };
  return Object.assign(issuer, {
    url,
    register,
    settings: { issuer: url, clientId: "belay", clientSecret: "a secret", tenant: "acme" },
  });
}

/** Does what a browser does at the issuer, and gives the query with which it is sent back. */
export async function visitIssuer(start: string, login: string, consoleUrl: string) {
  const cookies = new Map();
  let url = new URL(start);
  while (url.origin !== new URL(consoleUrl).origin) {
    const form = url.pathname.startsWith("/interaction/") && { method: "POST", body: new URLSearchParams({ login }) };
    const response = await fetch(url, {
      ...form,
      redirect: "manual",
      headers: { cookie: [...cookies.values()].join("; ") },
    });
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    url = new URL(response.headers.get("location") ?? expect.fail(await response.text()), url);
  }
  return url.search;
}
