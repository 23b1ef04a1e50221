import { pipeline } from "node:stream/promises";
import { BelayError, messageOf } from "../core/errors.ts";
import type { ServiceFlags } from "./client.ts";
import { connect } from "./connect.ts";
import { out } from "./terminal.ts";

/** `belay export`. */
export async function exportThread(threadId: string, flags: ServiceFlags & { format: string }): Promise<void> {
  const file = await (await connect(flags)).file(
    `/threads/${encodeURIComponent(threadId)}/export?format=${flags.format}`,
  );
  try {
    // A file must stay as the service wrote it, but a terminal must not act on what is in it.
    if (out.isTerminal) for await (const chunk of file.setEncoding("utf8")) out.write(chunk);
    else await pipeline(file, process.stdout, { end: false });
  } catch (cause) {
    if (Object(cause).code === "EPIPE") return;
    throw new BelayError("invalid_request", `the export is not complete: ${messageOf(cause)}`, { cause });
  }
}
