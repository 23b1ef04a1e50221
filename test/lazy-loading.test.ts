import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { promisify } from "node:util";
import { expect, it } from "vitest";
import { listen } from "./listen.ts";
import { HOOK_SECRET } from "./on-call/harness.ts";
import { projectFolder } from "./service.ts";

/** Serves a project, takes one turn, and prints the address of every script that the process has loaded. */
const PROGRAM = `
  import { Session } from "node:inspector";
  import { createBelay } from ${JSON.stringify(new URL("../dist/index.js", import.meta.url))};
  const belay = await createBelay({ env: {}, port: 0, logLevel: "silent" });
  await fetch(await belay.listen() + "/api/v1/triggers");
  await belay.chat("probe", "Hello");
  await belay.close();
  const session = new Session();
  session.connect();
  session.on("Debugger.scriptParsed", ({ params }) => console.log(params.url));
  session.post("Debugger.enable");`;

/** The loaded scripts, and the source files that are bundled in them, which the bundler names in comments. */
async function loadedIn(cwd: string) {
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", PROGRAM], { cwd });
  const bundles = stdout.match(/^file:.*\/dist\/chunks\/.*$/gm).map((url) => readFileSync(new URL(url), "utf8"));
  const sources = bundles.flatMap((code) => code.match(/^\/\/ (src|node_modules)\/.*$/gm) ?? []);
  return stdout + sources.join("\n");
}

const PARTS = {
  ajv: /node_modules\/ajv\//,
  cluster: /src\/cluster\/|@temporalio/,
  postgres: /src\/store\/postgres\/|node_modules\/pg\//,
  cors: /node_modules\/cors\//,
  oauth: /mcp\/oauth\/(flow|renewal|issuer|discovery|fetch)/,
  triggers: /src\/triggers\/|croner/,
  notifiers: /src\/notifiers\//,
  recordings: /src\/recordings\//,
  signatures: /standardwebhooks/,
  slack: /@slack|notifiers\/slack/,
};

it.each([
  [{}, []],
  [{ triggers: { t: { type: "alertmanager", expert: "probe", secret: "s" } } }, ["triggers", "signatures"]],
  [
    { notifiers: { n: { type: "webhook", url: "http://127.0.0.1:1", secret: HOOK_SECRET } } },
    ["notifiers", "signatures"],
  ],
])("with %j loads only the parts that it needs", async (config, parts) => {
  const { dir } = projectFolder({ "belay.yaml": config, "experts/probe.yaml": { name: "probe", prompt: "Hi" } });
  const loaded = await loadedIn(dir);
  expect(loaded).toContain("src/runs/runs.ts");
  expect(Object.keys(PARTS).filter((part) => PARTS[part].test(loaded))).toEqual(parts);
});

it("loads no code that speaks OAuth until someone signs in", async () => {
  const { url } = await listen((_req, res) => res.writeHead(401, { "www-authenticate": "Bearer" }).end());
  const { dir } = projectFolder({
    "mcp-config/servers.json": { mcpServers: { tickets: { url } } },
    "experts/probe.yaml": { name: "probe", prompt: "Hi", mcpServers: ["tickets"] },
  });
  const loaded = await loadedIn(dir);
  expect(loaded).toContain("src/mcp/session.ts");
  expect(loaded).not.toMatch(PARTS.oauth);
});
