import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { sql } from "kysely";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { openStore } from "../../../src/store/open-store.ts";
import { openPostgres } from "../../../src/store/postgres/engine.ts";
import { belay, serving, yamlExpert } from "../../cli/binary.ts";
import { clientOf, projectFolder } from "../../service.ts";
import { accepted, key, log, numbered, question, started } from "../../store/entries.ts";
import { query, startPostgres } from "./postgres-server.ts";
import { startProxy } from "./proxy.ts";

let postgres: Awaited<ReturnType<typeof startPostgres>>;
beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres?.stop());

async function open(url: string) {
  const store = await openStore({ url });
  onTestFinished(() => store.close());
  return store;
}

const projectOn = (database: string) =>
  projectFolder({ "belay.yaml": { database, drainMs: 200 }, "experts/probe.yaml": yamlExpert("probe") }).dir;
const failureOf = (work: Promise<unknown>) => work.then(() => "none").catch((error) => error.message);

describe("a server that goes silent", () => {
  it("fails readiness and messages, is used again when it is back, and holds up no shutdown", async () => {
    const proxy = await startProxy(await postgres.newDatabase());
    const { url, seen, child, ended } = await serving(
      projectOn(`${proxy.url.replace("@", ":hunter2@")}?password=hunter2`),
    );
    const { chat, request } = clientOf(url);
    const statuses = async () =>
      (await Promise.all([request("GET", "/readyz"), chat("hi")])).map(({ status }) => status);
    expect(seen.stdout).toContain(`Database: ${proxy.url} (new and empty)\n`);
    expect(await statuses()).toEqual([200, 200]);

    proxy.isSilent = true;
    expect(await statuses()).toEqual([503, 503]);
    expect(seen.stderr).toContain("the server did not answer in time. Check its server");

    // The server has not been told that the old connections are gone, so one of them still holds the lock.
    proxy.isSilent = false;
    await expect.poll(statuses).toEqual([200, 200]);

    proxy.isSilent = true;
    child.kill("SIGTERM");
    const { code, screen } = await ended;
    expect(code).toBe(0);
    expect(screen).not.toContain("hunter2");
  });

  it("is not what a slow statement is taken for", async () => {
    const engine = await openPostgres(await postgres.newDatabase());
    onTestFinished(() => engine.close());
    const { rows } = await engine.write(undefined, (tx) => sql`select 1 as done from pg_sleep(6)`.execute(tx));
    expect(rows).toEqual([{ done: 1 }]);
  });
});

describe("the single writer's lock", () => {
  it("is needed for every write, also on a server that only some connections are led to", async () => {
    const other = await startPostgres();
    onTestFinished(() => other.stop());
    const theirs = await open(other.urlOf("postgres"));
    const proxy = await startProxy(postgres.urlOf("postgres"));
    const ours = await open(proxy.url);
    proxy.port = other.port;
    // Writes side by side need new connections.
    const writes = ["a", "b", "c"].map((id) => failureOf(ours.append(key(id), numbered(1, [accepted()], id))));
    expect(await Promise.all(writes)).toContainEqual(expect.stringMatching(/has lost its lock/));
    expect(await failureOf(ours.probe())).toMatch(/in use by another Belay service/);
    expect(await theirs.openThreads()).toEqual([]);
    await theirs.close();
    await expect.poll(() => failureOf(ours.probe())).toBe("none");
  });

  it("is taken on the new primary after a failover, and never on the old one, which is now a standby", async () => {
    const old = await startPostgres();
    onTestFinished(() => old.stop());
    const proxy = await startProxy(old.urlOf("postgres"));
    const store = await open(proxy.url);
    const entries = await log(store, key("t"), "r", [accepted()]);
    const next = await startPostgres({ standbyOf: old.urlOf("postgres") });
    onTestFinished(() => next.stop());

    await old.restart(async () => {
      await query(next.urlOf("postgres"), "select pg_promote()");
      writeFileSync(join(old.data, "standby.signal"), "");
    });
    await expect.poll(() => failureOf(store.probe())).toMatch(/the server is a standby/);
    await expect(open(old.urlOf("postgres"))).rejects.toThrow(/the server is a standby/);

    proxy.port = next.port;
    await expect.poll(() => failureOf(store.probe())).toBe("none");
    expect(await store.read(key("t"))).toEqual(entries);
    await expect(open(next.urlOf("postgres"))).rejects.toMatchObject({ code: "store_locked" });
  });

  it("is looked for elsewhere when a server turns read-only and keeps its connections", async () => {
    const old = await startPostgres();
    onTestFinished(() => old.stop());
    const proxy = await startProxy(old.urlOf("postgres"));
    const store = await open(proxy.url);
    await (await open(postgres.urlOf("postgres"))).close();
    await query(old.urlOf("postgres"), "alter system set default_transaction_read_only = on");
    await query(old.urlOf("postgres"), "select pg_reload_conf()");
    await expect.poll(() => failureOf(store.probe())).toMatch(/read-only/);
    proxy.port = postgres.port;
    await expect.poll(() => failureOf(store.probe())).toBe("none");
  });
});

it("ends the open runs of a restored dump with end-runs, but not while a service runs", async () => {
  const url = await postgres.newDatabase();
  const cwd = projectOn(url);
  const store = await open(url);
  await log(store, key("t"), "r", [accepted(), started, question("q")]);
  expect(await belay(["end-runs"], { cwd })).toMatchObject({ code: 1, stderr: expect.stringContaining("in use") });
  await store.close();
  expect((await belay(["restore", "dump"], { cwd })).stderr).toMatch(/pg_restore.*belay end-runs/);
  expect((await belay(["end-runs"], { cwd })).stdout).toContain("1 run in thread t of tenant acme");
  expect(await (await open(url)).run("acme", "r")).toMatchObject({ status: "cancelled" });
});
