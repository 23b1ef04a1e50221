import { readFileSync } from "node:fs";
import { join } from "node:path";
import { openStore } from "belay";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { migrateStore } from "../../../src/store/migrate-store.ts";
import { describeReplicas } from "../../mcp/oauth/replicas.ts";
import { kindsOf, startWorld } from "../../mcp/oauth/world.ts";
import { startPostgres } from "../store/postgres-server.ts";

let postgres: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres?.stop());

describeReplicas(async () => {
  const url = await postgres.newDatabase();
  const stores = [await openStore({ url, shared: true }), await openStore({ url, shared: true })];
  onTestFinished(async () => void (await Promise.all(stores.map((store) => store.close()))));
  return stores;
});

it("keeps a sign-in that is moved from SQLite to PostgreSQL, with the key file's text as the secret key", async () => {
  const { ann, belay, dir, tickets, start } = await startWorld();
  await ann.signIn();
  await belay.close();
  const database = await postgres.newDatabase();
  await migrateStore({ from: join(dir, ".belay/belay.db"), to: database });
  const moved = await start({ database, secretKey: readFileSync(join(dir, ".belay/secret-key"), "utf8").trim() });
  expect([kindsOf(await moved.ann.ask()), tickets.ran]).toEqual([[], ["whoami as ann"]]);
});

it("refuses to begin a sign-in on PostgreSQL with no secret key", async () => {
  const { ann, issuer } = await startWorld({ database: await postgres.newDatabase() });
  expect([(await ann.begin()).body.detail, issuer.requests]).toEqual([expect.stringContaining("BELAY_SECRET_KEY"), []]);
});
