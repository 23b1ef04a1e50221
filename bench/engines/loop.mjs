// Times one engine on a node that loops 100 times, each run on a new thread, with a checkpoint after every step.
import assert from "node:assert/strict";

const LENGTH = 100;
const [engine, storage, state, steps] = process.argv.slice(2);
const said = state === "messages" ? () => ({ messages: [{ role: "assistant", content: "word ".repeat(100) }] }) : null;

const { loop } = await import(`./${engine}.mjs`);
const invoke = await loop({
  file: storage === "disk" ? "engine.db" : undefined,
  limit: LENGTH + 1,
  step: ({ count }) => ({ count: count + 1, ...said?.() }),
  isDone: ({ count }) => count === LENGTH,
});

async function time(runs) {
  const began = performance.now();
  for (let run = 0; run < runs; run++) {
    const { count, messages } = await invoke({ count: 0 });
    assert.deepEqual([count, messages.length], [LENGTH, said ? LENGTH : 0]);
  }
  return performance.now() - began;
}

const runs = Math.ceil(steps / LENGTH);
await time(runs >> 1);
console.log(`${(runs * LENGTH * 1000) / (await time(runs))} steps per second`);
