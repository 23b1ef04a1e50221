import { admits, type Identity, type RunContext } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import { fingerprint } from "../core/json.ts";
import { type Logger, silentLogger } from "../core/logger.ts";
import { RUNTIME } from "../core/runtime.ts";
import { connectionKey, isShared, ownerOf, SHARED, tokenSourceFor } from "./access.ts";
import { Connection } from "./connection.ts";
import { Conversations } from "./conversation.ts";
import { Failure } from "./failure.ts";
import { DEFAULT_MCP_LIMITS, type McpLimits, type ServerEntry } from "./settings.ts";
import { type ServerSnapshot, snapshotOf } from "./snapshot.ts";
import type { BuiltinFactory } from "./wires/in-process.ts";
import type { OpenWire } from "./wires/wire.ts";

export interface McpPoolOptions {
  servers: Record<string, ServerEntry>;
  logger?: Logger;
  builtin?: BuiltinFactory;
  limits?: Partial<McpLimits>;
  /** Stands between Belay and each wire that it opens, where it can add faults. */
  wrapWire?: (open: OpenWire, server: string) => OpenWire;
}

/** A run, or a bare identity, which has no token to forward. */
export type Caller = Identity & Partial<Pick<RunContext, typeof RUNTIME>>;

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

/** The connections of all experts, by server and credential. */
export class McpPool {
  readonly conversations = new Conversations();
  readonly #options: McpPoolOptions;
  readonly #limits: McpLimits;
  readonly #retiring = new Set<Connection>();
  #servers = new Map<string, Server>();
  #sweeper: NodeJS.Timeout | undefined;
  #state: "new" | "started" | "closed" = "new";

  constructor(options: McpPoolOptions) {
    this.#options = options;
    const { maxConnections, idleMs, maxMessageBytes } = options.limits ?? {};
    this.#limits = {
      maxConnections: maxConnections ?? DEFAULT_MCP_LIMITS.maxConnections,
      idleMs: idleMs ?? DEFAULT_MCP_LIMITS.idleMs,
      maxMessageBytes: maxMessageBytes ?? DEFAULT_MCP_LIMITS.maxMessageBytes,
    };
    this.#configure(options.servers);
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
    if (this.#state === "new") this.#state = "started";
    const connections = names.map((name) => {
      const server = this.#servers.get(name);
      return server && isShared(server.entry) ? this.#open(name, SHARED) : undefined;
    });
    await Promise.all(connections.map((connection) => connection instanceof Connection && connection.ready()));
  }

  /** Takes effect at once: unchanged entries keep their connections, the others' drain. Then waits as `start` does. */
  async reconfigure(servers: Record<string, ServerEntry>): Promise<void> {
    this.#configure(servers);
    if (this.#state === "started") await this.start();
  }

  /** The connection that this caller is to use, which may not be connected yet; or why there is none. */
  connectionFor(name: string, caller: Caller): Connection | Failure {
    const entry = this.entry(name);
    if (entry && !admits(entry, caller)) return new Failure("refused", "is not open to this caller");
    return this.#open(name, entry ? connectionKey(entry, caller, caller[RUNTIME]?.callerToken) : SHARED, caller);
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
    this.#state = "closed";
    clearInterval(this.#sweeper);
    for (const server of this.#servers.values()) for (const key of server.slots.keys()) this.#retire(server, key);
    await Promise.all(Array.from(this.#retiring, (connection) => connection.close()));
  }

  #configure(entries: Record<string, ServerEntry>): void {
    const before = this.#servers;
    this.#servers = new Map(
      Object.entries(entries).map(([name, entry]) => {
        const known = before.get(name);
        if (known && fingerprint(known.entry) === fingerprint(entry)) return [name, known];
        return [name, { entry, slots: new Map(), past: { refreshes: 0, failedRefreshes: 0 } }];
      }),
    );
    for (const [name, server] of before) {
      if (this.#servers.get(name) !== server) for (const key of server.slots.keys()) this.#retire(server, key);
    }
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
    if (this.#state === "closed") return new Failure("refused", "has been disconnected, since Belay is shutting down");
    const tokenSource = tokenSourceFor(entry, caller?.tenant, caller?.[RUNTIME]?.callerToken);
    if (tokenSource instanceof Failure) return tokenSource;
    if (key !== SHARED && !this.#makeRoom()) {
      return new Failure(
        "busy",
        `cannot be connected: all ${this.#limits.maxConnections} allowed connections are in use`,
      );
    }
    const { logger = silentLogger, builtin, wrapWire } = this.#options;
    const connection = new Connection({
      server: name,
      entry,
      tokenSource,
      builtin,
      wrap: wrapWire && ((open) => wrapWire(open, name)),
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
    this.#sweeper ??= setInterval(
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
    this.#retiring.add(connection);
    void connection.close({ drain: true }).then(() => this.#retiring.delete(connection));
  }
}

function addCounters(sum: Connection["counters"], { counters }: Connection): Connection["counters"] {
  return {
    refreshes: sum.refreshes + counters.refreshes,
    failedRefreshes: sum.failedRefreshes + counters.failedRefreshes,
  };
}
