import { BelayError, badField } from "../../core/errors.ts";
import type { Host } from "../../host/host.ts";
import { bearerTokenOf, sessionsOf } from "../authenticate.ts";
import type { Sessions } from "../oidc/sessions.ts";
import { consoleUrlOf } from "../public-url.ts";
import { sessionBody } from "../requests.ts";
import { type Route, route } from "../route.ts";

/** These routes come before anyone is known, so all their callers share one rate limit. */
function sessionsFor(host: Host): Promise<Sessions> {
  host.quotas.countRequest("");
  const sessions = sessionsOf(host);
  if (sessions) return sessions;
  throw new BelayError("not_found", "signing in is not set up: auth.oidc has no clientId");
}

export const signInRoutes: Route[] = [
  route("get", "/api/v1/sign-in", {
    public: true,
    summary: "Whether people can sign in to the console through OIDC.",
    reply: "SignInMethods",
    handle: ({ host: { config }, req }) =>
      config.auth?.oidc?.clientId ? { oidc: { consoleUrl: consoleUrlOf(config, req) } } : {},
  }),
  route("post", "/api/v1/sign-in", {
    public: true,
    summary: "Begin to sign in. The browser keeps the attempt, and goes to the issuer.",
    reply: "SignInStart",
    handle: async ({ host, req }) => (await sessionsFor(host)).flow.begin(consoleUrlOf(host.config, req)),
  }),
  route("post", "/api/v1/session", {
    public: true,
    summary: "Finish signing in, and get the key of a new session.",
    body: sessionBody,
    reply: "Session",
    async handle({ host, req, body }) {
      const callback = new URL(consoleUrlOf(host.config, req));
      callback.search = body.query;
      if (callback.searchParams.get("state") !== body.attempt.state)
        throw badField("query", "belongs to another attempt");
      return { key: await (await sessionsFor(host)).create(callback, body.attempt) };
    },
  }),
  route("delete", "/api/v1/session", {
    // Authenticating would renew the session first, and signing out must work while the issuer is down.
    public: true,
    summary: "End the session whose key is the bearer token. Any other token is left as it is.",
    async handle({ host, req, res }) {
      await (await sessionsOf(host))?.end(bearerTokenOf(req) ?? "");
      res.status(204).end();
    },
  }),
];
