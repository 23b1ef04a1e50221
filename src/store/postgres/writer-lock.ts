import { createHash, randomInt } from "node:crypto";
import type pg from "pg";
import { BelayError } from "../../core/errors.ts";
import type { LockName } from "../database.ts";
import { hasState } from "./driver.ts";

export const NAME = "The PostgreSQL database";
const LOCK_NOT_AVAILABLE = "55P03";
/** Long enough for the server to notice that the last holder was killed. */
const LOCK_WAIT_MS = 2000;

/** The number of an advisory lock. Those are per database, so the schema is part of it. */
export function lockOf(schema: string, lockName: LockName): bigint {
  return createHash("sha256")
    .update(JSON.stringify(["belay", schema, lockName]))
    .digest()
    .readBigInt64BE();
}

/**
 * The lock that allows writing. One service holds it alone, or the replicas of a cluster share it. The connection that
 * holds it also holds a second lock with a random key. A transaction tests that second lock to find out whether this
 * process still has its connection.
 */
export class WriterLock {
  readonly #key = [randomInt(2 ** 31), randomInt(2 ** 31)];
  /** An SQL condition, which is true on a server where this process does not hold the lock. */
  readonly isLost = `pg_try_advisory_xact_lock_shared(${this.#key})`;

  constructor(private readonly isShared: boolean) {}

  /** Takes the lock for as long as `client` stays connected. */
  async take(client: pg.Client, schema: string): Promise<void> {
    // A standby grants advisory locks too, but there they keep nobody from the primary.
    const { rows } = await client.query(
      "select pg_is_in_recovery() as standby, current_setting('transaction_read_only')::boolean as read_only",
    );
    if (rows[0].standby) throw new Error("the server is a standby, and the address must lead to the primary");
    if (rows[0].read_only) throw new Error("the server is read-only (default_transaction_read_only is on)");
    // Behind a proxy, the server may never learn that this process has given up its earlier connection.
    await client.query(`select pg_terminate_backend(pid) from pg_locks
      where locktype = 'advisory' and (classid, objid, objsubid) = (${this.#key}, 2) and mode = 'ExclusiveLock'`);
    try {
      await client.query(`set lock_timeout = ${LOCK_WAIT_MS};
        select pg_advisory_lock${this.isShared ? "_shared" : ""}(${lockOf(schema, ["seat"])});
        select pg_advisory_lock(${this.#key})`);
    } catch (error) {
      if (!hasState(error, LOCK_NOT_AVAILABLE)) throw error;
      const refusal = this.isShared
        ? `${NAME} is in use by a Belay service that runs without Temporal. Stop that one first.`
        : `${NAME} is in use by another Belay service. Replicas need Temporal: set BELAY_TEMPORAL_ADDRESS on all of ` +
          "them. Or stop the other one, or give this one a database of its own.";
      throw new BelayError("store_locked", refusal);
    }
  }
}
