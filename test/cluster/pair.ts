import { onTestFinished, vi } from "vitest";
import { Replica, type ReplicaHandlers } from "../../src/cluster/replica.ts";
import { LOCAL_IDENTITY } from "../../src/core/context.ts";
import { silentLogger } from "../../src/core/logger.ts";
import { Runs } from "../../src/runs/runs.ts";
import type { Submission } from "../../src/runs/submission.ts";
import { openStore } from "../../src/store/open-store.ts";
import { say } from "../harness.ts";

export const t = { tenant: "local", threadId: "t" };

/**
 * Two replicas of these graphs on one store. The test is their network, which drops all messages while `isCut` is set.
 * It is also their coordinator: a replica works only when it is told to, until the test makes it `present`, and the other
 * takes it for dead unless its `isAlive` says otherwise.
 */
export async function startPair(...graphs: { program }[]) {
  const store = await openStore({ file: ":memory:" });
  const network = { isCut: false, receivers: [], delivered: "", dropped: "" };
  const limits = { runsPerTenant: Infinity };

  async function start(n: number) {
    const { program } = graphs[n] ?? graphs[0];
    const [wake, observe, done] = [vi.fn(async () => {}), vi.fn(), async () => {}];
    const [ensure, isAlive] = [vi.fn(async () => {}), vi.fn(async (_replica: string) => false)];
    const serves = vi.fn(() => true);
    const read = vi.fn(store.read);
    let handlers: ReplicaHandlers;
    const serve = async (_id: string, given: ReplicaHandlers) => {
      handlers = given;
    };
    const bus = {
      open: async (receiver) => void network.receivers.splice(n, 0, receiver),
      async send(message: string) {
        network[network.isCut ? "dropped" : "delivered"] += message;
        if (!network.isCut) network.receivers[1 - n].onMessage(message);
      },
      close: done,
    };
    const coordinator = { isPresent: false, isAlive, wake, ensure, sweep: done, serve, close: done };
    const peers = new Replica({ coordinator, bus, store, logger: silentLogger });
    const runs = new Runs({
      log: { ...store, read },
      store,
      peers,
      storeWaitMs: 1000,
      runsPerTenant: () => limits.runsPerTenant,
      resolve: () => ({ program }),
      observe: (entry, _run, _key, isOwn) => isOwn && observe(entry),
    });
    await runs.join();
    await peers.join(runs, serves);
    onTestFinished(() => runs.close(0).then(() => peers.close()));
    return {
      runs,
      peers,
      wake,
      ensure,
      isAlive,
      observe,
      serves,
      read,
      send: (text: string, more: Partial<Submission> = {}) =>
        runs.submit({ ...t, caller: LOCAL_IDENTITY, expert: "probe", input: say(text), program, ...more }),
      work() {
        coordinator.isPresent = true;
        return handlers.work(t).finally(() => (coordinator.isPresent = false));
      },
      present: () => Object.assign(coordinator, { isPresent: true }),
      sweep: () => handlers.sweep(),
      erase: () => runs.delete(t, done),
      /** A replica catches up with each thread that it is using when its connection comes back. */
      async isUsingThread() {
        await runs.read(t, done);
        read.mockClear();
        network.receivers[n].onReconnect();
        await new Promise(setImmediate);
        return read.mock.calls.length > 0;
      },
    };
  }

  return { a: await start(0), b: await start(1), store, network, limits };
}
