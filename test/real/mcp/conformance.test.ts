import { execFile } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { Mutex } from "async-mutex";
import { beforeAll, expect, it } from "vitest";
import { messageOf } from "../../../src/core/errors.ts";
import { listen } from "../../listen.ts";
import { findProgram } from "../components.ts";
import { play } from "./conformance/client.ts";

const run = promisify(execFile);
const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
const SUITE = path("conformance/node_modules/@modelcontextprotocol/conformance/dist/index.js");

/** The suite's runs: what each selects, and how many scenarios that is. */
const RUNS = [
  ["--suite all --spec-version 2026-07-28", 33],
  ["--suite all --spec-version 2025-11-25", 19],
  ["--suite backcompat", 2],
  ["--scenario tools_call --spec-version 2025-06-18", 1],
  ["--scenario auth/client-credentials-basic", 1],
  ["--scenario auth/client-credentials-jwt", 1],
];

/** In these, the server or its issuer misbehaves, and Belay must refuse for this reason. */
const REFUSALS = {
  "auth/resource-mismatch": "that of another server",
  // This server never grants enough, and soon answers 410. Either way the reply has a gap.
  "auth/scope-retry-limit": '"server":"tickets"',
  "auth/metadata-issuer-mismatch": "Issuer mismatch in authorization server metadata",
  "auth/iss-supported-missing": "Issuer mismatch in authorization response",
  "auth/iss-wrong-issuer": "Issuer mismatch in authorization response",
  "auth/iss-unexpected": "Issuer mismatch in authorization response",
  "auth/iss-normalized": "Issuer mismatch in authorization response",
};

const passed = new Set<string>();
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

it.each(RUNS)("passes %s", async (selection, count) => {
  const outcomes = new Map<string, string | undefined>();
  // The suite starts all its scenarios at once. They are played in turn, since one of them measures time.
  const turns = new Mutex();
  const { url } = await listen(async (req, res) => {
    const request = await json(req);
    const error = await turns.runExclusive(() => play(request)).catch(messageOf);
    outcomes.set(request.scenario, error);
    res.writeHead(error ? 500 : 200).end(error);
  });
  const command = `${process.execPath} ${path("conformance/relay.mjs")} ${url}`;
  const output = await suite("client", "--command", command, "--timeout", "150000", ...selection.split(" "));
  expect(output).toMatch(/\b0 failed, 0 warnings/);
  for (const [scenario, error] of outcomes) {
    expect(error, scenario).toEqual(REFUSALS[scenario] && expect.stringContaining(REFUSALS[scenario]));
    passed.add(scenario);
  }
  expect(outcomes.size).toBe(count);
});

it("has every other client scenario listed in the docs as not passing", async () => {
  const docs = readFileSync(path("../../../docs/mcp-conformance.md"), "utf8");
  const named = Array.from(
    docs.slice(docs.indexOf("| Not passed")).matchAll(/`([^`]+)`/g),
    ([, name]) => new RegExp(`^${name.replaceAll("*", ".*")}$`),
  );
  const all = Array.from((await suite("list", "--client")).matchAll(/^ {2}- (\S+)/gm), ([, name]) => name);
  const unlisted = all.filter((scenario) => !named.some((pattern) => pattern.test(scenario)));
  expect(new Set(unlisted)).toEqual(passed);
  expect([passed.size, all.length]).toEqual([40, 48]);
});
