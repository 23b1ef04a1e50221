import { randomUUID } from "node:crypto";

/** A random id such as `run_3f2a…`: the prefix, an underscore and 24 hexadecimal digits. */
export function newId(prefix: string): string {
  const uuid = randomUUID();
  return `${prefix}_${uuid.slice(0, 8)}${uuid.slice(9, 13)}${uuid.slice(24)}`;
}

/** Whether `id` has the form that `newId` gives. */
export function isOwnId(prefix: string, id: string): boolean {
  return id.startsWith(`${prefix}_`) && /^[\da-f]{24}$/.test(id.slice(prefix.length + 1));
}
