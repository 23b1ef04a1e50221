import { accessSync, constants, existsSync } from "node:fs";
import { dirname } from "node:path";
import { displayName } from "../../config/folders.ts";
import { formatPlace, type Problem } from "../../config/problem.ts";
import { loadProject, type Project } from "../../config/project.ts";
import { hasCode, messageOf } from "../../core/errors.ts";
import type { ServedExpert } from "../../host/directory.ts";
import { checkExposure } from "../../server/listen.ts";
import { isUrl, readStore } from "../database.ts";
import { scratchHost } from "../inspect.ts";
import { counted, oneLine, out } from "../terminal.ts";
import { type Check, type Fixes, failure } from "./check.ts";
import { checkModels } from "./models.ts";
import { checkServers, noteTaker } from "./servers.ts";

const MARKS = { ok: ["green", "✓"], note: ["yellow", "!"], fail: ["red", "✗"] } as const;

const FILE_FIXES: Fixes = [
  [/cannot read the project folder/, 'Name the right folder with --dir, or make one with "belay init".'],
  [/no MCP server is configured/, "Add the server to a file in mcp-config/, or correct its name in the expert."],
  [/has no key/, "Mend the model first; see below."],
  "Correct what the message names, and run belay doctor again.",
];

/** `belay doctor`. */
export async function doctor(flags: { dir: string; model: boolean; json?: boolean }): Promise<void> {
  const checks: Check[] = [];
  const add = (check: Check): void => {
    checks.push(check);
    if (flags.json) return;
    out.line(
      MARKS[check.status],
      " ",
      ["bold", oneLine(check.subject)],
      `: ${check.detail.replaceAll("\n", "\n    ")}`,
    );
    if (check.fix) out.line(["cyan", "    Fix: "], check.fix);
  };
  try {
    for await (const check of examine(flags.dir, flags.model)) add(check);
  } catch (error) {
    if (!hasCode(error, "invalid_config")) throw error;
    add(failure("settings", error.message, FILE_FIXES));
  }
  const failures = checks.filter(({ status }) => status === "fail").length;
  if (flags.json) out.json({ ok: failures === 0, checks });
  else out.line(failures === 0 ? "\nNo check failed." : `\n${counted(failures, "check")} failed.`);
  if (failures > 0) process.exitCode = 1;
}

async function* examine(dir: string, askModels: boolean): AsyncGenerator<Check> {
  const project = await loadProject({ dir, env: process.env });
  yield checkSettings(project);
  yield await checkDatabase(project);

  const notes = new Map<string, Check>();
  const host = await scratchHost(project, { logger: noteTaker(notes) });
  const experts = [...host.experts.served.values()];
  // What has disabled a server is reported with that server.
  const isTold = ({ server = "", message }: Problem): boolean =>
    host.pool.entry(server)?.disabledReason?.includes(message) ?? false;
  yield* host.problems.filter((problem) => !isTold(problem)).map(checkOf);
  yield* experts.map((served) => checkExpert(served, project));
  if (experts.length === 0) yield failure("experts", "there is none to serve", ['Add one with "belay new".']);

  const models = checkModels(project, experts, askModels);
  yield* await checkServers(host.pool);
  yield* notes.values();
  yield* await models;
}

function checkSettings({ config, dir }: Project): Check {
  const { host, port, auth } = config;
  try {
    checkExposure(config);
  } catch (error) {
    return failure("settings", messageOf(error), [
      'Add a key from "belay key" to belay.yaml, or set host to 127.0.0.1.',
    ]);
  }
  const ways = [auth?.apiKeys.length && counted(auth.apiKeys.length, "API key"), auth?.oidc && "OIDC"].filter(Boolean);
  return {
    status: "ok",
    subject: "settings",
    detail: `${dir}, on ${host}:${port}, with ${ways.join(" and ") || "no authentication"}`,
  };
}

/** Only reads, so that it works beside a running service. */
async function checkDatabase({ config: { database }, dir }: Project): Promise<Check> {
  const subject = "database";
  if (database === ":memory:")
    return { status: "note", subject, detail: "is in memory, so no thread outlasts the process" };
  const isFile = !isUrl(database);
  const name = isFile ? displayName(database, dir) : "PostgreSQL";
  try {
    if (isFile) {
      let nearest = database;
      while (!existsSync(nearest)) nearest = dirname(nearest);
      accessSync(nearest === database ? nearest : `${nearest}/.`, constants.W_OK);
    }
    await (await readStore(database)).unfinishedThreads();
    return { status: "ok", subject, detail: name };
  } catch (error) {
    if (hasCode(error, "not_found"))
      return { status: "ok", subject, detail: `${name} will be set up at the first start` };
    if (/Start the service on it once/.test(messageOf(error)))
      return { status: "note", subject, detail: messageOf(error) };
    const fix = isFile
      ? "Make it a Belay database that this user may write, or name another with database in belay.yaml."
      : "Check that PostgreSQL is running, and the URL in BELAY_DATABASE_URL or belay.yaml.";
    return failure(subject, messageOf(error), [[/newer/, "Upgrade Belay."], fix]);
  }
}

function checkOf(problem: Problem): Check {
  const subject = formatPlace(problem);
  const { severity, message: detail } = problem;
  return severity === "error" ? failure(subject, detail, FILE_FIXES) : { status: "note", subject, detail };
}

function checkExpert({ expert, file }: ServedExpert, { dir, config }: Project): Check {
  const servers = expert.mcp?.servers ?? [];
  const uses = servers.length > 0 ? `, with ${servers.join(", ")}` : "";
  return {
    status: "ok",
    subject: `expert ${expert.name}`,
    detail: `${displayName(file ?? "", dir)}${uses}; ${audienceOf(expert, config)}`,
  };
}

/** Who may use an expert, so that a restriction that did not take effect can be seen. */
function audienceOf({ tenants, roles }: ServedExpert["expert"], { auth }: Project["config"]): string {
  const [ofTenants, withRoles] = [tenants, roles].map((names) => (names ? [names].flat() : undefined));
  if (ofTenants?.length === 0 || withRoles?.length === 0) return "open to nobody";
  if (!ofTenants && !withRoles) return auth ? "open to everyone who is signed in" : "open to everyone";
  const limits = [
    ofTenants && `of the tenant ${ofTenants.join(" or ")}`,
    withRoles && `with the role ${withRoles.join(" or ")}`,
  ];
  return `open to callers ${limits.filter(Boolean).join(" ")}`;
}
