import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import { BelayError } from "../core/errors.ts";

/** What is said of a file in any other encoding, after its name. Its bytes cannot tell one code page from another. */
export const NOT_UTF8 = "is not UTF-8 text; save it as UTF-8";

/**
 * Decodes one file that begins with `start`, whole or piece by piece. It reads UTF-8, and UTF-16 with a byte-order
 * mark. For anything else it throws an error that begins with `name`.
 */
export function decoderFor(start: Uint8Array, name: string): (bytes: Uint8Array, hasMore?: boolean) => string {
  const decoder = new TextDecoder(getBOMEncoding(start) ?? "utf-8", { fatal: true });
  return (bytes, hasMore = false) => {
    try {
      return decoder.decode(bytes, { stream: hasMore });
    } catch {
      throw notUtf8(name);
    }
  };
}

/** The text of a whole file, with no byte-order mark and with `\n` between its lines. */
export function decodeText(bytes: Uint8Array, name: string): string {
  const text = decoderFor(bytes, name)(bytes);
  // UTF-16 with no mark can be valid UTF-8, in which every other character is a NUL.
  if (text.includes("\0")) throw notUtf8(name);
  return text.replace(/^\ufeff+/, "").replace(/\r*\n|\r/g, "\n");
}

function notUtf8(name: string): BelayError {
  return new BelayError("invalid_config", `${name} ${NOT_UTF8}`);
}
