import { createRequire } from "node:module";

/** The package's own. */
export const VERSION: string = createRequire(import.meta.url)("../../package.json").version;
