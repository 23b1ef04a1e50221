import type { CookieOptions, Request, Response } from "express";
import { BelayError } from "../../core/errors.ts";
import type { Host } from "../../host/host.ts";
import type { Proof } from "../../host/sign-ins.ts";
import { authenticate } from "../authenticate.ts";
import { problemOf } from "../problem.ts";
import { consoleUrlOf } from "../public-url.ts";
import { serverSignInBody, serverSignInQuery } from "../requests.ts";
import { type Route, route } from "../route.ts";

const CALLBACK = "oauth/callback";
const DOCUMENT = "oauth/client-metadata.json";
const COOKIE_MS = 10 * 60_000;

export const serverSignInRoutes: Route[] = [
  route("post", "/api/v1/mcp/servers/:name/sign-in", {
    summary: "Begin to sign in to an MCP server. Send the browser to the URL. A tenant's sign-in is for admins.",
    query: serverSignInQuery,
    reply: "ServerSignInStart",
    async handle({ host, caller, param, query: { page }, req, res }) {
      const base = consoleUrlOf(host.config, req);
      const request = { redirectUri: base + CALLBACK, documentUrl: base + DOCUMENT, page };
      const { url, state, browserKey } = await host.signIns.begin(caller, param("name"), request);
      const { name, options } = cookieFor(state, base);
      res.cookie(name, browserKey, { ...options, maxAge: COOKIE_MS });
      return { url };
    },
  }),
  route("delete", "/api/v1/mcp/servers/:name/sign-in", {
    summary: "Sign out of an MCP server.",
    async handle({ host, caller, param, res }) {
      await host.signIns.signOut(caller, param("name"));
      res.status(204).end();
    },
  }),
  route("get", `/${CALLBACK}`, {
    public: true,
    summary: "Where an MCP server's issuer sends the browser back to. It leads on to the console.",
    produces: ["text/html"],
    async handle({ host, req, res }) {
      const base = consoleUrlOf(host.config, req);
      res.setHeader("referrer-policy", "no-referrer");
      try {
        res.redirect(303, base + (await pageAfterCallback(host, req, res, base)));
      } catch (error) {
        if (!(error instanceof BelayError) || req.accepts("json", "html") !== "html") throw error;
        const { status, detail } = problemOf(error, host.logger);
        res.status(status).setHeader("content-security-policy", "default-src 'none'; frame-ancestors 'none'");
        res.type("html").send(failurePage(detail, `${base}#/servers`));
      }
    },
  }),
  route("post", "/api/v1/mcp/sign-ins", {
    summary: "Finish a sign-in that you began, if the browser came back without the cookie of that request.",
    body: serverSignInBody,
    reply: "ServerSignIn",
    handle: ({ host, caller, body }) => host.signIns.finish(new URLSearchParams(body.query), { caller }),
  }),
  route("get", `/${DOCUMENT}`, {
    public: true,
    summary: "Belay as an OAuth client, for issuers that take a URL as a client id.",
    reply: "ClientMetadata",
    handle({ host, req }) {
      const base = consoleUrlOf(host.config, req);
      return { client_id: base + DOCUMENT, ...host.signIns.clientMetadata(base + CALLBACK) };
    },
  }),
];

/** Finishes the sign-in if the request shows whose it is. Otherwise the console, which has the person's key, does so. */
async function pageAfterCallback(host: Host, req: Request, res: Response, base: string): Promise<string> {
  // Nobody is known yet, so all callers share one rate limit.
  host.quotas.countRequest("");
  const query = new URL(req.originalUrl, base).searchParams;
  const state = query.get("state") ?? "";
  await host.signIns.checkOpen(state);
  const { name, options } = cookieFor(state, base);
  const browserKey = new RegExp(`(?:^|; *)${name}=([\\w-]+)`).exec(req.get("cookie") ?? "")?.[1];
  const proof = browserKey ? { browserKey } : await callerAsProof(host, req);
  if (!proof) return `#/servers?${new URLSearchParams({ finish: String(query) })}`;
  res.clearCookie(name, options);
  const { server, page } = await host.signIns.finish(query, proof);
  return page ?? `#/servers/${encodeURIComponent(server)}`;
}

/** The caller is known if the request has a key, or if the service has no authentication and so has only one user. */
async function callerAsProof(host: Host, req: Request): Promise<Proof | undefined> {
  const isCallerKnown = !host.config.auth || /^Bearer /i.test(req.get("authorization") ?? "");
  return isCallerKnown ? { caller: await authenticate(req, host) } : undefined;
}

/** Each attempt has its own cookie, so that two tabs do not disturb each other. No other host can set a `__Host-` one. */
function cookieFor(state: string, base: string): { name: string; options: CookieOptions } {
  const secure = base.startsWith("https:");
  const name = `${secure ? "__Host-" : ""}belay-sign-in-${state.slice(0, 12)}`;
  return { name, options: { httpOnly: true, sameSite: "lax", secure, path: "/" } };
}

function failurePage(reason: string, back: string): string {
  const asText = (text: string): string => text.replace(/[&<>"']/g, (char) => `&#${char.charCodeAt(0)};`);
  return `<!doctype html>
<html lang="en"><meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<title>Not signed in · Belay</title>
<main><h1>You were not signed in</h1>
<p>${asText(reason.charAt(0).toUpperCase() + reason.slice(1))}.</p>
<p><a href="${asText(back)}">Back to Belay's servers</a></p></main>`;
}
