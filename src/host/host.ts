import { Mutex } from "async-mutex";
import { formatProblem } from "../config/problem.ts";
import type { Project } from "../config/project.ts";
import type { BelayConfig } from "../config/settings.ts";
import type { Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { LogEntry, ThreadKey } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import type { Problem } from "../core/problem.ts";
import type { ServerSnapshot } from "../core/server.ts";
import type { Store } from "../core/store.ts";
import { Records } from "../mcp/oauth/records.ts";
import { McpPool, type McpPoolOptions } from "../mcp/pool.ts";
import type { RunRecord } from "../runs/run-record.ts";
import { Runs } from "../runs/runs.ts";
import { notFound, requireOperator } from "./access.ts";
import { Chats } from "./chats.ts";
import type { Cluster } from "./cluster.ts";
import { Directory } from "./directory.ts";
import { Housekeeping } from "./housekeeping.ts";
import { ExpertLoader, type LoaderOptions } from "./loader.ts";
import { OnCall } from "./on-call.ts";
import { Questions } from "./questions.ts";
import { Quotas } from "./quotas.ts";
import { checkChangedServers, checkSettings } from "./reload.ts";
import { lastingKeyOf } from "./secret-key.ts";
import { SignIns } from "./sign-ins.ts";
import { Threads } from "./threads.ts";
import { TokenCipher } from "./token-cipher.ts";
import { roleRecipients } from "./trigger-policy.ts";
import { Writes } from "./writes.ts";

export type { Subscription } from "../runs/subscription.ts";
export type Config = BelayConfig;

export interface HostOptions extends LoaderOptions, Pick<McpPoolOptions, "wrapTransport"> {
  /** The project as it was read at start. */
  project: Project;
  /** Reads the project again, for a reload. */
  readProject(before: Project): Promise<Project>;
  /** Is called once the experts are served, and again after each reload. */
  onLoaded?(): Promise<void>;
  cluster?: Cluster;
}

/** Sees each entry that this process writes, once it is on disk. It must not throw. */
export type LogObserver = (entry: LogEntry, run: RunRecord, thread: ThreadKey) => void;

/** Everything that the service does, with no protocol. Each method that takes a caller checks what they may do. */
export class Host {
  /** A reload replaces the project and the experts together. */
  project: Project;
  experts = new Directory({});
  readonly pool: McpPool;
  readonly chats: Chats;
  readonly threads: Threads;
  readonly questions: Questions;
  readonly writes: Writes;
  readonly quotas: Quotas;
  readonly signIns: SignIns;
  readonly onCall: OnCall = new OnCall(this);
  readonly store: Store;
  readonly logger: Logger;
  readonly observers = new Set<LogObserver>();
  /** It checks nobody's access, so no route uses it. */
  readonly runs: Runs;
  readonly #housekeeping: Housekeeping;
  readonly #reloading = new Mutex();
  /** For each server, the id of the client that the last refresh failed to replace. */
  readonly #unreplaced = new Map<string, string>();

  constructor(private readonly options: HostOptions) {
    const { project, store, logger, cluster } = options;
    this.project = project;
    this.store = store;
    this.logger = logger;
    const records = recordsOf(project, store);
    this.pool = createPool(project, options, records);
    this.signIns = new SignIns(this.pool, records);
    this.runs = new Runs({
      log: store,
      store,
      logger,
      peers: cluster,
      runsPerTenant: () => this.config.limits.concurrentRunsPerTenant,
      roleRecipients: (tenant) => roleRecipients(this.config, tenant),
      resolve: (run, thread) => this.chats.resolve(run, thread),
      observe: (entry, run, thread, isOwn) => {
        if (isOwn) for (const observer of this.observers) observer(entry, run, thread);
      },
    });
    this.threads = new Threads(this, this.runs);
    this.questions = new Questions(this, this.runs);
    this.writes = new Writes(this, this.runs);
    this.quotas = new Quotas(this, this.runs);
    this.chats = new Chats(this, this.runs);
    this.#housekeeping = new Housekeeping(this, this.runs);
    this.observers.add((entry, run, thread) => logEntry(logger, entry, run, thread));
  }

  get config(): BelayConfig {
    return this.project.config;
  }

  /** What is wrong in the files that are being served. */
  get problems(): Problem[] {
    return [...this.project.problems, ...this.experts.problems];
  }

  get runningCount(): number {
    return this.runs.runningCount;
  }

  /** Loads the experts, and continues the runs that the last process left open. */
  async start(): Promise<void> {
    const { cluster } = this.options;
    const [loader] = await Promise.all([this.#loadExperts(this.project, this.pool), this.pool.start()]);
    this.experts = loader.commit();
    this.#logProblems();
    await this.runs.join();
    await cluster?.join(this.runs, (expert) => this.experts.served.has(expert));
    this.#housekeeping.start(cluster);
    await this.options.onLoaded?.();
  }

  /** Throws unless a message would be accepted now. */
  async checkReady(): Promise<void> {
    this.runs.throwUnlessReady();
    await this.store.probe();
  }

  servers(caller: Identity): ServerSnapshot[] {
    const hasFailed = ({ name, clientId }: ServerSnapshot): boolean =>
      clientId !== undefined && this.#unreplaced.get(name) === clientId;
    return this.pool
      .snapshot(caller)
      .map((server) => (hasFailed(server) ? { ...server, refreshFailed: true } : server));
  }

  /** `servers`, with the caller's sign-ins as the store has them now. */
  async serversWithSignIns(caller: Identity): Promise<ServerSnapshot[]> {
    const read = async ({ name }: ServerSnapshot): Promise<[string, ServerSnapshot["signIn"]]> => [
      name,
      await this.signIns.statusOf(caller, name),
    ];
    const signIns = new Map(await Promise.all(this.servers(caller).map(read)));
    return this.servers(caller).map((server) => ({ ...server, signIn: signIns.get(server.name) }));
  }

  /** An operator may refresh any server, but sees the status only of one that they may use. */
  async refreshServer(caller: Identity, name: string): Promise<ServerSnapshot | { name: string }> {
    requireOperator(caller);
    if (!this.pool.entry(name)) throw notFound("MCP server", name);
    const find = (): ServerSnapshot | undefined => this.servers(caller).find((server) => server.name === name);
    const before = find()?.clientId;
    await this.pool.refresh(name);
    if (before !== undefined && find()?.clientId === before) this.#unreplaced.set(name, before);
    return find() ?? { name };
  }

  /**
   * Serves the files as they are now. Settings, servers and experts change in one step, and a broken expert or server
   * keeps its last good version. If this throws, as it does for a bad `belay.yaml` or `.env`, nothing has changed.
   */
  async reload(caller: Identity): Promise<{ experts: string[]; servers: string[]; problems: Problem[] }> {
    requireOperator(caller);
    return this.#reloading.runExclusive(async () => {
      const { project: before, experts: retired } = this;
      const project = await this.options.readProject(before);
      project.problems.push(...checkSettings(project, before.config, this.options.project.config));
      const staged = this.pool.stage(project.servers);
      const loader = await this.#loadExperts(project, staged.pool).catch((error: unknown) => {
        staged.discard();
        throw error;
      });

      staged.commit();
      this.project = project;
      this.experts = loader.commit();
      // Active runs keep the experts that they have, so those are closed only when the runs have ended or paused.
      const { reachable } = this.experts;
      void this.runs.settled().then(() => retired.reachable.close(...reachable.all));

      await Promise.all([this.pool.start(), this.options.onLoaded?.()]);
      project.problems.push(...checkChangedServers(project, before, this.pool));
      this.#logProblems();
      return { experts: this.experts.names, servers: this.pool.names, problems: this.problems };
    });
  }

  /** Lets calls in flight finish, then ends every connection and child process. Open runs stay in the log. */
  async close(): Promise<void> {
    this.options.cluster?.retire();
    await Promise.all([this.#housekeeping.stop(), this.runs.close(this.config.drainMs)]);
    await this.options.cluster?.close();
    await this.experts.reachable.close();
    await this.pool.close();
  }

  async #loadExperts(project: Project, pool: McpPool): Promise<ExpertLoader> {
    // Only the key from the start counts, because a reload does not change the key that is in use.
    if (this.options.cluster && pool.forwardsToken && !this.options.project.config.secretKey) {
      throw new BelayError(
        "invalid_config",
        "an MCP server has forward authentication, and a caller's token reaches other replicas only encrypted. Start all of them with the same BELAY_SECRET_KEY",
      );
    }
    const loader = new ExpertLoader(this.options, project, pool, this.experts);
    await loader.load();
    return loader;
  }

  #logProblems(): void {
    for (const problem of this.problems)
      this.logger[problem.severity === "error" ? "error" : "warn"]({}, formatProblem(problem));
  }
}

