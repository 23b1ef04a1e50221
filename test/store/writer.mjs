import { createJiti } from "jiti";

const jiti = createJiti(import.meta.url);
const { openStore } = await jiti.import("../../src/store/open-store.ts");
const { accepted, key, numbered } = await jiti.import("./entries.ts");

const store = await openStore({ file: process.argv[2] });
for (let seq = 1; seq <= 20_000; seq++) {
  await store.append(key("t"), numbered(seq, [accepted()], `run${seq}`));
  console.log(seq);
  await new Promise((resolve) => setTimeout(resolve, 2));
}
