import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { beforeAll, expect, it } from "vitest";
import { findProgram } from "../components.ts";

const run = promisify(execFile);
const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
const SUITE = path("conformance/node_modules/@modelcontextprotocol/conformance/dist/index.js");

const PASSING = [
  ["initialize", "2025-11-25"],
  ["tools_call", "2025-06-18"],
  ["tools_call", "2025-11-25"],
  ["tools_call", "2026-07-28"],
  ["elicitation-sep1034-client-defaults", "2025-11-25"],
  ["sse-retry", "2025-11-25"],
  ["request-metadata", "2026-07-28"],
  ["sep-2322-client-request-state", "2026-07-28"],
  ["http-standard-headers", "2026-07-28"],
  ["http-custom-headers", "2026-07-28"],
  ["http-invalid-tool-headers", "2026-07-28"],
  ["json-schema-ref-no-deref", "2026-07-28"],
  ["json-schema-2020-12-preservation", "2025-11-25"],
  ["json-schema-2020-12-preservation", "2026-07-28"],
  ["auth/client-credentials-basic", "extension"],
];

let node = process.execPath;

/** What the suite printed. It rejects if a check failed. */
async function suite(...args: string[]) {
  const { stdout, stderr } = await run(node, ["-r", path("loopback.cjs"), SUITE, ...args], {
    env: { ...process.env, NO_COLOR: "1" },
  });
  return stdout + stderr;
}

beforeAll(async () => {
  const install = "micromamba create -p DIR -c conda-forge nodejs=22";
  if (Number.parseInt(process.versions.node, 10) < 22)
    node = findProgram("node", { setting: "BELAY_TEST_NODE22", install });
  const { stdout: version } = await run(node, ["-p", "process.versions.node"]);
  if (Number.parseInt(version, 10) < 22) {
    throw new Error(`This suite needs Node 22 or later. Install it (${install}) and set BELAY_TEST_NODE22 to it.`);
  }
  if (!existsSync(SUITE)) await run("npm", ["ci", "--ignore-scripts"], { cwd: path("conformance") });
});

it.each(PASSING)("passes the scenario %s (%s)", async (scenario, revision) => {
  const command = `${process.execPath} --import jiti/register ${path("conformance/client.ts")}`;
  const version = revision === "extension" ? [] : ["--spec-version", revision];
  const output = await suite("client", "--command", command, "--scenario", scenario, "--timeout", "120000", ...version);
  expect(output).toMatch(/Passed: [1-9]\d*\/\d+, 0 failed/);
});

it("has every other client scenario listed in the docs as not passing", async () => {
  const docs = readFileSync(path("../../../docs/mcp-servers.md"), "utf8");
  const named = Array.from(
    docs.slice(docs.indexOf("| Not passed")).matchAll(/`([^`]+)`/g),
    ([, name]) => new RegExp(`^${name.replaceAll("*", ".*")}$`),
  );
  const all = Array.from((await suite("list", "--client")).matchAll(/^ {2}- (\S+)/gm), ([, name]) => name);
  const unlisted = all.filter((scenario) => !named.some((pattern) => pattern.test(scenario)));
  expect(new Set(unlisted)).toEqual(new Set(PASSING.map(([scenario]) => scenario)));
});
