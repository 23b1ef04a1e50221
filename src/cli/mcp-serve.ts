import { assemble } from "../belay.ts";
import { loadProject } from "../config/project.ts";
import { BelayError, hasCode, messageOf } from "../core/errors.ts";
import { authenticate } from "../server/authenticate.ts";
import { serveExpertsOverStdio } from "../server/mcp/stdio.ts";
import { announced } from "./address.ts";
import { held, stopOnSignal } from "./lifetime.ts";
import { aside } from "./terminal.ts";

/** `belay mcp serve`. Standard output is the protocol's alone. */
export async function serveExperts({ dir }: { dir: string }): Promise<void> {
  const stopped = stopOnSignal();
  const project = await loadProject({ dir, env: process.env });
  const key = project.env.BELAY_API_KEY?.trim();
  const caller = await authenticate({ headers: { authorization: key && `Bearer ${key}` } }, project.config.auth).catch(
    (error: unknown) => {
      throw new BelayError(
        "unauthenticated",
        `BELAY_API_KEY: ${key ? messageOf(error) : "put the caller's key in it"}`,
      );
    },
  );
  const { host } = await held(assemble({ dir }), ({ belay }) => belay.close()).catch((error: unknown) => {
    if (!hasCode(error, "store_locked")) throw error;
    const endpoint = `${announced(project) ?? "its address, with "}/mcp`;
    const advice = `Point the client at ${endpoint}, or give this one a database of its own in BELAY_DATABASE_URL`;
    throw new BelayError("store_locked", `another Belay process holds this project's database. ${advice}`);
  });
  const { closed } = await serveExpertsOverStdio(host, caller);
  if (process.stdin.isTTY) aside.line("Waiting for an MCP client on standard input.");
  await Promise.race([closed, stopped]);
}
