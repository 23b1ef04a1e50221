import { onTestFinished, vi } from "vitest";
import { type Duties, Replica } from "../../src/cluster/replica.ts";
import { LOCAL_IDENTITY } from "../../src/core/context.ts";
import { silentLogger } from "../../src/core/logger.ts";
import { Dispatcher } from "../../src/runs/dispatcher.ts";
import { openStore } from "../../src/store/open-store.ts";
import { say } from "../harness.ts";

export const t = { tenant: "local", threadId: "t" };

/**
 * Two replicas of these graphs on one store. The test is their foreman, and so chooses who works when, and their
 * network, which drops all messages while `isCut` is set.
 */
export async function startPair(...graphs: { program }[]) {
  const store = await openStore({ file: ":memory:" });
  const network = { isCut: false, receivers: [], delivered: "", dropped: "" };

  async function start(n: number) {
    const attachment = { load: () => (graphs[n] ?? graphs[0]).program };
    const [wake, observe, done] = [vi.fn(async () => {}), vi.fn(), async () => {}];
    const serves = vi.fn(() => true);
    let duties: Duties;
    const serve = async (given: Duties) => {
      duties = given;
    };
    const bus = {
      open: async (receiver) => void network.receivers.splice(n, 0, receiver),
      async send(message: string) {
        network[network.isCut ? "dropped" : "delivered"] += message;
        if (!network.isCut) network.receivers[1 - n].hear(message);
      },
      close: done,
    };
    const foreman = { wake, ensure: wake, sweep: done, serve, close: done };
    const peers = new Replica({ foreman, bus, store, logger: silentLogger });
    const dispatcher = new Dispatcher({ log: store, patienceMs: 1000, peers, observe, restore: () => attachment });
    await peers.join(dispatcher.scheduler, serves);
    onTestFinished(() => dispatcher.scheduler.close(0).then(() => peers.close()));
    return {
      dispatcher,
      wake,
      observe,
      serves,
      send: (text: string) =>
        dispatcher.submit({ caller: LOCAL_IDENTITY, expert: "probe", input: say(text), threadId: "t", attachment }),
      work: (isCurrent = async () => true) => duties.work(t, isCurrent),
      erase: () => dispatcher.erase(t, done, (seq) => store.deleteThread(t, seq)),
    };
  }

  return { a: await start(0), b: await start(1), store, network };
}
