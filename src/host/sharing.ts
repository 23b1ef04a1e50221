import { z } from "zod";
import type { Sharing } from "../core/thread.ts";

const role = z.string().min(1).max(200);

/** `shared` in a request. */
export const sharingSchema = z
  .union([z.boolean(), z.array(role).min(1).max(100)], "must be true, false, or a list of 1 to 100 roles")
  .describe("Opens the thread to the whole tenant, or to the holders of these roles.");

export function isSameSharing(a: Sharing, b: Sharing): boolean {
  if (typeof a === "boolean" || typeof b === "boolean") return a === b;
  return a.every((name) => b.includes(name)) && b.every((name) => a.includes(name));
}
