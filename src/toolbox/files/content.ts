import type { FileHandle } from "node:fs/promises";
import { head } from "../../core/text.ts";

const CHUNK_BYTES = 64 * 1024;

/** The rest of a longer line is dropped, so that a file without line ends cannot fill the memory. */
export const MAX_LINE_CHARS = 1_000_000;

const IMAGES: [mimeType: string, startsWithHex: RegExp][] = [
  ["image/png", /^89504e470d0a1a0a/],
  ["image/jpeg", /^ffd8ff/],
  ["image/gif", /^474946383[79]61/],
  ["image/webp", /^52494646.{8}57454250/],
];

export type Content = { kind: "image"; mimeType: string } | { kind: "text"; encoding: string } | { kind: "binary" };

/** What a file holds, by its first bytes and not by its name. */
export async function contentOf(file: FileHandle): Promise<Content> {
  const { buffer, bytesRead } = await file.read(Buffer.alloc(4096), 0, 4096, 0);
  const start = buffer.subarray(0, bytesRead);
  const hex = start.toString("hex", 0, 12);
  const [mimeType] = IMAGES.find(([, magic]) => magic.test(hex)) ?? [];
  if (mimeType) return { kind: "image", mimeType };
  if (/^(fffe|feff)/.test(hex)) return { kind: "text", encoding: hex.startsWith("ff") ? "utf-16le" : "utf-16be" };
  return start.includes(0) ? { kind: "binary" } : { kind: "text", encoding: "utf-8" };
}

/** A text file's lines without their ends, some at a time. */
export async function* linesOf(file: FileHandle, encoding: string, signal: AbortSignal): AsyncGenerator<string[]> {
  const decoder = new TextDecoder(encoding);
  const buffer = Buffer.alloc(CHUNK_BYTES);
  let rest = "";
  for (let position = 0; ; ) {
    signal.throwIfAborted();
    const { bytesRead } = await file.read(buffer, 0, CHUNK_BYTES, position);
    if (bytesRead === 0) break;
    position += bytesRead;
    const lines = decoder.decode(buffer.subarray(0, bytesRead), { stream: true }).split("\n");
    lines[0] = rest.length < MAX_LINE_CHARS ? head(rest + lines[0], MAX_LINE_CHARS) : rest;
    rest = lines.pop() ?? "";
    yield lines.map((line) => (line.endsWith("\r") ? line.slice(0, -1) : line));
  }
  rest += decoder.decode();
  if (rest) yield [rest];
}
