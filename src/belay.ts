import type { RequestListener } from "node:http";
import type { AgentFlow, ExpertClass } from "./agents/agent-flow.ts";
import { openBackend } from "./backend.ts";
import type { Modules } from "./config/expert-code.ts";
import { within } from "./config/folders.ts";
import { loadProject, type Project } from "./config/project.ts";
import type { ConfigOverrides } from "./config/settings.ts";
import { LOCAL_IDENTITY } from "./core/context.ts";
import type { Logger } from "./core/logger.ts";
import type { Middleware } from "./core/middleware.ts";
import type { Model } from "./core/model.ts";
import type { Problem } from "./core/problem.ts";
import type { Store } from "./core/store.ts";
import { type DirectCalls, directCalls } from "./direct-calls.ts";
import { Host, type HostOptions } from "./host/host.ts";
import type { ServerEntry } from "./mcp/settings.ts";
import { Metrics } from "./middleware/metrics.ts";
import { startTracing } from "./middleware/tracing.ts";
import { OnCallLoader } from "./on-call-loader.ts";
import { SafeLogger } from "./safe-logger.ts";
import { createApp } from "./server/app.ts";
import { type Listener, listen } from "./server/listen.ts";
import { listeningUrl, withSlash } from "./server/public-url.ts";
import { serviceLog } from "./service-log.ts";
import { MAX_TIMER_MS, waitAtMost } from "./util/abort.ts";

/** How long after `drainMs` the experts and their servers may take to close, before the store is closed without them. */
const CLOSE_HOST_MS = 5000;

/** Besides these, any key of `belay.yaml`, such as `port`, `database`, `auth` or `limits`, which beats the file. */
export interface BelayOptions extends Omit<ConfigOverrides, "experts" | "middleware"> {
  /** The project folder; the current one if not given. */
  dir?: string;
  /** `process.env` if not given. */
  env?: Readonly<Record<string, string | undefined>>;
  /** Served beside those in the project's `experts/`, and in place of the packaged ones. */
  experts?: readonly (ExpertClass | AgentFlow)[];
  /** Beside those in `mcp-config/`. */
  mcpServers?: Record<string, ServerEntry>;
  /** Takes the place of the configured default model. */
  model?: Model;
  /** Around that of `belay.yaml`, and every expert's own. */
  middleware?: readonly Middleware[];
  /** Takes the place of the configured database. It is yours to close. */
  store?: Store;
  logger?: Logger;
}

/** A running Belay. It has gone on with any runs that were left open, and takes requests once it listens. */
export interface Belay extends DirectCalls {
  /** Starts the HTTP service, and gives its address. */
  listen(): Promise<string>;
  /** The same service, for a server of your own. */
  readonly handler: RequestListener;
  /** What was wrong in the project's files, as of the last reload. */
  readonly problems: readonly Problem[];
  reload(): Promise<readonly Problem[]>;
  /** Lets calls in flight finish, for up to `drainMs`. Runs that are still open go on at the next start. */
  close(): Promise<void>;
}

/** Reads the project, opens the store, connects the MCP servers and loads the experts. */
export async function createBelay(options: BelayOptions = {}): Promise<Belay> {
  return (await assemble(options)).belay;
}

/**
 * `createBelay`, and the host behind it, for Belay's own commands. One that is `apart` joins no cluster.
 * Only the service runs schedules and sends notices, and not a command that has the database `briefly`.
 */
export async function assemble(
  options: BelayOptions,
  {
    wrapTransport,
    apart,
    briefly = apart,
  }: Pick<HostOptions, "wrapTransport"> & { apart?: boolean; briefly?: boolean } = {},
): Promise<{ belay: Belay; host: Host }> {
  const {
    dir = ".",
    env = process.env,
    experts,
    mcpServers,
    model,
    middleware: given = [],
    store: givenStore,
    logger: givenLogger,
    ...overrides
  } = options;
  const readProject = async (before?: Project): Promise<Project> => {
    const project = await loadProject({ dir, env, overrides, servers: mcpServers, before });
    const expertFiles = project.expertFiles.filter((file) => !experts || within(project.dir, file));
    return { ...project, expertFiles, config: apart ? { ...project.config, temporal: undefined } : project.config };
  };
  const project = await readProject();
  const logger = new SafeLogger(givenLogger ?? serviceLog(project.config.logLevel), project);
  const { store, cluster } = await openBackend(project, logger, givenStore);
  const modules: Modules = async () => ({
    belay: { ...(await import("./library.ts")), createBelay },
    "belay/tools": () => import("./tools.ts"),
    "belay/testing": () => import("./testing.ts"),
    zod: await import("zod"),
  });
  const tracing = await startTracing(project.env, logger);
  const middleware = tracing ? [tracing.middleware, ...given] : given;
  const host: Host = new Host({
    onLoaded: briefly ? undefined : () => onCall.update(),
    project,
    readProject,
    store,
    cluster,
    logger,
    modules,
    experts,
    model,
    middleware,
    wrapTransport,
  });
  let url = listeningUrl(project.config.host, project.config.port);
  const onCall = new OnCallLoader(host, () => withSlash(host.config.publicUrl ?? url));
  const metrics = new Metrics(async () => ({
    ...(await onCall.figures()),
    experts: host.experts.names,
    runningCount: host.runningCount,
    servers: host.pool.totals(),
  }));
  host.observers.add((entry, run) => metrics.observe(entry, run.accepted.expert));
  const handler = createApp({ host, metrics });

  let listener: Promise<Listener> | undefined;
  let closed: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    const closingHost = Promise.all([onCall.close(), host.close()]);
    const isInTime = await waitAtMost(closingHost, Math.min(host.config.drainMs + CLOSE_HOST_MS, MAX_TIMER_MS));
    if (!isInTime) logger.error({}, "an expert or a connection has not closed in time, and is left as it is");
    await listener?.then(
      (open) => open.close(),
      () => {},
    );
    await Promise.all([givenStore ? undefined : store.close(), tracing?.close()]);
    if (isInTime) await closingHost;
  };
  const belay: Belay = {
    ...directCalls(host),
    handler,
    get problems() {
      return host.problems;
    },
    async listen() {
      listener ??= listen(handler, host.config);
      ({ url } = await listener);
      return url;
    },
    reload: async () => (await host.reload(LOCAL_IDENTITY)).problems,
    close() {
      closed ??= close();
      return closed;
    },
  };
  await host.start().catch(async (error: unknown) => {
    await belay.close();
    throw error;
  });
  return { belay, host };
}
