import { admits, type Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import { type Logger, silentLogger } from "../core/logger.ts";
import { CREDENTIAL } from "../core/ports.ts";
import { replaying } from "../core/replay.ts";
import type { ServerSnapshot } from "../core/server.ts";
import { waitAtMost } from "../util/abort.ts";
import { fingerprint } from "../util/json.ts";
import {
  carriesIdentity,
  connectionKey,
  isShared,
  ownerOf,
  SHARED,
  signInSettingsOf,
  tokenSourceFor,
} from "./access.ts";
import { Connection, type ConnectionOptions } from "./connection.ts";
import { Failure } from "./failure.ts";
import { confirmedDemandOf, demandOf } from "./oauth/demand.ts";
import type { Records } from "./oauth/records.ts";
import { ServerSignIns, type SignInUse } from "./oauth/server-sign-ins.ts";
import type { HeldRequests } from "./requests.ts";
import { DEFAULT_MCP_LIMITS, type McpLimits, type ServerEntry } from "./settings.ts";
import { snapshotOf } from "./snapshot.ts";
import type { BuiltinFactory, OpenTransport } from "./transports/transport.ts";

/** A refresh that takes longer goes on in the background. */
export const REFRESH_WAIT_MS = 10_000;

export interface McpPoolOptions {
  servers: Record<string, ServerEntry>;
  logger?: Logger;
  builtin?: BuiltinFactory;
  limits?: McpLimits;
  /** Where sign-ins are stored. Without it, nobody can sign in. */
  records?: Records;
  /** Stands between Belay and each transport that it opens, where it can add faults. */
  wrapTransport?: (open: OpenTransport, server: string) => OpenTransport;
}

interface PooledConnection {
  /** See `ownerOf`. */
  owner: string;
  connection: Connection;
  usedAt: number;
  signIn?: SignInUse;
}

interface Server {
  entry: ServerEntry;
  /** The open connections, by `connectionKey`. */
  pooled: Map<string, PooledConnection>;
  /** The sum of the counters of its closed connections. */
  past: Connection["counters"];
  /** Absent if the entry has a credential of another kind. */
  signIns?: ServerSignIns;
}

/** A server's connections over all callers. The counters never fall while its entry stays the same. */
export interface ServerTotals extends Pick<ServerSnapshot, "name" | "refreshes" | "failedRefreshes"> {
  connections: { state: Connection["state"]; breaker: ServerSnapshot["breaker"] }[];
}

/** A prepared change of a pool's servers. Until it is committed, only those who use its `pool` see it. */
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
  heldRequests: HeldRequests;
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
    this.#limits = options.limits ?? DEFAULT_MCP_LIMITS;
    const servers = this.#serversFor(options.servers, new Map());
    this.#common = { servers, heldRequests: new Map(), retiring: new Set(), state: "new" };
  }

  get heldRequests(): HeldRequests {
    return this.#common.heldRequests;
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
    const [before, after] = [common.servers, this.#serversFor(entries, common.servers)];
    const pool = new McpPool({ ...this.#options, servers: {} });
    pool.#common = common;
    pool.#staged = after;
    const settle = (kept: Map<string, Server>): void => {
      common.servers = kept;
      pool.#staged = undefined;
      // If the pool was closed meanwhile, it did not see the staged connections.
      for (const [name, server] of [...before, ...after]) {
        if (kept.get(name) !== server || common.state === "closed")
          for (const key of server.pooled.keys()) this.#retire(server, key);
      }
    };
    return { pool, commit: () => settle(after), discard: () => settle(before) };
  }

  /** Gives this caller's connection, which may not be connected yet, or the reason why it can have none. */
  connectionFor(name: string, caller: Identity): Connection | Failure {
    const entry = this.entry(name);
    if (entry && !admits(entry, caller)) return new Failure("refused", "is not open to this caller");
    const server = this.#servers.get(name);
    return this.#open(name, server ? keyFor(server, caller) : SHARED, caller);
  }

  /**
   * Works like `connectionFor`, with the caller's sign-in as the store has it now, and brings the connection up to date
   * as far as that can be done quickly. If the caller has to sign in first, it gives a failure of that kind.
   */
  async connect(name: string, caller: Identity): Promise<Connection | Failure> {
    const signIns = this.signInsTo(name);
    try {
      if (signIns?.isWanted) await signIns.read(caller);
      const connection = this.connectionFor(name, caller);
      if (connection instanceof Failure) return connection;
      const signIn = signIns && this.#pooledFor(name, caller)?.signIn;
      await connection.ready();
      const demand = await confirmedDemandOf({ connection, signIn });
      if (!signIns || !demand) return connection;
      // What a server says to a connection with no token is not kept, since it is asked again when a sign-in begins.
      if (signIn) await signIns.keepChallenge(caller, demand);
      return (await signIns.hasNewer(caller, signIn?.signInId))
        ? this.connect(name, caller)
        : signIns.failureFor(caller, demand);
    } catch (error) {
      if (!(error instanceof BelayError)) throw error;
      return new Failure("unreachable", `needs a sign-in, which cannot be read: ${error.message}`);
    }
  }

  signInsTo(name: string): ServerSignIns | undefined {
    return this.#servers.get(name)?.signIns;
  }

  /** Why the caller's connection cannot be made until they sign in, if that is so. */
  demandOn(name: string, caller: Identity): Failure | undefined {
    const pooled = this.#pooledFor(name, caller);
    return pooled && demandOf(pooled);
  }

  /** Works like `demandOn`, and first renews a token that may merely be old. */
  async confirmDemandOn(name: string, caller: Identity): Promise<Failure | undefined> {
    const pooled = this.#pooledFor(name, caller);
    return pooled && confirmedDemandOf(pooled);
  }

  /** Connects with no token, and gives the challenge that the server answers with, if any. */
  async challengeOf(name: string): Promise<string | undefined> {
    const entry = this.entry(name) ?? {};
    const connection = this.#create(name, { entry, tokenSource: undefined, persistent: false, log: silentLogger });
    await connection.refresh();
    await connection.close();
    return connection.failure?.details.challenge;
  }

  /** Whether the server is told, or can tell, that a call is this user's. */
  async carriesIdentity(name: string, user: Identity): Promise<boolean> {
    const { entry, signIns } = this.#servers.get(name) ?? {};
    if (entry && carriesIdentity(entry, user.tenant)) return true;
    // Of an entry with no `auth`, only the store knows for sure: the server may not have asked this process yet.
    return !entry?.auth && (signIns?.isWanted || (await signIns?.read(user)) !== undefined);
  }

  /** The servers that `caller` may use, each with the connection that it last used or would use. */
  snapshot(caller: Identity): ServerSnapshot[] {
    return [...this.#servers]
      .filter(([, { entry }]) => admits(entry, caller))
      .map(([name, { entry, pooled, signIns }]) => {
        const signInId = signIns?.idFor(caller);
        const owner = signInId ? signIns?.ownerOf(caller) : ownerOf(entry, caller);
        const [own] = [...pooled.values()]
          .filter((each) => each.owner === owner && each.signIn?.signInId === signInId)
          .sort((a, b) => b.usedAt - a.usedAt);
        const demand = own && demandOf(own);
        if (!signIns || entry.disabled || !(demand || (entry.auth && !signInId)))
          return snapshotOf(name, entry, own?.connection, caller.tenant);
        const { message: reason } = signIns.failureFor(caller, demand);
        return { ...snapshotOf(name, entry, undefined, caller.tenant), reason };
      });
  }

  /** The tokens and other secrets of the open connections, so that an export can hide them. */
  secrets(): string[] {
    const open = [...this.#servers.values()].flatMap(({ pooled }) => [...pooled.values()]);
    return open.flatMap(({ connection }) => connection.secrets);
  }

  totals(): ServerTotals[] {
    return Array.from(this.#servers, ([name, { pooled, past }]) => {
      const open = Array.from(pooled.values(), ({ connection }) => connection);
      // A server that waits for a sign-in is not down.
      const connections = [...pooled.values()]
        .filter((each) => !demandOf(each))
        .map(({ connection: { state, breakers } }) => ({ state, breaker: breakers.state }));
      return { name, connections, ...open.reduce(addCounters, past) };
    });
  }

  /** Renews all of a server's connections. One that cannot be renewed keeps what it had, and its snapshot says why. */
  async refresh(name: string, stale?: unknown): Promise<void> {
    const server = this.#servers.get(name);
    if (!server) throw new BelayError("not_found", `there is no MCP server named "${name}"`);
    if (isShared(server.entry)) this.#open(name, SHARED);
    await Promise.all(Array.from(server.pooled.values(), ({ connection }) => connection.refresh(stale)));
  }

  /** Renews the one connection that this caller uses. */
  async refreshFor(name: string, caller: Identity, stale?: unknown): Promise<void> {
    const connection = this.connectionFor(name, caller);
    if (!(connection instanceof Failure)) await waitAtMost(connection.refresh(stale), REFRESH_WAIT_MS);
  }

  /** Ends every connection and process. Pending calls fail. */
  async close(): Promise<void> {
    this.#common.state = "closed";
    clearInterval(this.#common.sweeper);
    for (const server of this.#servers.values()) for (const key of server.pooled.keys()) this.#retire(server, key);
    await Promise.all(Array.from(this.#common.retiring, (connection) => connection.close()));
    await this.#options.records?.settled();
  }

  #pooledFor(name: string, caller: Identity): PooledConnection | undefined {
    const server = this.#servers.get(name);
    return server?.pooled.get(keyFor(server, caller));
  }

  #open(name: string, key: string, caller?: Identity): Connection | Failure {
    const server = this.#servers.get(name);
    if (!server) return new Failure("refused", "is not configured");
    if (replaying.getStore()) return new Failure("refused", "is not contacted during a replay");
    const { entry, pooled, signIns } = server;
    const known = pooled.get(key);
    if (known) {
      known.usedAt = performance.now();
      return known.connection;
    }
    if (entry.disabled) return new Failure("refused", entry.disabledReason ?? "is disabled");
    if (this.#common.state === "closed")
      return new Failure("refused", "has been disconnected, since Belay is shutting down");
    const signIn = caller && signIns?.use(caller);
    const tokenSource = signIn?.source ?? tokenSourceFor(entry, caller?.tenant, CREDENTIAL.find(caller)?.());
    if (tokenSource instanceof Failure) return (caller && signIns?.failureFor(caller)) ?? tokenSource;
    if (key !== SHARED && !this.#makeRoom()) {
      const { maxConnections } = this.#limits;
      return new Failure("busy", `cannot be connected: all ${maxConnections} allowed connections are in use`);
    }
    const { logger = silentLogger } = this.#options;
    const log = logger.child({ server: name, ...(key !== SHARED && { tenant: caller?.tenant }) });
    const connection = this.#create(name, { entry, tokenSource, log, persistent: key === SHARED });
    const owner = !caller ? SHARED : signIn && signIns ? signIns.ownerOf(caller) : ownerOf(entry, caller);
    pooled.set(key, { connection, owner, usedAt: performance.now(), signIn });
    return connection;
  }

  #create(name: string, options: Pick<ConnectionOptions, "entry" | "tokenSource" | "log" | "persistent">): Connection {
    const { builtin, wrapTransport } = this.#options;
    return new Connection({
      ...options,
      server: name,
      builtin,
      wrap: wrapTransport && ((open) => wrapTransport(open, name)),
      maxMessageBytes: this.#limits.maxMessageBytes,
    });
  }

  /** An entry that is as it was `before` keeps its connections. */
  #serversFor(entries: Record<string, ServerEntry>, before: Map<string, Server>): Map<string, Server> {
    const { records } = this.#options;
    return new Map(
      Object.entries(entries).map(([name, entry]) => {
        const known = before.get(name);
        if (known && fingerprint(known.entry) === fingerprint(entry)) return [name, known];
        const server: Server = { entry, pooled: new Map(), past: { refreshes: 0, failedRefreshes: 0 } };
        const onEnded = (signInId: string): void => {
          for (const [key, { signIn }] of server.pooled) if (signIn?.signInId === signInId) this.#retire(server, key);
        };
        const settings = signInSettingsOf(entry);
        server.signIns = records && settings && new ServerSignIns(name, entry, settings, records, onEnded);
        return [name, server];
      }),
    );
  }

  /** Gives the connections that belong to one tenant or user, least recently used first. Only these count towards the cap. */
  #owned(): (PooledConnection & { retire(): void })[] {
    return [...this.#servers.values()]
      .flatMap((server) =>
        Array.from(server.pooled, ([key, each]) => ({ ...each, retire: () => this.#retire(server, key) })),
      )
      .filter(({ owner }) => owner !== SHARED)
      .sort((a, b) => a.usedAt - b.usedAt);
  }

  #closeIdle(): void {
    const idleSince = performance.now() - this.#limits.idleMs;
    for (const { connection, usedAt, retire } of this.#owned()) if (!connection.busy && usedAt <= idleSince) retire();
  }

  /** Says whether one more connection fits under the cap, if need be in place of the least recently used one. */
  #makeRoom(): boolean {
    const { maxConnections, idleMs } = this.#limits;
    this.#common.sweeper ??= setInterval(() => this.#closeIdle(), Math.min(idleMs, 60_000)).unref();
    const owned = this.#owned();
    if (owned.length < maxConnections) return true;
    const oldest = owned.find(({ connection }) => !connection.busy);
    oldest?.retire();
    return oldest !== undefined;
  }

  #retire(server: Server, key: string): void {
    const connection = server.pooled.get(key)?.connection;
    if (!connection) return;
    server.pooled.delete(key);
    server.past = addCounters(server.past, connection);
    this.#common.retiring.add(connection);
    void connection.close({ drain: true }).then(() => this.#common.retiring.delete(connection));
  }
}

/** Callers share a connection only if their keys are equal. Each new sign-in gets a new connection. */
function keyFor({ entry, signIns }: Server, caller: Identity): string {
  const signInId = signIns?.idFor(caller);
  if (signIns && signInId) return signIns.ownerOf(caller) + signInId;
  return connectionKey(entry, caller, CREDENTIAL.find(caller)?.());
}

function addCounters(sum: Connection["counters"], { counters }: Connection): Connection["counters"] {
  return {
    refreshes: sum.refreshes + counters.refreshes,
    failedRefreshes: sum.failedRefreshes + counters.failedRefreshes,
  };
}
