import { basename } from "node:path/posix";
import type { Response } from "express";
import { BelayError } from "../../core/errors.ts";
import { packagePath } from "../../util/manifest.ts";
import { abridge } from "../../util/text.ts";
import { type Route, route } from "../route.ts";

const ROOT = packagePath("dist/console");

/** The page shows what models and tools wrote, so it may run only its own script, and reach only this service. */
const POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self' blob:",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
  "trusted-types 'none'",
].join("; ");

const HEADERS = {
  "content-security-policy": POLICY,
  "x-frame-options": "DENY",
  "referrer-policy": "same-origin",
  "cross-origin-opener-policy": "same-origin",
  "cross-origin-resource-policy": "same-origin",
  "permissions-policy": "camera=(), microphone=(), geolocation=()",
};

/** The console's own files hold nobody's data, so they are public; all that it shows comes through the API. */
export const consoleRoutes: Route[] = [
  route("get", "/", {
    public: true,
    summary: "The web console.",
    async handle({ req, res }) {
      // The page's addresses are relative, so under a prefix they are right only if its own ends in a slash.
      const [path = ""] = req.originalUrl.split("?");
      if (path.endsWith("/")) await send(res, ROOT, "index.html", "no-store");
      else res.redirect(`./${basename(path)}/`);
    },
  }),
  route("get", "/assets/:file", {
    public: true,
    summary: "The console's scripts and styles. A name holds the hash of the content, so it may be cached for good.",
    handle: ({ res, param }) => send(res, `${ROOT}/assets`, param("file"), "public, max-age=31536000, immutable"),
  }),
];

function send(res: Response, root: string, file: string, caching: string): Promise<void> {
  // Express sets these only once it has found the file, so a 404 is never cached.
  const headers = { ...HEADERS, "cache-control": caching };
  return new Promise((resolve, reject) => {
    res.sendFile(file, { root, headers, acceptRanges: false }, (error) =>
      error ? reject(new BelayError("not_found", `the console has no file "${abridge(file, 200)}"`)) : resolve(),
    );
  });
}
