import { Readable } from "node:stream";
import { loadProject } from "../config/project.ts";
import { BelayError, hasCode, messageOf } from "../core/errors.ts";
import { clientAt, type ServiceFlags } from "./client.ts";
import { connect } from "./connect.ts";
import { printFile } from "./print-file.ts";
import { recordedAddress } from "./service-address.ts";

type ExportFlags = ServiceFlags & { format: "json" | "markdown" };

/** `belay export`. */
export async function exportThread(threadId: string, flags: ExportFlags): Promise<void> {
  const file = await open(threadId, flags);
  try {
    await printFile(file);
  } catch (cause) {
    if (Object(cause).code === "EPIPE") return;
    throw new BelayError("invalid_request", `the export is not complete: ${messageOf(cause)}`, { cause });
  }
}

/** A running service goes first, because it knows secrets that this process may not, such as its connections' tokens. */
async function open(threadId: string, { dir, url, format }: ExportFlags): Promise<Response> {
  if (url !== undefined) return (await connect({ dir, url })).threads.export(threadId, { format });
  const project = await loadProject({ dir, env: process.env });
  const key = project.env.BELAY_API_KEY?.trim();
  const address = recordedAddress(project);
  try {
    if (address) return await clientAt(address, key).threads.export(threadId, { format });
  } catch (error) {
    // A service that was killed leaves its address behind, and in a container its process id is soon used again.
    if (Object(Object(error).cause).code !== "ECONNREFUSED") throw error;
  }

  const { authenticate } = await import("../server/authenticate.ts");
  const { exportStored } = await import("../recordings/export-stored.ts");
  const { readStore } = await import("./database.ts");
  const caller = await authenticate({ headers: { authorization: key && `Bearer ${key}` } }, project).catch(
    (cause: unknown) => {
      if (!hasCode(cause, "unauthenticated")) throw cause;
      const advice = key ? `${cause.message}: check BELAY_API_KEY` : "put your API key or token in BELAY_API_KEY";
      throw new BelayError("unauthenticated", advice, { cause });
    },
  );
  const store = await readStore(project.config.database);
  const pieces = await exportStored(project, store, caller, threadId, format);
  return new Response(Readable.from(pieces, { objectMode: false }));
}
