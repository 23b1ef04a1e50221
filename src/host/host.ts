import type { Problem } from "../config/problem.ts";
import type { BelayConfig } from "../config/settings.ts";
import type { Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { LogEntry, ThreadKey } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import type { Store } from "../core/store.ts";
import type { ServerSnapshot } from "../mcp/snapshot.ts";
import type { RunRecord } from "../runs/run-record.ts";
import { Runs } from "../runs/runs.ts";
import { notFound, requireOperator } from "./access.ts";
import { Chats } from "./chats.ts";
import type { Cluster } from "./cluster.ts";
import { Experts } from "./experts.ts";
import { Housekeeping } from "./housekeeping.ts";
import { Quotas } from "./quotas.ts";
import { Registry, type RegistryOptions } from "./registry.ts";
import { Seal } from "./seal.ts";
import { Threads } from "./threads.ts";

export type { Subscription } from "../runs/subscription.ts";
export type Config = BelayConfig;

/** Sees each entry that this process writes, once it is on disk. It must not throw. */
export type LogObserver = (entry: LogEntry, run: RunRecord, thread: ThreadKey) => void;

export interface ServerStatus extends ServerSnapshot {
  /** Set if an operator's refresh could not connect, so that `connected` speaks only of the connection from before. */
  refreshFailed?: true;
}

/** Everything that the service does, with no protocol. Each method that takes a caller checks what they may do. */
export class Host {
  readonly experts: Experts;
  readonly chats: Chats;
  readonly threads: Threads;
  readonly quotas: Quotas;
  readonly registry: Registry;
  readonly store: Store;
  readonly logger: Logger;
  readonly observers = new Set<LogObserver>();
  readonly #runs: Runs;
  readonly #housekeeping: Housekeeping;
  readonly #cluster: Cluster | undefined;
  /** By server, the id of the client that the last refresh could not replace. */
  readonly #unreplaced = new Map<string, string>();

  constructor(options: RegistryOptions, cluster?: Cluster) {
    const { store, logger } = options;
    const { secretKey } = options.project.config;
    const registry = new Registry(options);
    const runs = new Runs({
      log: store,
      store,
      logger,
      peers: cluster,
      runsPerTenant: () => this.config.limits.concurrentRunsPerTenant,
      resolve: (run, thread) => this.chats.resolve(run, thread),
      observe: (entry, run, thread, isOwn) => {
        if (isOwn) for (const observer of this.observers) observer(entry, run, thread);
      },
    });
    this.store = store;
    this.logger = logger;
    this.registry = registry;
    this.experts = new Experts(registry);
    this.threads = new Threads(store, runs);
    this.quotas = new Quotas(
      () => this.config.limits,
      (tenant) => runs.busyThreads(tenant),
    );
    this.chats = new Chats({ registry, runs, seal: new Seal(secretKey), experts: this.experts, quotas: this.quotas });
    this.#runs = runs;
    this.#cluster = cluster;
    this.#housekeeping = new Housekeeping(store, runs, logger, () => this.config.retention.days);
    this.observers.add((...seen) => logEntry(logger, ...seen));
  }

  /** As of the latest reload. */
  get config(): BelayConfig {
    return this.registry.project.config;
  }

  get runsAtWork(): number {
    return this.#runs.atWork;
  }

  /** Loads the experts, and goes on with the runs that the last process left open. */
  async start(): Promise<void> {
    await this.registry.start();
    if (this.#cluster && this.registry.pool.forwardsToken && !this.config.secretKey) {
      throw new BelayError(
        "invalid_config",
        "an MCP server has forward authentication, and a caller's token reaches other replicas only sealed. Give all of them the same BELAY_SECRET_KEY",
      );
    }
    await this.#runs.join();
    await this.#cluster?.join(this.#runs, (expert) => this.registry.served.has(expert));
    this.#housekeeping.start(this.#cluster);
  }

  /** Throws unless a message would be accepted now. */
  async checkReady(): Promise<void> {
    this.#runs.throwUnlessReady();
    await this.store.probe();
  }

  servers(caller: Identity): ServerStatus[] {
    const hasFailed = ({ name, clientId }: ServerSnapshot): boolean =>
      clientId !== undefined && this.#unreplaced.get(name) === clientId;
    return this.registry.pool
      .snapshot(caller)
      .map((server) => (hasFailed(server) ? { ...server, refreshFailed: true } : server));
  }

  /** An operator may renew any server, but is shown only one that they could use. */
  async refreshServer(caller: Identity, name: string): Promise<ServerStatus | { name: string }> {
    requireOperator(caller);
    if (!this.registry.pool.entry(name)) throw notFound("MCP server", name);
    const find = (): ServerStatus | undefined => this.servers(caller).find((server) => server.name === name);
    const before = find()?.clientId;
    await this.registry.pool.refresh(name);
    if (before !== undefined && find()?.clientId === before) this.#unreplaced.set(name, before);
    return find() ?? { name };
  }

  async reload(caller: Identity): Promise<{ experts: string[]; servers: string[]; problems: Problem[] }> {
    requireOperator(caller);
    const problems = await this.registry.reload(() => this.#runs.settled());
    return { experts: [...this.registry.served.keys()], servers: this.registry.pool.names, problems };
  }

  /** Lets calls in flight finish, then ends every connection and child process. Open runs stay in the log. */
  async close(): Promise<void> {
    this.#cluster?.retire();
    await Promise.all([this.#housekeeping.stop(), this.#runs.close(this.config.drainMs)]);
    await this.#cluster?.close();
    await this.registry.close();
  }
}

/** Ids and outcomes only: what people and tools wrote stays out of the service's log. */
function logEntry(logger: Logger, entry: LogEntry, run: RunRecord, { tenant, threadId }: ThreadKey): void {
  const { runId } = entry;
  if (entry.type === "run.finished") {
    const { status, durationMs, error } = entry;
    logger.info(
      { tenant, threadId, runId, expert: run.accepted.expert, durationMs, code: error?.code },
      `run ${status}`,
    );
  } else if (entry.type === "run.started" && entry.reason === "recover") {
    logger.info({ tenant, threadId, runId }, "run goes on after a restart");
  } else if (entry.type === "answer") {
    logger.info(
      { tenant, threadId, runId, interruptId: entry.interruptId, by: entry.by },
      entry.by ? "question answered" : "question closed with no answer",
    );
  } else if (entry.type === "tool.finished") {
    const { callId, name: tool, outcome, attempts, durationMs } = entry;
    logger[outcome === "ok" ? "debug" : "warn"](
      { tenant, threadId, runId, callId, tool, attempts, durationMs },
      `tool call ${outcome}`,
    );
  }
}