/** A pool for the project's MCP servers, with no connection open yet. */
export function createPool(
  project: Project,
  { store, logger, wrapTransport }: Pick<HostOptions, "store" | "logger" | "wrapTransport">,
  records: Records = recordsOf(project, store),
): McpPool {
  const { limits } = project.config;
  return new McpPool({
    servers: project.servers,
    records,
    logger,
    wrapTransport,
    limits: {
      maxConnections: limits.mcpConnections,
      idleMs: limits.mcpIdleMs,
      maxMessageBytes: limits.mcpMessageBytes,
    },
    builtin: async ({ builtin = "system", env = {} }) =>
      (await import("../ops/index.ts")).createOpsServer(builtin, { env, kpi: store.kpi }),
  });
}

/** The project's sign-ins to MCP servers. No key is read or made until there is one. */
function recordsOf(project: Project, store: Store): Records {
  let cipher: TokenCipher | undefined;
  return new Records({ store: store.signIns, cipher: () => (cipher ??= new TokenCipher(lastingKeyOf(project))) });
}

/** Logs ids and outcomes only. What people and tools wrote stays out of the service's log. */
function logEntry(logger: Logger, entry: LogEntry, run: RunRecord, { tenant, threadId }: ThreadKey): void {
  const ids = { tenant, threadId, runId: entry.runId };
  if (entry.type === "run.finished") {
    const { status, durationMs, error } = entry;
    logger.info({ ...ids, expert: run.accepted.expert, durationMs, code: error?.code }, `run ${status}`);
  } else if (entry.type === "run.started" && entry.reason === "recover") {
    logger.info(ids, "run goes on after a restart");
  } else if (entry.type === "answer" || entry.type === "approval") {
    const { interruptId, by } = entry;
    logger.info({ ...ids, interruptId, by }, by ? "question answered" : "question closed with no answer");
  } else if (entry.type === "tool.finished") {
    const { callId, name: tool, outcome, attempts, durationMs } = entry;
    logger[outcome === "ok" ? "debug" : "warn"]({ ...ids, callId, tool, attempts, durationMs }, `tool call ${outcome}`);
  }
}
