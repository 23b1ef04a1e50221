import { fileURLToPath } from "node:url";
import type { Response } from "express";
import { BelayError } from "../../core/errors.ts";
import { type Route, route } from "../route.ts";

const ROOT = fileURLToPath(new URL("../../../dist/console", import.meta.url));

/** The console's own files hold nobody's data, so they are public; all that it shows comes through the API. */
export const consoleRoutes: Route[] = [
  route({
    public: true,
    method: "get",
    path: "/",
    summary: "The web console.",
    handle: ({ res }) => send(res, "index.html"),
  }),
  route({
    public: true,
    method: "get",
    path: "/assets/:file",
    summary: "The console's scripts and styles.",
    handle: ({ res, param }) => send(res, `assets/${param("file")}`),
  }),
];

function send(res: Response, file: string): Promise<void> {
  return new Promise((resolve, reject) => {
    res.sendFile(file, { root: ROOT }, (error) =>
      error ? reject(new BelayError("not_found", `the console has no ${file}`)) : resolve(),
    );
  });
}
