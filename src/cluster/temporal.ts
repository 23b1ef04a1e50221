import { setTimeout as sleep } from "node:timers/promises";
import { BelayError, messageOf } from "../core/errors.ts";
import type { ThreadKey } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import type { Config } from "../host/host.ts";
import type { TlsSettings } from "../net/settings.ts";
import { readTlsFiles } from "../net/tls.ts";
import { waitAtMost } from "../util/abort.ts";
import { fingerprint } from "../util/json.ts";
import { workflowBundle } from "./bundle.ts";
import { HEARTBEAT_MS, MAX_POLLS, Presence } from "./presence.ts";
import { failoverQueueOf } from "./queues.ts";
import { type Coordinator, MAX_THREADS, type ReplicaHandlers } from "./replica.ts";
import type { Sdk } from "./sdk.ts";

const CONNECT_MS = 15_000;
const LAST_REPORTS_MS = 3000;

type TLSConfig = { serverRootCACertificate?: Buffer; clientCertPair?: { crt: Buffer; key: Buffer } };
type Worker = Awaited<ReturnType<Sdk["worker"]["Worker"]["create"]>>;
type Settings = NonNullable<Config["temporal"]>;

/** Sends the SDK's warnings to our log, and keeps it from handling signals: Belay ends its worker itself. */
function installRuntime({ worker }: Sdk, logger: Logger): void {
  const forward = ({ message, meta }: { message: string; meta?: Record<string, unknown> }): void => {
    // The worker of the failover queue is meant to have only activities.
    if (message.startsWith("No workflows registered")) return;
    logger.warn({ reason: meta?.error ? messageOf(meta.error) : undefined }, `Temporal: ${message}`);
  };
  try {
    worker.Runtime.install({
      logger: new worker.DefaultLogger("WARN", forward),
      telemetryOptions: { logging: { filter: { core: "WARN", other: "ERROR" }, forward: {} } },
      shutdownSignals: [],
    });
  } catch {
    // The process already has a runtime: an earlier Belay's, or that of the program around it.
  }
}

/** The files as Temporal's SDK takes them. It reads them once, and trusts `caFile` in place of the usual authorities. */
async function tlsOf(settings: TlsSettings): Promise<TLSConfig> {
  const { ca, cert, key } = await readTlsFiles(settings);
  return { serverRootCACertificate: ca, clientCertPair: cert && key && { crt: cert, key } };
}

/** Temporal as the cluster's coordinator. All that it is ever given is the tenant and the id of a thread, and the ids of replicas. */
export async function connectTemporal(sdk: Sdk, settings: Settings, logger: Logger): Promise<Coordinator> {
  const { address, namespace, taskQueue, apiKey } = settings;
  const unreachable = (cause: unknown): never => {
    const advice = 'Check BELAY_TEMPORAL_ADDRESS, the namespace, the API key and "temporal.tls".';
    const message = `Cannot use namespace "${namespace}" of Temporal at ${address}: ${messageOf(cause)}. ${advice}`;
    throw new BelayError("invalid_config", message, { cause });
  };
  const tls = typeof settings.tls === "object" ? await tlsOf(settings.tls).catch(unreachable) : settings.tls;
  installRuntime(sdk, logger);
  const connection = await sdk.worker.NativeConnection.connect({ address, apiKey, tls }).catch(unreachable);
  const client = new sdk.client.Client({ connection, namespace });
  await connection
    .withDeadline(Date.now() + CONNECT_MS, () => client.workflowService.describeNamespace({ namespace }))
    .catch(async (cause: unknown) => {
      await connection.close();
      unreachable(cause);
    });

  // If a replica dies during one of the workflow's own short tasks, the thread waits for this time-out.
  const workflow = (name: string) => ({ workflowId: `${taskQueue}/${name}`, taskQueue, workflowTaskTimeout: 3000 });
  const workflowOf = ({ tenant, threadId }: ThreadKey) => ({
    ...workflow(`thread/${fingerprint([tenant, threadId])}`),
    args: [{ tenant, threadId }],
  });
  const unlessRunning = { workflowIdConflictPolicy: "USE_EXISTING" } as const;

  const presence = new Presence(sdk, client, (replica) => workflow(`replica/${replica}`), logger);
  const closed = new AbortController();
  const warnOfSweep = (error: unknown): void =>
    logger.warn({}, `the runs of a dead replica wait for the next sweep: ${messageOf(error)}`);

  function heartbeating<T>(work: () => Promise<T>): Promise<T> {
    const context = sdk.activity.Context.current();
    const beating = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
    return work().finally(() => clearInterval(beating));
  }

  const createWorker = (handlers: ReplicaHandlers, queue: { taskQueue: string; workflowBundle?: { code: string } }) =>
    sdk.worker.Worker.create({
      connection,
      namespace,
      ...queue,
      activities: {
        work: (key: ThreadKey) => heartbeating(() => handlers.work(key)),
        sweep: () => heartbeating(() => handlers.sweep()),
        watch: () => presence.watch(() => handlers.sweep().catch(warnOfSweep)),
      },
      maxConcurrentActivityTaskExecutions: MAX_THREADS,
      maxCachedWorkflows: MAX_THREADS,
      maxHeartbeatThrottleInterval: HEARTBEAT_MS,
      stickyQueueScheduleToStartTimeout: "1s",
      activityTaskPollerBehavior: { type: "simple-maximum", maximum: MAX_POLLS },
    });

  /** A worker outlasts an outage by itself, but gives up on some refusals, such as that of an expired key. */
  async function keepRunning(worker: Worker, replace: () => Promise<Worker>, until: AbortSignal): Promise<void> {
    const retired = new Promise((resolve) => until.addEventListener("abort", resolve));
    let first: Worker | undefined = worker;
    do {
      try {
        await (first ?? (await replace())).runUntil(retired);
      } catch (error) {
        logger.error({}, `this replica takes no work from Temporal until its worker is back: ${messageOf(error)}`);
      }
      first = undefined;
      await sleep(1000, undefined, { signal: until }).catch(() => {});
    } while (!until.aborted);
  }

  const serving: Promise<void>[] = [];
  return {
    get isPresent() {
      return presence.isConfirmed;
    },
    isAlive: (replica) => presence.isAlive(replica),
    async wake(key) {
      await client.workflow.signalWithStart("thread", { ...workflowOf(key), signal: "wake" });
    },
    async ensure(key) {
      await client.workflow.start("thread", { ...workflowOf(key), ...unlessRunning });
    },
    async sweep() {
      await client.workflow.start("sweep", { ...workflow("sweep"), ...unlessRunning });
    },
    async serve(replica, handlers, until) {
      const code = await workflowBundle(sdk);
      for (const queue of [{ taskQueue, workflowBundle: { code } }, { taskQueue: failoverQueueOf(taskQueue) }]) {
        const create = (): Promise<Worker> => createWorker(handlers, queue);
        serving.push(keepRunning(await create().catch(unreachable), create, until));
      }
      await presence.keep(replica, closed.signal);
    },
    async close() {
      closed.abort();
      const closing = Promise.all(serving).then(() => connection.close());
      await waitAtMost(closing, LAST_REPORTS_MS);
    },
  };
}
