import type { RequestHandler } from "express";
import type { Host } from "../host/host.ts";
import { isListedOrigin } from "./origin.ts";

/** A page can read only these headers of a reply, besides a few standard ones. */
const EXPOSED = [
  "content-disposition",
  "mcp-session-id",
  "retry-after",
  "www-authenticate",
  "x-last-event-id",
  "x-next-cursor",
  "x-run-id",
  "x-should-retry",
];
/** How long a browser may keep the answer to a preflight. */
const MAX_AGE_S = 600;

let loading: Promise<RequestHandler> | undefined;

/**
 * Answers the preflights of the pages in `cors.origins`, and lets them read every reply. It must come before anything
 * that can refuse a request. Cookies are not allowed, since a caller is known only by the key that it sends.
 */
export function allowListedPages(host: Pick<Host, "config">): RequestHandler {
  return (req, res, next) => {
    if (!isListedOrigin(req.headers.origin, host.config)) return next();
    loading ??= import("cors").then(({ default: cors }) =>
      cors({ origin: true, exposedHeaders: EXPOSED, maxAge: MAX_AGE_S }),
    );
    return loading.then((cors) => cors(req, res, next));
  };
}
