import { execFileSync } from "node:child_process";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import pg from "pg";
import { findProgram, freePort, startProcess, unprivileged } from "../components.ts";

/** The rows of one statement, on a connection of its own. */
export async function query(url: string, text: string, values?: unknown[]) {
  const client = new pg.Client(url);
  await client.connect();
  return (await client.query(text, values).finally(() => client.end())).rows;
}

/**
 * A PostgreSQL server on loopback, with its default settings and its data in a temporary folder. With `standbyOf`, a URL,
 * it is a streaming standby of that server.
 */
export async function startPostgres({ standbyOf }: { standbyOf?: string } = {}) {
  const install = "micromamba create -p DIR -c conda-forge postgresql";
  const program = realpathSync(findProgram("postgres", { setting: "BELAY_TEST_POSTGRES", install }));
  const data = mkdtempSync(join(tmpdir(), "belay-postgres-"));
  const user = { ...unprivileged(data), cwd: data };
  const [tool, ...setUp] = standbyOf
    ? ["pg_basebackup", "-d", standbyOf, "--write-recovery-conf", "--checkpoint=fast"]
    : ["initdb", "-U", "belay", "--auth=trust", "--encoding=UTF8", "--locale=C"];
  execFileSync(join(dirname(program), tool), [...setUp, "-D", data, "--no-sync"], { ...user, stdio: "pipe" });
  const port = await freePort();
  const urlOf = (name: string) => `postgres://belay@127.0.0.1:${port}/${name}`;
  const launch = () =>
    startProcess(program, ["-D", data, "-h", "127.0.0.1", "-p", String(port), "-k", ""], {
      ...user,
      ready: () => query(urlOf("postgres"), "select"),
    });
  let server = await launch();
  let count = 0;
  return {
    data,
    port,
    urlOf,
    get pid() {
      return server.pid;
    },
    /** The URL of a new, empty database. */
    async newDatabase(options = "") {
      const name = `db${++count}`;
      await query(urlOf("postgres"), `create database ${name} ${options}`);
      return urlOf(name);
    },
    /** Ends the server as a crash would, and starts it again once `meanwhile` is done. */
    async restart(meanwhile?: () => unknown) {
      await server.stop("SIGQUIT");
      try {
        await meanwhile?.();
      } finally {
        server = await launch();
      }
    },
    async stop() {
      await server.stop("SIGQUIT");
      rmSync(data, { recursive: true, force: true });
    },
  };
}
