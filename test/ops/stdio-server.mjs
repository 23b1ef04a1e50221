import { createJiti } from "jiti";

const { serveOps } = await createJiti(import.meta.url).import("../../src/ops/index.ts");
await serveOps(process.argv[2] ?? "system", { env: process.env });
