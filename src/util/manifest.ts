import { readFileSync } from "node:fs";
import { join } from "node:path";

/** The path of a file in Belay's own package. This module is two folders below its root, in the source and in the build. */
export const packagePath = (...parts: string[]): string => join(import.meta.dirname, "../..", ...parts);

/** Belay's own `package.json`. */
export const manifest: { version: string; description: string } = JSON.parse(
  readFileSync(packagePath("package.json"), "utf8"),
);
