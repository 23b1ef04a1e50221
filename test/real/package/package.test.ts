import { execFile } from "node:child_process";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { write } from "../../config/folder.ts";
import { brokenLinksIn, linksIn } from "../../links.ts";
import { clientOf } from "../../service.ts";
import { startProcess } from "../components.ts";
import { withBrowser } from "../console/browser.ts";
import { usePortal } from "./portal.ts";

const INSTALL_MS = 1_200_000;
vi.setConfig({ hookTimeout: INSTALL_MS });

const CHECKOUT = fileURLToPath(new URL("../../..", import.meta.url));
const TSC = join(CHECKOUT, "node_modules/.bin/tsc");
const LISTENING = /listening on (http:\S+)\s/;

/** Each mistake is an error only if the type that it breaks has not become `any`. */
const USE_OF_CLIENT = `import { createClient } from "belay/client";
const client = createClient({ url: "http://127.0.0.1:8787", fetch });
export const answer: string = (await client.chat("a", { message: "Hi" })).answer;
// @ts-expect-error
await client.chat("a", { threadId: "t" });
// @ts-expect-error
await client.chat("a", { message: "Hi", onBusy: "later" });
// @ts-expect-error
await client.threads.list({ limit: "1" });
// @ts-expect-error
for await (const { title } of client.threads.list()) title satisfies number;
// @ts-expect-error
for await (const event of client.runs.follow("r")) event.text;
`;

/** An expert in TypeScript whose tool and base class come from a package in JavaScript, which imports Belay itself. */
const USE_OF_PACKAGE = {
  "node_modules/team/package.json": { name: "team", type: "module", exports: "./index.js" },
  "node_modules/team/index.js": `import { AgentFlow, defineTool } from "belay";
export class TeamExpert extends AgentFlow {
  tools = [defineTool({ name: "owner", description: "Names the owner.", readOnly: true, run: () => "the search team" })];
}`,
  "experts/owners.ts": `import { TeamExpert } from "team";
export default class Owners extends TeamExpert {
  name = "owners";
  description = "Knows who owns what.";
  prompt = (): string => "Help.";
}`,
};

/** What using a clone leaves in the folders that are packed. */
const LEFTOVERS = [
  "examples/.env",
  "examples/first-alert/.belay/belay.db",
  "examples/first-alert/restarts.log",
  "deploy/temporal/node_modules/sdk/index.js",
];

const scratch = realpathSync(mkdtempSync(join(tmpdir(), "belay-package-")));
const clone = join(scratch, "clone");
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

/** Without the settings of whoever runs the suite, so that the model is the offline one. */
const env = {
  ...Object.fromEntries(
    Object.entries(process.env).map(([name, value]) => [
      name,
      /^(BELAY|OPENAI|AZURE|OPENSEARCH|PROMETHEUS|ALERTMANAGER|OTEL|GIT)_|^NODE_(ENV|PATH)$/.test(name)
        ? undefined
        : value,
    ]),
  ),
  npm_config_prefer_offline: "true",
};

function run(cwd: string, program: string, ...args: string[]) {
  return new Promise<{ stdout: string; stderr: string }>((resolve, reject) => {
    execFile(program, args, { cwd, env, timeout: INSTALL_MS }, (error, stdout, stderr) =>
      error ? reject(new Error(`${error.message}\n${stdout}`, { cause: { stdout } })) : resolve({ stdout, stderr }),
    );
  });
}

async function commit(folder: string) {
  const author = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgSign=false"];
  await run(folder, "git", "init", "--quiet");
  await run(folder, "git", "add", ".");
  await run(folder, "git", ...author, "commit", "--quiet", "--no-verify", "--message", "Copy");
}

/** What `npm start` prints in the clone until it listens. */
async function npmStart() {
  const args = ["start", "--", "--port", "0"];
  const service = await startProcess("npm", args, { cwd: clone, env, ready: LISTENING, timeoutMs: INSTALL_MS });
  await service.stop();
  return service.output();
}

let firstStart: string;
let packing: string;
let tarball: { filename: string; files: { path: string }[] };

