import { type RunContext, START, StateGraph, value } from "belay";
import { expect, it, vi } from "vitest";
import { silentLogger } from "../../src/core/logger.ts";
import { gate, never } from "../harness.ts";

function graphOf(node: (ctx: RunContext) => unknown) {
  const warn = vi.fn();
  const logger = { ...silentLogger, warn, child: () => logger };
  const graph = new StateGraph({ seen: value<unknown>() })
    .addNode("a", async (_state, ctx) => ({ seen: await node(ctx) }))
    .addEdge(START, "a")
    .compile({ logger });
  return { graph, warnings: () => warn.mock.calls.map(([, message]) => message) };
}

it("counts and waits for background tasks, and logs a failure or a time-out without failing the run", async () => {
  const { graph, warnings } = graphOf(async ({ background }) => {
    background("fails", () => Promise.reject(new Error("no route")));
    background("hangs", never, { timeoutMs: 10 });
    const before = background.count;
    await background.waitForAll();
    return [before, background.count];
  });
  expect(await graph.invoke({})).toMatchObject({ status: "completed", state: { seen: [2, 0] } });
  expect(warnings()).toEqual([
    'background task "fails" failed: no route',
    'background task "hangs" failed: it took over 10 ms',
  ]);
});

it("cancels them all through their signals", async () => {
  const { graph, warnings } = graphOf(async ({ background }) => {
    const started = gate<AbortSignal>();
    background("waits", (signal) => started.open(signal) ?? never());
    const signal = await started.opened;
    background.cancelAll();
    await background.waitForAll();
    return signal.aborted;
  });
  expect((await graph.invoke({})).state.seen).toBe(true);
  expect(warnings()).toEqual([]);
});

it("lets them outlast their run, and drains them on close", async () => {
  const [release, order] = [gate(), [] as string[]];
  const { graph } = graphOf(({ background }) =>
    background("notify", () => release.opened.then(() => order.push("task"))),
  );
  await graph.invoke({});
  const closed = graph.close().then(() => order.push("closed"));
  setImmediate(release.open);
  await closed;
  expect(order).toEqual(["task", "closed"]);
});
