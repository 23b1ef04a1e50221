import { assemble } from "../../belay.ts";
import { loadProject } from "../../config/project.ts";
import { BelayError, hasCode } from "../../core/errors.ts";
import { silentLogger } from "../../core/logger.ts";
import { announced } from "../address.ts";
import { held } from "../lifetime.ts";
import { aside, printErrors } from "../terminal.ts";
import { Client } from "./client.ts";

/** A client of the project's service, if one holds its database; or else of one that runs in this process. */
export async function localClient(dir: string): Promise<Client> {
  const project = await loadProject({ dir, env: process.env });
  const key = project.env.BELAY_API_KEY?.trim();
  // The service's log would run through the conversation, so it is off unless asked for.
  const logger = project.env.BELAY_LOG_LEVEL ? undefined : silentLogger;
  try {
    const { belay } = await held(assemble({ dir, logger }), ({ belay }) => belay.close());
    printErrors(belay.problems);
    return Client.within(belay.handler, key);
  } catch (error) {
    if (!hasCode(error, "store_locked")) throw error;
    const url = announced(project);
    if (!url) {
      const advice = 'If that is a service, give its --url. For several chats at once, start "belay serve" first';
      throw new BelayError("store_locked", `another Belay process holds this project's database. ${advice}`);
    }
    aside.line(["dim", `Using the service at ${url}`]);
    return Client.at(url, key);
  }
}
