import { afterAll, beforeAll, expect, it, vi } from "vitest";
import { loadSdk, placesFor } from "../../../src/cluster/sdk.ts";
import { connectTemporal } from "../../../src/cluster/temporal.ts";
import { silentLogger } from "../../../src/core/logger.ts";
import { gate } from "../../harness.ts";
import { startTemporal } from "./temporal-server.ts";

// Two threads then fill a replica.
vi.mock("../../../src/cluster/replica.ts", () => ({ MAX_THREADS: 2 }));

const [retired, released] = [new AbortController(), gate<boolean>()];
const handlers = { work: vi.fn(() => released.opened), sweep: vi.fn(async () => {}) };
const logger = { ...silentLogger, warn: vi.fn(), info: vi.fn() };
let temporal: Awaited<ReturnType<typeof startTemporal>>;
let coordinator: Awaited<ReturnType<typeof connectTemporal>>;

beforeAll(async () => {
  temporal = await startTemporal();
  const settings = { address: temporal.address, namespace: "default", taskQueue: "belay" };
  coordinator = await connectTemporal(loadSdk(placesFor(".")), settings, logger);
  await coordinator.serve("live", handlers, retired.signal);
});

afterAll(async () => {
  released.open(false);
  retired.abort();
  await coordinator?.close();
  await temporal?.stop();
});

it("notices a dead replica, and sweeps, while it has all the threads that it takes from Temporal", async () => {
  for (const threadId of ["a", "b"]) await coordinator.wake({ tenant: "acme", threadId });
  await expect.poll(() => handlers.work.mock.calls.length).toBeGreaterThanOrEqual(2);
  const silent = { workflowId: "belay/replica/dead", taskQueue: "belay", args: [["watch"]] };
  await temporal.client.workflow.start("replica", silent);
  await expect.poll(() => coordinator.isAlive("dead")).toBe(false);
  await expect.poll(() => handlers.sweep).toHaveBeenCalled();

  handlers.sweep.mockClear();
  await coordinator.sweep();
  await expect.poll(() => handlers.sweep).toHaveBeenCalled();
});

it("logs when its heartbeats begin to fail, and when they get through again", async () => {
  const count = (log: typeof logger.warn) => log.mock.calls.filter(([, text]) => /heartbeats/.test(text)).length;
  process.kill(temporal.pid, "SIGSTOP");
  try {
    await expect.poll(() => count(logger.warn)).toBe(count(logger.info) + 1);
  } finally {
    process.kill(temporal.pid, "SIGCONT");
  }
  await expect.poll(() => count(logger.info) - count(logger.warn)).toBe(0);
});
