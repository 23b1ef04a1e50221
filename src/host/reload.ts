import { valueAt } from "../config/lenient.ts";
import { aboutServer, errorAt, warningAt } from "../config/problem.ts";
import type { Project } from "../config/project.ts";
import type { BelayConfig } from "../config/settings.ts";
import { LOCAL_IDENTITY } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { Problem } from "../core/problem.ts";
import type { McpPool } from "../mcp/pool.ts";
import { fingerprint } from "../util/json.ts";

/** These settings are read once, as the process starts. */
const NEED_A_RESTART = [
  ...["host", "port", "database", "temporal", "secretKey", "logLevel"].map((key) => [key]),
  ...["mcpMessageBytes", "mcpConnections", "mcpIdleMs"].map((key) => ["limits", key]),
];

/** Throws if a reload would turn authentication off. Gives a warning for each change that needs a restart. */
export function checkSettings(project: Project, current: BelayConfig, atStart: BelayConfig): Problem[] {
  if (current.auth && !project.config.auth) {
    const message = "belay.yaml no longer has auth; authentication is only turned off by a restart";
    throw new BelayError("invalid_config", message);
  }
  return NEED_A_RESTART.filter(
    (path) => JSON.stringify(valueAt(project.config, path)) !== JSON.stringify(valueAt(atStart, path)),
  ).map((path) => warningAt(project.locate(path), "needs_restart", `${path.join(".")} changes only at a restart`));
}

/** Reports the servers that a reload has added or changed, and that are down. */
export function checkChangedServers(project: Project, before: Project, pool: McpPool): Problem[] {
  return [...project.definitions.values()].flatMap(({ name, place, entry }) => {
    const isReported = project.problems.some(({ server, severity }) => server === name && severity === "error");
    if (isReported || fingerprint(project.servers[name]) === fingerprint(before.servers[name])) return [];
    const caller = { ...LOCAL_IDENTITY, tenant: entry.tenants?.[0] ?? "", roles: entry.roles ?? [] };
    const { state, reason = "is down" } = pool.snapshot(caller).find((server) => server.name === name) ?? {};
    // A server at a URL may still come up by itself, so that is only a warning.
    const problem = (entry.command ? errorAt : warningAt)(place, "server_down", reason);
    return state === "down" ? [aboutServer(name, problem)] : [];
  });
}
