import { createRequire } from "node:module";

/** Belay's own `package.json`. */
export const manifest: { version: string; description: string } = createRequire(import.meta.url)("../../package.json");
