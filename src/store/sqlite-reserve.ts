import { randomBytes } from "node:crypto";
import { appendFileSync, closeSync, fstatSync, ftruncateSync, openSync, statfsSync } from "node:fs";

const FULL_BYTES = 4 * 2 ** 20;

/** A file beside the database that only holds disk space, so that there is some to give up when the disk is full. */
export class Reserve {
  /** How much it holds when it is whole. */
  readonly bytes: number;
  readonly #descriptor: number;

  constructor(database: string) {
    const { blocks, bsize } = statfsSync(database);
    this.bytes = Math.min(FULL_BYTES, Math.floor((blocks * bsize) / 8) || FULL_BYTES);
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
