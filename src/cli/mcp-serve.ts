import { loadProject } from "../config/project.ts";
import { BelayError, messageOf } from "../core/errors.ts";
import { authenticate } from "../server/authenticate.ts";
import { serveExpertsOverStdio } from "../server/mcp/stdio.ts";
import { startInProcess } from "./in-process.ts";
import { stopOnSignal } from "./lifetime.ts";
import { recordedAddress } from "./service-address.ts";
import { aside } from "./terminal.ts";

/** `belay mcp serve`. Standard output is the protocol's alone. */
export async function serveExperts({ dir }: { dir: string }): Promise<void> {
  const stopped = stopOnSignal();
  const project = await loadProject({ dir, env: process.env });
  const key = project.env.BELAY_API_KEY?.trim();
  const caller = await authenticate({ headers: { authorization: key && `Bearer ${key}` } }, project).catch(
    (error: unknown) => {
      throw new BelayError(
        "unauthenticated",
        `BELAY_API_KEY: ${key ? messageOf(error) : "put the caller's key in it"}`,
      );
    },
  );
  const taken = await startInProcess(project);
  if ("refusal" in taken) {
    const endpoint = `${recordedAddress(project) ?? "the service's "}/mcp`;
    throw new BelayError("store_locked", `${taken.refusal}. Point the client at ${endpoint}`);
  }
  const { closed } = await serveExpertsOverStdio(taken.host, caller);
  if (process.stdin.isTTY) aside.line("Waiting for an MCP client on standard input.");
  await Promise.race([closed, stopped]);
}
