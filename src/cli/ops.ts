import { finished } from "node:stream/promises";
import { loadProject } from "../config/project.ts";
import { isHost, NOT_A_HOST } from "../config/settings.ts";
import { BelayError } from "../core/errors.ts";
import { type OpsName, serveOps } from "../ops/index.ts";
import { isLoopback } from "../server/origin.ts";
import { held, stopOnSignal } from "./lifetime.ts";
import { aside } from "./terminal.ts";

interface OpsFlags {
  dir: string;
  port?: number;
  host?: string;
  allowUnauthenticated?: boolean;
}

/** `belay ops`. */
export async function ops(name: OpsName, { dir, port, host, allowUnauthenticated }: OpsFlags): Promise<void> {
  if (host !== undefined && !isHost(host)) throw new BelayError("invalid_request", `--host ${NOT_A_HOST}`);
  if (host !== undefined && port === undefined) throw new BelayError("invalid_request", "--host needs --port");
  if (host !== undefined && !isLoopback(host) && !allowUnauthenticated) {
    const risk = `listening on ${host} would let anyone on the network use these tools, as they have no authentication`;
    throw new BelayError("invalid_config", `${risk}. If you mean that, add --allow-unauthenticated`);
  }
  const stopped = stopOnSignal();
  const { env, config, servers } = await loadProject({ dir, env: process.env });
  const store = name === "kpi" ? await (await import("./database.ts")).readStore(config.database) : undefined;
  const entry = [servers[name], ...Object.values(servers)].find((server) => server?.builtin === name);
  const http = port === undefined ? undefined : { port, host };
  const serving = serveOps(name, { env: { ...env, ...entry?.env }, kpi: store?.kpi, http });
  const { url } = await held(serving, (server) => server.close());
  if (url || process.stdin.isTTY) aside.line(`The ${name} server is listening on ${url ?? "standard input"}`);
  // Closing the server destroys standard input, which is no error.
  await (url ? stopped : finished(process.stdin).catch(() => {}));
}
