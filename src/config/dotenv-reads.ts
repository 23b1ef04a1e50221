import type { Problem } from "../core/problem.ts";
import { warningAt } from "./problem.ts";
import { lineAt } from "./text.ts";
import type { Env } from "./variables.ts";

const READ = /\bprocess\.env(?:\.|\[["'])(\w+)/g;

/** Warns of code that looks in `process.env` for a variable that only the project has, such as one from `.env`. */
export function readsOfDotenv(sources: ReadonlyMap<string, string>, env: Env): Problem[] {
  return [...sources].flatMap(([file, source]) =>
    [...source.matchAll(READ)].flatMap(({ 1: name = "", index }) => {
      if (!env[name] || process.env[name]) return [];
      const advice = `read a secret with ctx.secret("${name}"), and another setting from this.settings.env`;
      const message = `process.env does not have ${name}, or any other variable of .env; ${advice}`;
      return warningAt({ file, line: lineAt(source, index) }, "likely_mistake", message);
    }),
  );
}
