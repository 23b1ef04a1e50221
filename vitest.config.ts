import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (file: string): string => fileURLToPath(new URL(`src/${file}.ts`, import.meta.url));

export default defineConfig({
  resolve: {
    alias: [
      { find: /^belay$/, replacement: source("index") },
      { find: /^belay\/(client|tools|testing)$/, replacement: source("$1") },
    ],
  },
  test: {
    projects: [
      {
        extends: true,
        test: {
          name: "unit",
          include: ["test/**/*.test.ts"],
          exclude: ["test/real/**"],
          // Much of the time goes to waiting for sockets and processes, so one more worker keeps the cores busy.
          maxWorkers: availableParallelism() + 1,
          testTimeout: 60_000,
          hookTimeout: 60_000,
          expect: { poll: { timeout: 20_000, interval: 10 } },
        },
      },
      {
        extends: true,
        test: {
          name: "real",
          include: ["test/real/**/*.test.ts"],
          testTimeout: 180_000,
          hookTimeout: 240_000,
          // Each file starts servers or a browser of its own, and more of those at once would slow each other down.
          maxWorkers: 2,
          expect: { poll: { timeout: 60_000, interval: 100 } },
        },
      },
    ],
  },
});
