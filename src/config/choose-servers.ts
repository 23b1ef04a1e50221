import { existsSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import type { Problem } from "../core/problem.ts";
import type { ServerEntry } from "../mcp/settings.ts";
import { takesProjectVariables } from "./bundled-servers.ts";
import { aboutServer, errorAt, formatPlace } from "./problem.ts";
import type { Definition } from "./server-entry.ts";

/**
 * Picks one definition for each name, and gives the `found` problems together with those that the choice adds.
 * At a reload, each server that is `serving` keeps its name against other files, and keeps its last good entry if an edit
 * has broken it. A command that does not exist then counts as broken too.
 */
export function chooseServers(
  definitions: Definition[],
  found: Problem[],
  serving?: ReadonlyMap<string, Definition>,
): { chosen: Map<string, Definition>; problems: Problem[] } {
  const chosen = new Map<string, Definition>();
  const added: Problem[] = [];
  const refused = new Set<Problem>();
  const unread = found.filter(({ severity, server }) => severity === "error" && server === undefined);

  for (const name of new Set([...definitions.map((each) => each.name), ...(serving?.keys() ?? [])])) {
    const all = definitions.filter((each) => each.name === name);
    const switchedOn = all.filter((each) => !isSwitchedOff(each));
    // The entry that Belay ships for a backend gives way to a user's own of that name.
    const own = switchedOn.filter(({ entry }) => !takesProjectVariables(entry));
    const rivals = own.length > 0 ? own : switchedOn;
    const last = serving?.get(name);
    const isInLastFile = ({ place }: Definition): boolean => place.file === last?.place.file;
    // A file that cannot be read may hold any server that is now missing, and certainly holds the servers that it had.
    const isUnread = unread.some(
      ({ file }) => all.length === 0 || (file === last?.place.file && !all.some(isInLastFile)),
    );
    const winner = isUnread ? last : (rivals.find(isInLastFile) ?? rivals[0] ?? all.at(-1));
    if (!winner) continue;
    for (const { place } of rivals.filter((each) => each !== winner)) {
      const message = `is already defined at ${formatPlace(winner.place)}; this one is ignored`;
      added.push(aboutServer(name, errorAt(place, "duplicate", message)));
    }
    const missing = serving && lacksCommand(winner.entry) ? [missingCommand(winner)] : [];
    const faults = [...winner.faults, ...missing];
    const keepsLast = faults.length > 0 && last !== undefined && !last.entry.disabled && !lacksCommand(last.entry);
    if (keepsLast) for (const fault of faults) refused.add(fault);
    added.push(...missing);
    chosen.set(name, keepsLast ? last : winner);
  }
  // An unset variable is only a warning, and for an absent server not even that, until it makes an edit fail.
  const ofAbsent = new Set(definitions.filter(isSwitchedOff).flatMap(({ faults }) => faults));
  const worthSaying = found.filter((each) => refused.has(each) || !ofAbsent.has(each) || each.severity === "error");
  const problems = [...worthSaying, ...added].map(
    (problem): Problem =>
      refused.has(problem)
        ? { ...problem, severity: "error", message: `${problem.message}; its last good entry is still served` }
        : problem,
  );
  return { chosen, problems };
}

function missingCommand({ name, commandPlace }: Definition): Problem {
  const message = "has a command that was not found; install the program, or correct the line";
  return aboutServer(name, errorAt(commandPlace, "invalid_value", message));
}

function isSwitchedOff({ entry }: Definition): boolean {
  return entry.disabled === true && entry.disabledReason === undefined;
}

/** Looks for an entry's program as the system would, without running it. */
function lacksCommand({ command, cwd = ".", env = {} }: ServerEntry): boolean {
  if (command === undefined) return false;
  const folders = /[\\/]/.test(command) ? ["."] : (env.PATH ?? process.env.PATH ?? "").split(delimiter);
  const endings = ["", ...(process.env.PATHEXT?.split(";") ?? [])];
  return !folders.some((folder) => endings.some((ending) => existsSync(resolve(cwd, folder, command + ending))));
}
