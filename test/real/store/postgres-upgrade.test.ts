import { afterAll, beforeAll, it } from "vitest";
import { migrateStore } from "../../../src/store/migrate-store.ts";
import { describeFormat1, expectSameEntries, manyThreads, open, rowsOf } from "../../fixtures/format-1.ts";
import { describeFormat2 } from "../../fixtures/format-2.ts";
import { accepted, key, log } from "../../store/entries.ts";
import { query, startPostgres } from "./postgres-server.ts";

let postgres: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres?.stop());

/** Format 1 has the same tables and rows on both engines. The order of text differs, as it does on most servers. */
async function load(file: string) {
  const url = await postgres.newDatabase("template template0 locale_provider icu icu_locale 'en-US'");
  for (const { type, name, sql } of await rowsOf(file, "select * from sqlite_master where sql is not null")) {
    await query(url, sql);
    if (type !== "table") continue;
    const rows = JSON.stringify(await rowsOf(file, `select * from ${name}`));
    await query(url, `insert into ${name} select * from json_populate_recordset(null::${name}, $1)`, [rows]);
  }
  return { url };
}

describeFormat1("PostgreSQL", load);
describeFormat2("PostgreSQL", async (file) => {
  const url = await postgres.newDatabase();
  await migrateStore({ from: file, to: url });
  return { url };
});

it("is upgraded once by replicas that start together", async () => {
  const { file, old } = await manyThreads();
  const options = { ...(await load(file)), shared: true };
  const [store] = await Promise.all([open(options), open(options), open(options)]);
  await expectSameEntries(store, old);
});

it("takes a SQLite database of format 1, and new threads after it", async () => {
  const { file, old } = await manyThreads();
  const url = await postgres.newDatabase();
  await migrateStore({ from: file, to: url });
  const store = await open({ url });
  await log(store, key("new"), "run", [accepted()]);
  await expectSameEntries(store, old);
});
