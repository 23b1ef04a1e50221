import { Socket } from "node:net";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, it } from "vitest";
import { RequestQueue } from "../../src/server/request-queue.ts";

function burst(count: number) {
  const queue = new RequestQueue();
  const started: string[] = [];
  const send = (tenant: string, name: string) => queue.wait(tenant).then(() => started.push(name));
  const all = Promise.all(Array.from({ length: count }, (_, n) => send("acme", `acme ${n}`)));
  return { queue, started, send, all };
}

it("starts a burst in order, a few in each turn, and lets another tenant go ahead of it", async () => {
  const { started, send, all } = burst(100);
  void send("globex", "globex");
  await nextTurn();
  expect(started).toHaveLength(8);
  await all;
  expect(started.splice(1, 1)).toEqual(["globex"]);
  expect(started).toEqual(Array.from({ length: 100 }, (_, n) => `acme ${n}`));
});

it("holds work back while connections arrive, but not for ever, and not for a connection that it knows", async () => {
  const { queue, started } = burst(9);
  const turnWith = (socket: Socket) => {
    queue.noteConnection(socket);
    return nextTurn();
  };
  const known = new Socket();
  await turnWith(known);
  for (let turn = 0; turn < 30; turn++) await turnWith(new Socket());
  expect(started).toHaveLength(0);
  await turnWith(new Socket());
  expect(started).toHaveLength(1);
  await turnWith(known);
  expect(started).toHaveLength(9);
});
