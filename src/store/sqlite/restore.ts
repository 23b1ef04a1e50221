import {
  chmodSync,
  closeSync,
  copyFileSync,
  existsSync,
  fsyncSync,
  mkdtempSync,
  openSync,
  renameSync,
  rmSync,
} from "node:fs";
import { join } from "node:path";
import { BelayError, coded, hasCode, messageOf } from "../../core/errors.ts";
import type { Store } from "../../core/store.ts";
import { sqlStore } from "../sql-store.ts";
import { connect, Driver } from "./driver.ts";
import { checkPages, isDamage } from "./engine.ts";
import { followLinks, hasContent, lockWriter, setAsideStaleLog, timeStamp } from "./files.ts";
import { inspect, openSqlite } from "./open.ts";

export interface RestoreOptions {
  backup: string;
  /** Where the service looks for its database. */
  database: string;
  /** Replaces a database that is there. */
  force?: boolean;
  /** Changes the copy before it is put in place. */
  prepare(store: Store): Promise<void>;
}

/**
 * Puts a copy of a backup in a database's place, wholly or not at all. The backup is only read. Gives the new name of
 * the database that was there, if there was one.
 */
export async function restoreStore({ force, prepare, ...paths }: RestoreOptions): Promise<string | undefined> {
  const [backup, file] = [followLinks(paths.backup), followLinks(paths.database)];
  if (!existsSync(backup)) throw new BelayError("not_found", `There is no backup at ${backup}.`);
  if (backup === file) {
    const advice = 'To end the open runs of a copy that is already in place, run "belay end-runs".';
    throw new BelayError("invalid_request", `${backup} is the project's database itself. ${advice}`);
  }
  const lock = await lockWriter(file).catch((error: unknown) => {
    if (!hasCode(error, "store_locked")) throw error;
    throw new BelayError("store_locked", `${file} is in use by a Belay service. Stop the service, then restore.`);
  });
  let folder: string | undefined;
  try {
    if (hasContent(file) && !force) {
      const advice = "Add --force to replace it; it is then kept beside the new one.";
      throw new BelayError("invalid_request", `There already is a database at ${file}. ${advice}`);
    }
    folder = mkdtempSync(`${file}.restoring-`);
    const copy = join(folder, "copy.db");
    copyDatabase(backup, copy);
    await verify(copy, backup);
    const store = sqlStore(await openSqlite(copy));
    await prepare(store).finally(() => store.close());
    if (hasContent(`${copy}-wal`)) throw new Error("its disk is full");
    return replace(file, copy);
  } catch (error) {
    throw coded(error, "store_unavailable", `Cannot restore ${backup} to ${file}`);
  } finally {
    if (folder) rmSync(folder, { recursive: true });
    lock.close();
  }
}

/** A backup that was made by copying a database's folder may have part of its data in a write-ahead log. */
function copyDatabase(from: string, to: string): void {
  for (const suffix of ["", "-wal"].filter((suffix) => existsSync(from + suffix))) {
    copyFileSync(from + suffix, to + suffix);
    // Backups are often read-only, and the copy is given the same mode.
    chmodSync(to + suffix, 0o600);
  }
  setAsideStaleLog(to);
}

/** Throws unless `copy` is a sound Belay database, of a format that this release reads. */
async function verify(copy: string, backup: string): Promise<void> {
  const driver = new Driver(await connect(copy));
  const refuse = (why: string): BelayError =>
    new BelayError("invalid_request", `${backup} ${why}. Nothing was changed. Name another backup.`);
  try {
    if ((await inspect(driver.db, backup)) === 0) throw refuse("is empty");
    checkPages(driver, "integrity_check");
  } catch (error) {
    if (hasCode(error, "invalid_config")) throw refuse("is not a Belay database");
    throw isDamage(error) ? refuse(`is damaged, or is not a database: ${messageOf(error)}`) : error;
  } finally {
    driver.connection.close();
  }
}

function replace(file: string, copy: string): string | undefined {
  const kept = `${file}.replaced-${timeStamp()}`;
  const hadContent = hasContent(file);
  sync(copy);
  // Its logs go with the old database: they may hold its last commits, and they would corrupt the new one.
  for (const suffix of ["", "-wal", "-journal"]) {
    if (hasContent(file + suffix)) renameSync(file + suffix, kept + suffix);
  }
  for (const suffix of ["-wal", "-shm"]) rmSync(file + suffix, { force: true });
  renameSync(copy, file);
  return hadContent ? kept : undefined;
}

function sync(path: string): void {
  const descriptor = openSync(path, "r+");
  fsyncSync(descriptor);
  closeSync(descriptor);
}
