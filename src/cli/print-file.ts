import { pipeline } from "node:stream/promises";
import { out } from "./terminal.ts";

/** A file must stay as the service wrote it, but a terminal must not act on what is in it. */
export async function printFile({ body }: Response): Promise<void> {
  if (!body) return;
  if (out.isTerminal) for await (const text of body.pipeThrough(new TextDecoderStream())) out.write(text);
  else await pipeline(body, process.stdout, { end: false });
}
