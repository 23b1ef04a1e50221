import type { FileHandle } from "node:fs/promises";
import { decoderFor } from "../../util/decode-text.ts";
import { imageTypeOf } from "../../util/image-type.ts";
import { head } from "../../util/text.ts";

const CHUNK_BYTES = 64 * 1024;

/** The rest of a longer line is dropped, so that a file without line ends cannot fill the memory. */
export const MAX_LINE_CHARS = 1_000_000;

export type Content = { kind: "image"; mimeType: string } | { kind: "text"; start: Uint8Array } | { kind: "binary" };

/** What a file holds, by its first bytes and not by its name. */
export async function contentOf(file: FileHandle): Promise<Content> {
  const { buffer, bytesRead } = await file.read(Buffer.alloc(4096), 0, 4096, 0);
  const start = buffer.subarray(0, bytesRead);
  const hex = start.toString("hex", 0, 12);
  const mimeType = imageTypeOf(start);
  if (mimeType) return { kind: "image", mimeType };
  // UTF-16 has zero bytes too, and starts with a byte-order mark.
  return start.includes(0) && !/^(fffe(?!0000)|feff)/.test(hex) ? { kind: "binary" } : { kind: "text", start };
}

/** A text file's lines without their ends, some at a time. It throws, with `path`, where the file is not UTF-8. */
export async function* linesOf(
  file: FileHandle,
  { path, start }: { path: string; start: Uint8Array },
  signal: AbortSignal,
): AsyncGenerator<string[]> {
  const decode = decoderFor(start, `"${path}"`);
  const buffer = Buffer.alloc(CHUNK_BYTES);
  let rest = "";
  for (let position = 0; ; ) {
    signal.throwIfAborted();
    const { bytesRead } = await file.read(buffer, 0, CHUNK_BYTES, position);
    if (bytesRead === 0) break;
    position += bytesRead;
    const lines = decode(buffer.subarray(0, bytesRead), true).split("\n");
    lines[0] = rest.length < MAX_LINE_CHARS ? head(rest + lines[0], MAX_LINE_CHARS) : rest;
    rest = lines.pop() ?? "";
    yield lines.map((line) => (line.endsWith("\r") ? line.slice(0, -1) : line));
  }
  rest += decode(new Uint8Array());
  if (rest) yield [rest];
}
