import { admits, type Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import { type Logger, silentLogger } from "../core/logger.ts";
import { CREDENTIAL } from "../core/ports.ts";
import { fingerprint } from "../util/json.ts";
import { connectionKey, isShared, ownerOf, SHARED, tokenSourceFor } from "./access.ts";
import { Connection } from "./connection.ts";
import { Conversations } from "./conversation.ts";
import { Failure } from "./failure.ts";
import { DEFAULT_MCP_LIMITS, type McpLimits, type ServerEntry } from "./settings.ts";
import { type ServerSnapshot, snapshotOf } from "./snapshot.ts";
import type { BuiltinFactory } from "./transports/in-process.ts";
import type { OpenTransport } from "./transports/transport.ts";

export interface McpPoolOptions {
  servers: Record<string, ServerEntry>;
  logger?: Logger;
  builtin?: BuiltinFactory;
  limits?: Partial<McpLimits>;
  /** Stands between Belay and each transport that it opens, where it can add faults. */
  wrapTransport?: (open: OpenTransport, server: string) => OpenTransport;
}

/** A run, or a bare identity, which has no token to forward. */
export type Caller = Identity;

interface Slot {
  connection: Connection;
  owner: string;
  usedAt: number;
}

interface Server {
  entry: ServerEntry;
  /** By `connectionKey`. */
  slots: Map<string, Slot>;
  /** What its closed connections had counted. */
  past: Connection["counters"];
}

/** A server's connections over all callers. The counters never fall while its entry stays the same. */
export interface ServerTotals extends Pick<ServerSnapshot, "name" | "refreshes" | "failedRefreshes"> {
  connections: { state: Connection["state"]; breaker: ServerSnapshot["breaker"] }[];
}

/** A change of a pool's servers that is prepared, and that nobody but the users of `pool` sees yet. */
export interface StagedChange {
  /** The pool as it will be. After `commit` or `discard`, it is the same as the one that it came from. */
  pool: McpPool;
  /** Takes effect at once: unchanged entries keep their connections, and the others' connections drain. */
  commit(): void;
  discard(): void;
}

/** What a pool has in common with those that are staged from it. */
interface Common {
  servers: Map<string, Server>;
  conversations: Conversations;
  retiring: Set<Connection>;
  sweeper?: NodeJS.Timeout;
  state: "new" | "started" | "closed";
}

/** The connections of all experts, by server and credential. */
export class McpPool {
  readonly #options: McpPoolOptions;
  readonly #limits: McpLimits;
  #common: Common;
  /** The servers of a staged pool, until its change is committed or discarded. */
  #staged: Map<string, Server> | undefined;

  constructor(options: McpPoolOptions) {
    this.#options = options;
    const { maxConnections, idleMs, maxMessageBytes } = options.limits ?? {};
    this.#limits = {
      maxConnections: maxConnections ?? DEFAULT_MCP_LIMITS.maxConnections,
      idleMs: idleMs ?? DEFAULT_MCP_LIMITS.idleMs,
      maxMessageBytes: maxMessageBytes ?? DEFAULT_MCP_LIMITS.maxMessageBytes,
    };
    const servers = serversFor(options.servers, new Map());
    this.#common = { servers, conversations: new Conversations(), retiring: new Set(), state: "new" };
  }

  get conversations(): Conversations {
    return this.#common.conversations;
  }

  get #servers(): Map<string, Server> {
    return this.#staged ?? this.#common.servers;
  }

  /** The names of the configured servers. */
  get names(): string[] {
    return [...this.#servers.keys()];
  }

  /** Whether any server wants its callers' tokens. */
  get forwardsToken(): boolean {
    return [...this.#servers.values()].some(({ entry }) => entry.auth?.type === "forward" && !entry.disabled);
  }

  entry(name: string): ServerEntry | undefined {
    return this.#servers.get(name)?.entry;
  }

  /** Connects the servers whose credentials do not depend on the caller. Waits 3 s at most; the rest join later. */
  async start(names: readonly string[] = this.names): Promise<void> {
    if (this.#common.state === "new") this.#common.state = "started";
    const connections = names.map((name) => {
      const server = this.#servers.get(name);
      return server && isShared(server.entry) ? this.#open(name, SHARED) : undefined;
    });
    await Promise.all(connections.map((connection) => connection instanceof Connection && connection.ready()));
  }

  /** Prepares to serve `entries`, so that experts can be built with them before anything changes for the others. */
  stage(entries: Record<string, ServerEntry>): StagedChange {
    const common = this.#common;
    const [before, after] = [common.servers, serversFor(entries, common.servers)];
    const pool = new McpPool({ ...this.#options, servers: {} });
    pool.#common = common;
    pool.#staged = after;
    const settle = (kept: Map<string, Server>): void => {
      common.servers = kept;
      pool.#staged = undefined;
      // If the pool was closed meanwhile, it did not see the staged connections.
      for (const [name, server] of [...before, ...after]) {
        if (kept.get(name) !== server || common.state === "closed")
          for (const key of server.slots.keys()) this.#retire(server, key);
      }
    };
    return { pool, commit: () => settle(after), discard: () => settle(before) };
  }

  /** The connection that this caller is to use, which may not be connected yet; or why there is none. */
  connectionFor(name: string, caller: Caller): Connection | Failure {
    const entry = this.entry(name);
    if (entry && !admits(entry, caller)) return new Failure("refused", "is not open to this caller");
    return this.#open(name, entry ? connectionKey(entry, caller, CREDENTIAL.find(caller)?.()) : SHARED, caller);
  }

  /** The servers that `caller` may use, each with the connection that it last used or would use. */
  snapshot(caller: Identity): ServerSnapshot[] {
    return [...this.#servers]
      .filter(([, { entry }]) => admits(entry, caller))
      .map(([name, { entry, slots }]) => {
        const owner = ownerOf(entry, caller);
        const own = [...slots.values()].filter((slot) => slot.owner === owner).sort((a, b) => b.usedAt - a.usedAt);
        return snapshotOf(name, entry, own[0]?.connection, caller.tenant);
      });
  }

  totals(): ServerTotals[] {
    return Array.from(this.#servers, ([name, { slots, past }]) => {
      const open = Array.from(slots.values(), ({ connection }) => connection);
      const connections = open.map(({ state, breaker }) => ({ state, breaker: breaker.state }));
      return { name, connections, ...open.reduce(addCounters, past) };
    });
  }

  /** Renews all of a server's connections. One that cannot be renewed keeps what it had, and its snapshot says why. */
  async refresh(name: string, stale?: unknown): Promise<void> {
    const server = this.#servers.get(name);
    if (!server) throw new BelayError("not_found", `there is no MCP server named "${name}"`);
    if (isShared(server.entry)) this.#open(name, SHARED);
    await Promise.all(Array.from(server.slots.values(), ({ connection }) => connection.refresh(stale)));
  }

  /** Ends every connection and process. Calls in flight fail. */
  async close(): Promise<void> {
    this.#common.state = "closed";
    clearInterval(this.#common.sweeper);
    for (const server of this.#servers.values()) for (const key of server.slots.keys()) this.#retire(server, key);
    await Promise.all(Array.from(this.#common.retiring, (connection) => connection.close()));
  }

  #open(name: string, key: string, caller?: Caller): Connection | Failure {
    const server = this.#servers.get(name);
    if (!server) return new Failure("refused", "is not configured");
    const { entry, slots } = server;
    const slot = slots.get(key);
    if (slot) {
      slot.usedAt = performance.now();
      return slot.connection;
    }
    if (entry.disabled) return new Failure("refused", entry.disabledReason ?? "is disabled");
    if (this.#common.state === "closed")
      return new Failure("refused", "has been disconnected, since Belay is shutting down");
    const tokenSource = tokenSourceFor(entry, caller?.tenant, CREDENTIAL.find(caller)?.());
    if (tokenSource instanceof Failure) return tokenSource;
    if (key !== SHARED && !this.#makeRoom()) {
      return new Failure(
        "busy",
        `cannot be connected: all ${this.#limits.maxConnections} allowed connections are in use`,
      );
    }
    const { logger = silentLogger, builtin, wrapTransport } = this.#options;
    const connection = new Connection({
      server: name,
      entry,
      tokenSource,
      builtin,
      wrap: wrapTransport && ((open) => wrapTransport(open, name)),
      log: logger.child({ server: name, ...(key !== SHARED && { tenant: caller?.tenant }) }),
      maxMessageBytes: this.#limits.maxMessageBytes,
      persistent: key === SHARED,
    });
    slots.set(key, { connection, owner: caller ? ownerOf(entry, caller) : SHARED, usedAt: performance.now() });
    return connection;
  }

  /** The connections that count towards the cap, least recently used first. */
  #owned(): (Slot & { retire(): void })[] {
    return [...this.#servers.values()]
      .flatMap((server) =>
        Array.from(server.slots, ([key, slot]) => ({ ...slot, retire: () => this.#retire(server, key) })),
      )
      .filter(({ owner }) => owner !== SHARED)
      .sort((a, b) => a.usedAt - b.usedAt);
  }

  #makeRoom(): boolean {
    const { maxConnections, idleMs } = this.#limits;
    this.#common.sweeper ??= setInterval(
      () => {
        const idle = this.#owned().filter(
          ({ connection, usedAt }) => !connection.busy && performance.now() - usedAt >= idleMs,
        );
        for (const slot of idle) slot.retire();
      },
      Math.min(idleMs, 60_000),
    ).unref();
    const owned = this.#owned();
    if (owned.length < maxConnections) return true;
    const oldest = owned.find(({ connection }) => !connection.busy);
    oldest?.retire();
    return oldest !== undefined;
  }

  #retire(server: Server, key: string): void {
    const connection = server.slots.get(key)?.connection;
    if (!connection) return;
    server.slots.delete(key);
    server.past = addCounters(server.past, connection);
    this.#common.retiring.add(connection);
    void connection.close({ drain: true }).then(() => this.#common.retiring.delete(connection));
  }
}

/** An entry that is as it was `before` keeps its connections. */
function serversFor(entries: Record<string, ServerEntry>, before: Map<string, Server>): Map<string, Server> {
  return new Map(
    Object.entries(entries).map(([name, entry]) => {
      const known = before.get(name);
      if (known && fingerprint(known.entry) === fingerprint(entry)) return [name, known];
      return [name, { entry, slots: new Map(), past: { refreshes: 0, failedRefreshes: 0 } }];
    }),
  );
}

function addCounters(sum: Connection["counters"], { counters }: Connection): Connection["counters"] {
  return {
    refreshes: sum.refreshes + counters.refreshes,
    failedRefreshes: sum.failedRefreshes + counters.failedRefreshes,
  };
}