// Packing rebuilds dist/, so it is done on a repository of its own, which has the checkout's uncommitted work too.
beforeAll(async () => {
  const { stdout: files } = await run(CHECKOUT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  for (const file of files.split("\0")) {
    if (file && existsSync(join(CHECKOUT, file))) cpSync(join(CHECKOUT, file), join(clone, file));
  }
  await commit(clone);

  firstStart = await npmStart();
  write(clone, Object.fromEntries(LEFTOVERS.map((path) => [path, "private"])));
  const { stdout, stderr } = await run(clone, "npm", "pack", "--json", "--pack-destination", scratch);
  packing = stderr;
  [tarball] = Object.values(JSON.parse(stdout));
});

describe("a bare clone", () => {
  it("is installed and built once by npm start", () => {
    expect(firstStart.match(/^\S.*…$/gm)).toEqual(["Installing dependencies…", "Building…"]);
  });

  it("is neither installed nor built again, to start or to be packed", async () => {
    expect(packing + (await npmStart())).not.toMatch(/Installing|Building/);
  });

  it("packs what runs, its types, its licences, and the manual with what that links to, and nothing else", () => {
    const wanted = [
      /^(package\.json|README\.md|LICENSE)$/,
      /^dist\/(?!console\/).*\.(js|d\.ts)$/,
      /^dist\/licenses\.md$/,
      /^dist\/console\/(index\.html|licenses\.md|assets\/[^/]+\.(js|css|svg))$/,
      /^experts\/[^/]+\.(ts|yaml)$/,
      /^(mcp-config|schemas)\/.*\.json$/,
      /^evals\/[^/]+\.(json|yaml)$/,
      // scripts/set-up.mjs says why one small dependency is bundled.
      /^node_modules\/aws4fetch\//,
      /^(docs|examples|deploy|scripts|src|test)\//,
    ];
    const paths = tarball.files.map(({ path }) => path);
    expect(paths.filter((path) => !wanted.some((pattern) => pattern.test(path)))).toEqual([]);
    expect(paths).toContain("LICENSE");
    expect(paths.filter((path) => LEFTOVERS.includes(path))).toEqual([]);
  });
});

// Belay itself is built from a git URL only once, below, because that takes long. This package has only its set-up.
it("builds a git URL for a project, with the dependencies that npm has installed", async () => {
  const [small, project] = [mkdtempSync(join(scratch, "small-")), mkdtempSync(join(scratch, "user-"))];
  const { prepare } = JSON.parse(readFileSync(join(clone, "package.json"), "utf8")).scripts;
  for (const input of ["scripts", "tsconfig.json", "tsconfig.build.json", "vite.config.ts"]) {
    cpSync(join(clone, input), join(small, input), { recursive: true });
  }
  write(small, {
    "package.json": {
      name: "belay",
      version: "1.0.0",
      scripts: { prepare, build: "cp -RL node_modules/typescript dist" },
      devDependencies: { typescript: "file:src" },
    },
    // `npm ci` would refuse this, so a second install would fail.
    "package-lock.json": {},
    "src/package.json": { name: "typescript", version: "1.0.0" },
  });
  await commit(small);
  await run(project, "npm", "install", "--prefix", project, "--no-audit", `git+${pathToFileURL(small)}`);
  expect(readdirSync(join(project, "node_modules/belay/dist"))).toContain("package.json");
});

const SOURCES = {
  "the tarball": () => join(scratch, tarball.filename),
  "a git URL": () => `git+${pathToFileURL(clone)}`,
};

describe.each([
  ["in a project", "the tarball"],
  ["globally", "the tarball"],
  ["globally", "a git URL"],
] as const)("installed %s from %s", (place, origin) => {
  const isGlobal = place === "globally";
  let folder: string;
  let belay: string;
  let url: string;
  const start = (cwd: string) => startProcess(belay, ["serve", "--port", "0"], { cwd, env, ready: LISTENING });

  beforeAll(async () => {
    folder = mkdtempSync(join(scratch, "user-"));
    belay = join(folder, isGlobal ? "bin/belay" : "node_modules/.bin/belay");
    const flags = ["--prefix", folder, `--global=${isGlobal}`, "--no-audit", "--no-fund"];
    await run(folder, "npm", "install", ...flags, SOURCES[origin]());
    const service = await start(mkdtempSync(join(scratch, "empty-")));
    url = service.output().match(LISTENING)?.[1];
    return () => service.stop();
  });

  async function serve(cwd: string) {
    const service = await start(cwd);
    onTestFinished(() => service.stop());
    return service.output().match(LISTENING)?.[1];
  }

  it("runs Sentinel", async () => {
    const response = await fetch(`${url}/api/v1/experts/sentinel/chat`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ message: "How are the disks and memory?" }),
    });
    const { status, toolCalls } = await response.json();
    expect(status).toBe("completed");
    expect(toolCalls).toContainEqual(expect.objectContaining({ server: "system", outcome: "ok" }));
  });

  it("serves the console, with each file that its page names", async () => {
    const page = await (await fetch(`${url}/`)).text();
    const assets = [...page.matchAll(/(?:src|href)="([^"]+)"/g)].map(([, path]) => new URL(path, url));
    const types = await Promise.all(assets.map(async (asset) => (await fetch(asset)).headers.get("content-type")));
    expect(types.map((type) => type?.split(";")[0]).sort()).toEqual(["image/svg+xml", "text/css", "text/javascript"]);
  });

  if (origin === "a git URL") {
    it("has the same files as from the tarball, and every dependency", async () => {
      const missing = tarball.files.filter(({ path }) => !existsSync(join(folder, "lib/node_modules/belay", path)));
      expect(missing).toEqual([]);
      // It fails if a dependency is missing.
      await run(folder, "npm", "ls", "--global", "--all", "--prefix", folder);
    });
    return;
  }

  it("makes a project, away from any node_modules, whose experts type-check and are served", async () => {
    const project = mkdtempSync(join(scratch, "project-"));
    await run(project, belay, "init");
    await run(project, belay, "new", "probe");
    expect(readdirSync(join(project, "experts"))).toEqual(expect.arrayContaining(["probe.ts", "sentinel.ts"]));
    await run(project, TSC);
    expect((await fetch(`${await serve(project)}/api/v1/experts/probe`)).status).toBe(200);

    // Belay's and Node's types are both really there: neither has become `any`.
    const mistakes = 'import { END } from "belay";\nexport const wrong: number[] = [END, process.cwd()];\n';
    writeFileSync(join(project, "experts/_mistakes.ts"), mistakes);
    await expect(run(project, TSC)).rejects.toThrow(/(experts\/_mistakes\.ts\(2,\d+\): error TS2322.*\n){2}/);
  });

  it("runs an expert that is built on a JavaScript package which imports Belay", async () => {
    // With a global install, no node_modules above the project has Belay.
    const project = mkdtempSync(join(folder, "project-"));
    write(project, USE_OF_PACKAGE);
    const { body } = await clientOf(await serve(project)).chat("owner", {}, "owners");
    expect(body).toMatchObject({ status: "completed", answer: expect.stringContaining("the search team") });
  });

  // Every install holds the same files, so these are tried in one.
  if (isGlobal) return;

  it("has every file and heading that the README links to, and so on from page to page", () => {
    const root = join(folder, "node_modules/belay");
    const pages = new Set([join(root, "README.md")]);
    for (const page of pages) {
      expect(brokenLinksIn(page)).toEqual([]);
      for (const { target } of linksIn(page)) {
        // A link to a folder shows its README.
        const next = target.endsWith(".md") ? target : join(target, "README.md");
        if (existsSync(next)) pages.add(next);
      }
    }
    expect(pages).toContain(join(root, "docs/tutorial.md"));
  });

  it("runs the packaged cases on Sentinel", async () => {
    // Offline mode cannot judge, so the cases fail, and the report is read from the error.
    const report = await run(folder, belay, "eval", "--sentinel", "--json").catch(({ cause }) => cause);
    const { cases } = JSON.parse(report.stdout);
    expect(cases).toHaveLength(readdirSync(join(CHECKOUT, "evals")).filter((name) => name.endsWith(".yaml")).length);
    expect(cases.find(({ name }) => name === "a write block").attempts[0].answer).toContain("index.blocks.write");
  });

  it("has entry points that load, and types that need nothing but its own dependencies", async () => {
    mkdirSync(join(folder, "src"));
    const entries = ["belay", "belay/client", "belay/tools", "belay/testing"].map(
      (name, at) => `export * as m${at} from "${name}";`,
    );
    for (const file of ["src/all.mjs", "src/types.mts"]) writeFileSync(join(folder, file), entries.join("\n"));
    await run(folder, process.execPath, "src/all.mjs");
    const strictly = "--noEmit --strict --skipLibCheck false --module nodenext --target es2023 --types node";
    const { stdout } = await run(folder, TSC, ...strictly.split(" "), "--listFiles", "src/types.mts");
    expect(stdout).toContain("node_modules/belay/dist/testing.d.ts");
  });

  const open = withBrowser();

  it("serves a page on another origin that chats, attaches a log, approves a call and survives a restart", () =>
    usePortal(folder, env, open));

  it.each([
    ["es2023,dom", []],
    ["es2023", ["node"]],
  ])("has a client whose types compile with only the libraries %s and the types %j", async (lib, types) => {
    const consumer = mkdtempSync(join(folder, "consumer-"));
    const compilerOptions = { lib: lib.split(","), types, module: "nodenext", strict: true, skipLibCheck: false };
    writeFileSync(join(consumer, "tsconfig.json"), JSON.stringify({ compilerOptions }));
    writeFileSync(join(consumer, "use.mts"), USE_OF_CLIENT);
    const { stdout } = await run(consumer, TSC, "--noEmit", "--listFiles");
    expect(stdout.includes("@types/node")).toBe(types.length > 0);
  });
});
