import { toolResult } from "../../tools/define-tool.ts";
import { contentOf, linesOf } from "./content.ts";
import type { Folder } from "./folder.ts";
import { LimitedLines } from "./limited-lines.ts";

const MAX_IMAGE_BYTES = 5 * 1024 * 1024;

/** A tool's result for a file: an image, or some lines of text and where to go on. */
export function readForModel(
  folder: Folder,
  { path, offset = 1, limit = 2000 }: { path: string; offset?: number; limit?: number },
  signal: AbortSignal,
): Promise<unknown> {
  return folder.read(path, async (file, { size }) => {
    const content = await contentOf(file);
    if (content.kind === "binary")
      throw new Error(`"${path}" is neither text nor an image; it has ${size} bytes. If it is text, save it as UTF-8`);
    if (content.kind === "image") {
      if (size > MAX_IMAGE_BYTES) throw new Error(`"${path}" has ${size} bytes; an image may have ${MAX_IMAGE_BYTES}`);
      const { mimeType } = content;
      const { buffer } = await file.read(Buffer.alloc(size), 0, size, 0);
      const images = [{ mimeType, base64: buffer.toString("base64") }];
      return toolResult({ text: `[Image: ${path}, ${mimeType}, ${size} bytes]`, images });
    }

    const shown = new LimitedLines(limit);
    let number = 0;
    for await (const lines of linesOf(file, { ...content, path }, signal)) {
      for (const line of lines) {
        if (++number >= offset && !shown.add(line))
          return shown.text("", [`There is more. Go on at offset ${number}.`]);
      }
    }
    return shown.text(number === 0 ? "[The file is empty.]" : `[The file has only ${number} lines.]`);
  });
}
