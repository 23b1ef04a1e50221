import { createHash, randomUUID } from "node:crypto";

/** A random id such as `run_3f2a…`: the prefix, an underscore and 24 hexadecimal digits. */
export function newId(prefix: string): string {
  const uuid = randomUUID();
  return `${prefix}_${uuid.slice(0, 8)}${uuid.slice(9, 13)}${uuid.slice(24)}`;
}

/** An id of the same form, which is the same for the same `seed`. */
export function idFrom(prefix: string, seed: string): string {
  return `${prefix}_${createHash("sha256").update(seed).digest("hex").slice(0, 24)}`;
}

export function isOwnId(id: string): boolean {
  return /^[a-z]+_[0-9a-f]{24}$/.test(id);
}
