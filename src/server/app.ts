import express, { type ErrorRequestHandler, type Express, type Request, type Response } from "express";
import { BelayError } from "../core/errors.ts";
import type { Host } from "../host/host.ts";
import { abridge } from "../util/text.ts";
import { authenticate } from "./authenticate.ts";
import { decodeBody, MAX_VALUES, parsed } from "./body.ts";
import { allowListedPages } from "./cors.ts";
import { challengeFor } from "./mcp/resource-metadata.ts";
import { isOpenAiPath, openAiError } from "./openai/errors.ts";
import { refuseForeignPages } from "./origin.ts";
import { problemOf } from "./problem.ts";
import { readBody } from "./read-body.ts";
import type { Replies } from "./replies.ts";
import { RequestQueue } from "./request-queue.ts";
import { type Route, route, type Service } from "./route.ts";
import { attachmentRoutes } from "./routes/attachments.ts";
import { chatRoutes } from "./routes/chat.ts";
import { consoleRoutes } from "./routes/console.ts";
import { exportRoutes } from "./routes/export.ts";
import { mcpRoutes } from "./routes/mcp.ts";
import { openAiRoutes } from "./routes/openai.ts";
import { serverSignInRoutes } from "./routes/server-sign-in.ts";
import { serviceRoutes } from "./routes/service.ts";
import { signInRoutes } from "./routes/sign-in.ts";
import { threadRoutes } from "./routes/threads.ts";
import { triggerRoutes } from "./routes/triggers.ts";
import { writeRoutes } from "./routes/writes.ts";
import { sendJson } from "./send.ts";

let description: Replies["OpenApi"] | undefined;

/** Every route of the service. There is no other way in. */
export const routes: readonly Route[] = [
  ...chatRoutes,
  ...threadRoutes,
  ...attachmentRoutes,
  ...exportRoutes,
  ...writeRoutes,
  ...triggerRoutes,
  ...serviceRoutes,
  ...signInRoutes,
  ...serverSignInRoutes,
  ...openAiRoutes,
  ...mcpRoutes,
  route("get", "/openapi.json", {
    public: true,
    summary: "This description.",
    reply: "OpenApi",
    async handle({ req }) {
      description ??= (await import("./openapi.ts")).describeApi(routes);
      return req.baseUrl ? { ...description, servers: [{ url: req.baseUrl }] } : description;
    },
  }),
  ...consoleRoutes,
];

export function createApp(service: Service): Express {
  const { host } = service;
  const app = express().disable("x-powered-by").disable("etag");
  const queue = new RequestQueue();
  app.use(allowListedPages(host));
  app.use((req, res, next) => {
    queue.noteConnection(req.socket);
    res.setHeader("x-content-type-options", "nosniff").setHeader("cache-control", "no-store");
    if (!host.config.auth) refuseForeignPages(req, host.config);
    next();
  });
  for (const route of routes) app[route.method](route.path, (req, res) => serve(route, service, queue, req, res));
  for (const path of new Set(routes.map((route) => route.path))) {
    const allowed = routes.filter((route) => route.path === path).map(({ method }) => method.toUpperCase());
    app.all(path, (req, res) => {
      res.setHeader("allow", allowed.join(", "));
      throw new BelayError("method_not_allowed", `${path} takes ${allowed.join(" or ")}, not ${req.method}`);
    });
  }
  app.use((req) => {
    throw new BelayError("not_found", `there is no route ${abridge(req.path, 200)}; /openapi.json lists them`);
  });
  const onError: ErrorRequestHandler = (error, req, res, _next) => sendError(req, res, error, host);
  return app.use(onError);
}

async function serve(route: Route, service: Service, queue: RequestQueue, req: Request, res: Response): Promise<void> {
  const { host } = service;
  const { jsonDepth } = host.config.limits;
  const { maxValues = MAX_VALUES } = route;
  const read = async (tenant = ""): Promise<Parameters<Extract<Route, { public: true }>["handle"]>[0]> => {
    const query = route.query && parsed(route.query, req.query);
    const bytes = route.body && (await readBody(req, res, host.config.limits));
    // Only requests that change something are queued, so a probe or a page is answered during a burst.
    if (route.method !== "get") await queue.wait(tenant);
    const body = route.body && bytes && parsed(route.body, decodeBody(bytes, { jsonDepth, maxValues }));
    return { ...service, req, res, param: (name) => String(req.params[name]), query, body };
  };
  let result: unknown;
  if (route.public) {
    result = await route.handle(await read());
  } else {
    const caller = await authenticate(req, host);
    host.quotas.countRequest(caller.tenant);
    result = await route.handle({ ...(await read(caller.tenant)), caller });
  }
  if (!res.headersSent) sendJson(res, 200, result);
}

/** Answers with `error`, in the format that the clients of the request's path can read. */
function sendError(req: Request, res: Response, error: unknown, { logger, config }: Host): undefined {
  const problem = problemOf(error, logger);
  const { status } = problem;
  if (res.headersSent) return void res.destroy();
  if (status === 401) res.setHeader("www-authenticate", challengeFor(req, config));
  if (status === 429 || status === 503) {
    const waitMs = (error instanceof BelayError && error.retryAfterMs) || 1000;
    res.setHeader("retry-after", Math.ceil(waitMs / 1000));
  }
  if (isOpenAiPath(req.path)) sendJson(res, status, openAiError(problem));
  else sendJson(res, status, problem, "application/problem+json");
}
