import { homedir } from "node:os";
import { resolve } from "node:path";
import { z } from "zod";
import { BelayError } from "../core/errors.ts";
import { MAX_TIMER_MS } from "../util/abort.ts";
import { restricting } from "../util/restricting.ts";
import { describeIssues } from "../util/schema.ts";

/** The part of an expert's `this.settings` that tools read. Without it they use the process's folder and environment. */
export interface ProjectSettings {
  dir?: string;
  env?: Readonly<Record<string, string | undefined>>;
}

export const word = z.string().min(1);

/** A time that a timer can wait. */
export const durationMs = z.int().min(1).max(MAX_TIMER_MS);

export const approvalOption = restricting(
  z.union([
    z.boolean(),
    z.strictObject({
      note: word.optional(),
      role: restricting(word).optional(),
      expiresInMs: restricting(durationMs).optional(),
      approvers: restricting(z.int().min(1)).optional(),
      selfApproval: restricting(z.boolean()).optional(),
    }),
  ]),
);

/** Options that were given in code, with their defaults filled in. `owner` names the function that took them. */
export function readOptions<S extends z.ZodType>(schema: S, given: unknown, owner: string): z.output<S> {
  const { data, error } = schema.safeParse(given);
  if (!error) return data;
  throw new BelayError("invalid_tool", `${owner} was given bad options: ${describeIssues(error.issues)}`);
}

/** As `readOptions`, for a function whose options may be left out, and so could be put in the place of its `settings`. */
export function readOptionsAfter<S extends z.ZodObject>(
  settings: ProjectSettings,
  schema: S,
  given: unknown,
  owner: string,
): z.output<S> {
  const stray = Object.keys(settings ?? {}).find((key) => key in schema.shape);
  if (settings && !stray) return readOptions(schema, given, owner);
  throw new BelayError("invalid_tool", `write it as ${owner}(this.settings, options): the settings come first`);
}

/** An empty variable counts as unset. */
export function variable({ env = process.env }: ProjectSettings, name: string): string | undefined {
  return env[name]?.trim() || undefined;
}

/** A path from a setting, made absolute: it starts from the project folder, and `~` is the home folder. */
export function projectPath({ dir = "." }: ProjectSettings, path: string): string {
  return resolve(dir, path === "~" || path.startsWith("~/") ? homedir() + path.slice(1) : path);
}
