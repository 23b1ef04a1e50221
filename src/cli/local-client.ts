import { existsSync } from "node:fs";
import { dirname } from "node:path";
import type { Client } from "../client.ts";
import { loadProject } from "../config/project.ts";
import { BelayError } from "../core/errors.ts";
import { locateStore } from "../store/open-store.ts";
import { clientAt, clientInProcess } from "./client.ts";
import { faultPrinter } from "./fault-printer.ts";
import { startInProcess } from "./in-process.ts";
import { recordedAddress } from "./service-address.ts";
import { aside, printErrors } from "./terminal.ts";

/** A client of the project's service, if one holds its database; or else of one that runs in this process. */
export async function localClient(dir: string, startsThreads: boolean): Promise<Client> {
  const project = await loadProject({ dir, env: process.env });
  const key = project.env.BELAY_API_KEY?.trim();
  // The service's log would run through the conversation, so only faults in the user's code are shown unless it is asked for.
  const logger = project.env.BELAY_LOG_LEVEL ? undefined : faultPrinter;
  // Where Belay has never stored anything, an empty database in memory gives the same answers and leaves nothing behind.
  const place = locateStore(project.config.database);
  const isUnused = "file" in place && !existsSync(dirname(place.file));
  const taken = await startInProcess(project, { logger, ...(isUnused && !startsThreads && { database: ":memory:" }) });
  if ("belay" in taken) {
    printErrors(taken.belay.problems);
    return clientInProcess(taken.belay.handler, key);
  }
  const url = recordedAddress(project);
  if (!url) {
    const advice = `Give a service's --url; or start "belay serve" here, which any number of commands can use`;
    throw new BelayError("store_locked", `${taken.refusal}. ${advice}`);
  }
  aside.line(["dim", `Using the service at ${url}`]);
  return clientAt(url, key);
}
