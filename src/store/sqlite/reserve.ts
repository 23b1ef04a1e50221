import { randomBytes } from "node:crypto";
import { appendFileSync, closeSync, fstatSync, ftruncateSync, openSync, statfsSync } from "node:fs";

const FULL_BYTES = 4 * 2 ** 20;

/** The disk that holds `file`. Some file systems, such as ramfs, report no size, and count as unlimited. */
export function diskOf(file: string): { totalBytes: number; freeBytes: number } {
  const { blocks, bavail, bsize } = statfsSync(file);
  if (blocks === 0) return { totalBytes: Infinity, freeBytes: Infinity };
  return { totalBytes: blocks * bsize, freeBytes: bavail * bsize };
}

/** A file beside the database that only holds disk space, so that there is some to give up when the disk is full. */
export class Reserve {
  /** How much it holds when it is whole. */
  readonly bytes: number;
  readonly #descriptor: number;

  constructor(database: string) {
    this.bytes = Math.min(FULL_BYTES, Math.floor(diskOf(database).totalBytes / 8));
    this.#descriptor = openSync(`${database}.reserve`, "a", 0o600);
  }

  get heldBytes(): number {
    return fstatSync(this.#descriptor).size;
  }

  release(): void {
    ftruncateSync(this.#descriptor);
  }

  /** Takes as much of its space as the disk has. */
  fill(): void {
    try {
      // Zeros would take no space on a file system that compresses.
      appendFileSync(this.#descriptor, randomBytes(this.bytes - this.heldBytes));
    } catch {
      // It is filled again after the next write that runs out of space.
    }
  }

  close(): void {
    closeSync(this.#descriptor);
  }
}
