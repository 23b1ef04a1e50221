// Uses a store until its disk is full, and prints what came of each step. It runs where the disk is small.
import { appendFileSync, readFileSync, statSync } from "node:fs";
import { createJiti } from "jiti";

const jiti = createJiti(import.meta.url);
const { openStore } = await jiti.import("../../../src/store/open-store.ts");
const { accepted, finished, key, note, numbered } = await jiti.import("../../store/entries.ts");

const [folder, filledBy] = process.argv.slice(2);
const file = `${folder}/belay.db`;
const MB = 2 ** 20;
const owner = { tenant: "acme", user: "ann" };
const seen = {};
let store = await openStore({ file });

const outcomeOf = (work) =>
  work.then(
    () => "ok",
    ({ code, retryable }) => `${code}${retryable ? ", retryable" : ""}`,
  );
const begin = (id, text = "") => outcomeOf(store.append(key(id), numbered(1, [accepted(), note(text)], id)));

function fillFromOutside() {
  try {
    for (let n = 0; n < 10_000; n++) appendFileSync(`${folder}/other`, Buffer.alloc(16_384));
  } catch (error) {
    if (error.code !== "ENOSPC") throw error;
  }
}

async function fillWithThreads() {
  let count = 0;
  for (const size of [200_000, 5000, 0])
    while (count < 5000 && (await begin(`t${++count}`, "x".repeat(size))) === "ok");
}

async function fill() {
  if (filledBy === "another program") fillFromOutside();
  await fillWithThreads();
}

await begin("open");
await store.memory.put(owner, "pin", "swordfish");
await begin("large");
for (let seq = 3; seq < 15; seq++) {
  await store.append(key("large"), numbered(seq, [note("hunter2 ".repeat(MB / 16))], "large"));
}

seen.together = await Promise.all([begin("a"), begin("huge", "x".repeat(30 * MB)), begin("b")]);
seen.isLogSmallAfterHuge = statSync(`${file}-wal`).size < MB;
seen.afterHuge = await begin("c", "x".repeat(MB));

await fill();
seen.full = [await begin("d", "x".repeat(100_000)), await outcomeOf(store.probe())];
seen.cancel = await outcomeOf(
  store.append(key("open"), numbered(3, [note("x".repeat(30_000)), finished("cancelled")], "open")),
);
seen.forget = await outcomeOf(store.memory.delete(owner, "pin"));

await store.close();
if (filledBy === "another program") fillFromOutside();
store = await openStore({ file });
seen.delete = await outcomeOf(store.deleteThread(key("large")));
seen.afterDelete = [await outcomeOf(store.probe()), await begin("e", "x".repeat(MB))];
seen.kept = (await store.read(key("open"))).length;
await store.close();
seen.textLeft = ["hunter2", "swordfish"].filter((text) => readFileSync(file).includes(text));
console.log(JSON.stringify(seen));
