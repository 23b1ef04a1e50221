import { setTimeout as sleep } from "node:timers/promises";
import type { BelayOptions } from "../belay.ts";
import type { Project } from "../config/project.ts";
import { type Identity, LOCAL_IDENTITY } from "../core/context.ts";
import { hasCode } from "../core/errors.ts";
import type { ServerSnapshot } from "../core/server.ts";
import type { Store } from "../core/store.ts";
import type { Host } from "../host/host.ts";
import { Failure } from "../mcp/failure.ts";
import type { McpPool, McpPoolOptions } from "../mcp/pool.ts";
import { openStore } from "../store/open-store.ts";
import { readStore } from "./database.ts";
import { held } from "./lifetime.ts";

// For the commands that only look: they work beside a running service, and leave its runs alone.

export interface InspectFlags {
  dir: string;
  tenant: string;
  user: string;
  roles?: string[];
  json?: boolean;
}

/** No key is asked for: whoever can read the project folder has its servers' credentials anyway. */
export function identityOf({ tenant, user, roles }: InspectFlags): Identity {
  return { tenant, user, roles: roles ?? LOCAL_IDENTITY.roles };
}

/** A store in memory, but for its KPIs and its sign-ins, which are read from the project's database if there is one yet. */
export async function scratchStore({ config }: Project): Promise<Store> {
  const scratch = await held(openStore({ file: ":memory:" }), (store) => store.close());
  let real: Promise<Store> | undefined;
  const open = (): Promise<Store> => {
    real ??= readStore(config.database).catch((error: unknown) => {
      if (hasCode(error, "not_found")) return scratch;
      throw error;
    });
    return real;
  };
  return {
    ...scratch,
    kpi: {
      runs: async (query) => (await open()).kpi.runs(query),
      tools: async (query) => (await open()).kpi.tools(query),
    },
    signIns: {
      ...scratch.signIns,
      get: async (id) => (await open()).signIns.get(id),
      // A refresh token may work only once, so it must not be used by a process that cannot store the next one.
      claim: () =>
        Promise.reject(new Error('only the service renews a sign-in; ask something with "belay chat" first')),
    },
  };
}

/** The project's experts and servers, on a scratch store and outside any cluster. */
export async function scratchHost(
  project: Project,
  options: BelayOptions,
  wrapTransport?: McpPoolOptions["wrapTransport"],
): Promise<Host> {
  const { assemble } = await import("../belay.ts");
  const store = await scratchStore(project);
  const starting = assemble({ ...options, dir: project.dir, store }, { wrapTransport, apart: true });
  return (await held(starting, ({ belay }) => belay.close())).host;
}

/** Connects to a server that is open to `caller`, and waits until it is known whether that works. */
export async function connectTo(pool: McpPool, name: string, caller: Identity): Promise<ServerSnapshot | undefined> {
  let connection = await pool.connect(name, caller);
  while (!(connection instanceof Failure) && connection.state === "connecting") {
    while (connection.state === "connecting") await sleep(50);
    // A slow server may only now have asked for a sign-in, which is then looked up.
    if (pool.demandOn(name, caller)) connection = await pool.connect(name, caller);
  }
  const snapshot = pool.snapshot(caller).find((server) => server.name === name);
  return snapshot && connection instanceof Failure ? { ...snapshot, reason: connection.message } : snapshot;
}
