import { execFile } from "node:child_process";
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

const PARTS = {
  oauth: /mcp\/oauth\/(flow|renewal|issuer|discovery|fetch)/,
  triggers: /dist\/triggers\/|croner/,
  notifiers: /dist\/notifiers\//,
  recordings: /dist\/recordings\//,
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
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", PROGRAM], { cwd: dir });
  expect(stdout).toContain("dist/runs/runs.js");
  expect(Object.keys(PARTS).filter((part) => PARTS[part].test(stdout))).toEqual(parts);
});

it("loads no code that speaks OAuth until someone signs in", async () => {
  const { url } = await listen((_req, res) => res.writeHead(401, { "www-authenticate": "Bearer" }).end());
  const { dir } = projectFolder({
    "mcp-config/servers.json": { mcpServers: { tickets: { url } } },
    "experts/probe.yaml": { name: "probe", prompt: "Hi", mcpServers: ["tickets"] },
  });
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", PROGRAM], { cwd: dir });
  expect(stdout).toContain("dist/mcp/session.js");
  expect(stdout).not.toMatch(PARTS.oauth);
});
