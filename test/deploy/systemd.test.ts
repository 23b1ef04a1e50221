import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { expect, it } from "vitest";
import { loadProject } from "../../src/config/project.ts";
import { projectFolder } from "../service.ts";

const unit = readFileSync(new URL("../../deploy/belay.service", import.meta.url), "utf8");
const valuesOf = (key: string) => Array.from(unit.matchAll(new RegExp(`^${key}=(.*)$`, "gm")), ([, value]) => value);

it("gives Belay the time to drain, whatever belay.yaml says, and room for its database", async () => {
  const { dir } = projectFolder({ "belay.yaml": "drainMs: 900000" });
  const env = Object.fromEntries(valuesOf("Environment").map((pair) => pair.split("=")));
  const { config } = await loadProject({ dir, env });
  expect(Number(valuesOf("TimeoutStopSec")) * 1000).toBeGreaterThanOrEqual(config.drainMs + 10_000);
  // The default sends SIGTERM to the stdio servers too, in the middle of their calls.
  expect(valuesOf("KillMode")).toEqual(["mixed"]);
  expect(valuesOf("ReadWritePaths")).toEqual([dirname(config.database).replace(dir, valuesOf("WorkingDirectory")[0])]);
});
