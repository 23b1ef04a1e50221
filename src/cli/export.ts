import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { loadProject } from "../config/project.ts";
import { BelayError, hasCode, messageOf } from "../core/errors.ts";
import { Client, type ServiceFlags } from "./client.ts";
import { connect } from "./connect.ts";
import { recordedAddress } from "./service-address.ts";
import { out } from "./terminal.ts";

type ExportFlags = ServiceFlags & { format: "json" | "markdown" };

/** `belay export`. */
export async function exportThread(threadId: string, flags: ExportFlags): Promise<void> {
  const file = await open(threadId, flags);
  try {
    // A file must stay as the service wrote it, but a terminal must not act on what is in it.
    if (out.isTerminal) for await (const chunk of file.setEncoding("utf8")) out.write(chunk);
    else await pipeline(file, process.stdout, { end: false });
  } catch (cause) {
    if (Object(cause).code === "EPIPE") return;
    throw new BelayError("invalid_request", `the export is not complete: ${messageOf(cause)}`, { cause });
  }
}

/** A running service goes first, because it knows secrets that this process may not, such as its connections' tokens. */
async function open(threadId: string, { dir, url, format }: ExportFlags): Promise<Readable> {
  const path = `/threads/${encodeURIComponent(threadId)}/export?format=${format}`;
  if (url !== undefined) return (await connect({ dir, url })).file(path);
  const project = await loadProject({ dir, env: process.env });
  const key = project.env.BELAY_API_KEY?.trim();
  const address = recordedAddress(project);
  try {
    if (address) return await Client.at(address, key).file(path);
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
  return Readable.from(await exportStored(project, store, caller, threadId, format), { objectMode: false });
}
