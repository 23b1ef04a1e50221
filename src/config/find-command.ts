import { existsSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import type { ServerEntry } from "../mcp/settings.ts";

/** Whether the program that an entry runs is nowhere to be found. It is looked for as the system would, and not run. */
export function lacksCommand({ command, cwd = ".", env = {} }: ServerEntry): boolean {
  if (command === undefined) return false;
  const folders = /[\\/]/.test(command) ? ["."] : (env.PATH ?? process.env.PATH ?? "").split(delimiter);
  const endings = ["", ...(process.env.PATHEXT?.split(";") ?? [])];
  return !folders.some((folder) => endings.some((ending) => existsSync(resolve(cwd, folder, command + ending))));
}
