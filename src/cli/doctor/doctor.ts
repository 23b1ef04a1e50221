import { accessSync, constants, existsSync } from "node:fs";
import { dirname } from "node:path";
import { displayName } from "../../config/folders.ts";
import { formatPlace } from "../../config/problem.ts";
import { loadProject, type Project } from "../../config/project.ts";
import { BelayError, type ErrorReason, hasCode, messageOf } from "../../core/errors.ts";
import type { Problem } from "../../core/problem.ts";
import type { ServedExpert } from "../../host/directory.ts";
import { checkExposure } from "../../server/listen.ts";
import { isUrl, readStore } from "../database.ts";
import { scratchHost } from "../inspect.ts";
import { counted, oneLine, out } from "../terminal.ts";
import { checkApprovers } from "./approvers.ts";
import { type Check, failed, note, passed } from "./check.ts";
import { checkModels } from "./models.ts";
import { checkServers, toolWarningLogger } from "./servers.ts";
import { checkPort, checkStandIns, checkVariables } from "./surroundings.ts";

const MARKS = { ok: ["green", "✓"], note: ["yellow", "!"], fail: ["red", "✗"] } as const;

const FIXES: Partial<Record<Problem["code"] | ErrorReason, string>> = {
  missing_project: 'Name the right folder with --dir, or make one with "belay init".',
  unknown_server: "Add the server to a file in mcp-config/, or correct its name in the expert.",
  missing_api_key: "Mend the model first; see below.",
};
const ANY_OTHER_FIX = "Correct what the message names, and run belay doctor again.";

/** `belay doctor`. */
export async function doctor(flags: { dir: string; model: boolean; json?: boolean }): Promise<void> {
  const checks: Check[] = [];
  const add = (check: Check): void => {
    checks.push(check);
    if (flags.json) return;
    const detail = check.detail.replaceAll("\n", "\n    ");
    out.line(MARKS[check.status], " ", ["bold", oneLine(check.subject)], `: ${detail}`);
    if (check.fix) out.line(["cyan", "    Fix: "], check.fix);
  };
  try {
    for await (const check of examine(flags.dir, flags.model)) add(check);
  } catch (error) {
    if (!hasCode(error, "invalid_config")) throw error;
    const { reason } = error.details;
    add(failed("settings", error.message, (reason && FIXES[reason]) ?? ANY_OTHER_FIX));
  }
  const failures = checks.filter(({ status }) => status === "fail").length;
  if (flags.json) out.json({ ok: failures === 0, checks });
  else out.line(failures === 0 ? "\nNo check failed." : `\n${counted(failures, "check")} failed.`);
  if (failures > 0) process.exitCode = 1;
}

async function* examine(dir: string, askModels: boolean): AsyncGenerator<Check> {
  const project = await loadProject({ dir, env: process.env });
  const settings = checkSettings(project);
  yield settings;
  yield* checkStandIns(project);
  // An address that the service would refuse is not listened on here either.
  if (settings.status === "ok") yield* await checkPort(project);
  yield* await checkVariables(project);
  yield await checkDatabase(project);

  const notes = new Map<string, Check>();
  const host = await scratchHost(project, { logger: toolWarningLogger(notes) });
  const experts = [...host.experts.served.values()];
  // A problem that has disabled a server is reported with that server.
  const ofServers = [...host.project.definitions.values()].flatMap(({ faults }) => faults);
  yield* host.problems.filter((problem) => !ofServers.includes(problem)).map(checkOf);
  if (project.config.middleware.length > 0) yield checkMiddleware(project);
  yield* experts.map((served) => checkExpert(served, project));
  if (experts.length === 0) yield failed("experts", "there is none to serve", 'Add one with "belay new".');

  yield* await checkServers(host);
  yield* notes.values();
  yield* host.pool.names.flatMap((name) => checkApprovers(name, host.pool.entry(name) ?? {}, project.config));
  const { triggers, notifiers } = project.config;
  if (Object.keys({ ...triggers, ...notifiers }).length > 0)
    yield* await (await import("./on-call.ts")).checkOnCall(host);
  for (const [name, settings] of Object.entries(notifiers)) {
    if (settings.type === "slack") yield* await (await import("./slack.ts")).checkSlack(name, settings, host);
  }
  yield* await checkModels(host, askModels);
}

function checkSettings({ config, dir }: Project): Check {
  const { host, port, auth } = config;
  try {
    checkExposure(config);
  } catch (error) {
    const fix = 'Add a key from "belay key" to belay.yaml, or set host to 127.0.0.1.';
    return failed("settings", messageOf(error), fix);
  }
  const ways = [auth?.apiKeys.length && counted(auth.apiKeys.length, "API key"), auth?.oidc && "OIDC"].filter(Boolean);
  return passed("settings", `${dir}, on ${host}:${port}, with ${ways.join(" and ") || "no authentication"}`);
}

/** This only reads, so that it works beside a running service. */
async function checkDatabase({ config: { database }, dir }: Project): Promise<Check> {
  const subject = "database";
  if (database === ":memory:") return note(subject, "is in memory, so no thread outlasts the process");
  const isFile = !isUrl(database);
  const name = isFile ? displayName(database, dir) : "PostgreSQL";
  try {
    if (isFile) {
      let nearest = database;
      while (!existsSync(nearest)) nearest = dirname(nearest);
      accessSync(nearest === database ? nearest : `${nearest}/.`, constants.W_OK);
    }
    await (await readStore(database)).unfinishedThreads();
    return passed(subject, name);
  } catch (error) {
    if (hasCode(error, "not_found")) return passed(subject, `${name} will be set up at the first start`);
    if (hasCode(error, "store_too_new")) return failed(subject, error.message, "Upgrade Belay.");
    if (error instanceof BelayError && error.details.reason === "needs_migration") return note(subject, error.message);
    const fix = isFile
      ? "Make it a Belay database that this user may write, or name another with database in belay.yaml."
      : "Check that PostgreSQL is running, and the URL in BELAY_DATABASE_URL or belay.yaml.";
    return failed(subject, messageOf(error), fix);
  }
}

function checkOf({ severity, code, message, ...place }: Problem): Check {
  if (severity === "warning") return note(formatPlace(place), message);
  return failed(formatPlace(place), message, FIXES[code] ?? ANY_OTHER_FIX);
}

/** The host has loaded it by now. Its options are left out, since they may hold secrets. */
function checkMiddleware({ config }: Project): Check {
  const names = config.middleware.flatMap((entry) => (typeof entry === "string" ? entry : Object.keys(entry)));
  return passed("middleware", `${names.join(", ")}, around every expert`);
}

function checkExpert({ expert, file = "" }: ServedExpert, { dir, config }: Project): Check {
  const servers = expert.mcp?.servers ?? [];
  const uses = servers.length > 0 ? `, with ${servers.join(", ")}` : "";
  return passed(`expert ${expert.name}`, `${displayName(file, dir)}${uses}; ${audienceOf(expert, config)}`);
}

/** Says who may use an expert, which shows whether a restriction has taken effect. */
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
