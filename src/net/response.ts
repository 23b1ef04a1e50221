import { pipeline, type Readable, type Transform } from "node:stream";
import { createBrotliDecompress, createUnzip, type Zlib } from "node:zlib";

export interface HttpResponse {
  status: number;
  /** Names are in lower case. A header that came more than once has its first value. */
  headers: Record<string, string>;
  /** Every `Set-Cookie` header, if there are any. */
  setCookies?: readonly string[];
  /** The bytes as they came, not decompressed. Destroying the stream before its end closes the connection. */
  body: Readable;
}

/** The `accept-encoding` header for a request whose response `readBody` will read. */
export const ACCEPT_ENCODING = "gzip, br";

const DECODERS = new Map<string, () => Transform & Zlib>([
  ["gzip", createUnzip],
  ["deflate", createUnzip],
  ["br", createBrotliDecompress],
]);

export function isOk({ status }: HttpResponse): boolean {
  return status >= 200 && status < 300;
}

/** The body, decompressed as it comes. */
export function decompressed(response: HttpResponse): Readable {
  const decoder = decoderOf(response);
  return decoder ? pipeline(response.body, decoder, () => {}) : response.body;
}

function decoderOf({ headers }: HttpResponse): (Transform & Zlib) | undefined {
  return DECODERS.get(headers["content-encoding"]?.toLowerCase() ?? "")?.();
}

/** Reads and decompresses a body. `maxBytes` counts the decompressed bytes, and what lies beyond it is never read. */
export async function readBody(
  response: HttpResponse,
  maxBytes: number,
): Promise<{ bytes: Buffer; truncated: boolean }> {
  const decoder = decoderOf(response);
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of decoder ? pipeline(response.body, decoder, () => {}) : response.body) {
      chunks.push(chunk);
      size += chunk.length;
      if (size > maxBytes) break;
    }
  } catch (error) {
    // A response with no body, such as a redirect, may still name an encoding.
    if (Object(error).code !== "Z_BUF_ERROR" || decoder?.bytesWritten !== 0) throw error;
  }
  return { bytes: Buffer.concat(chunks, Math.min(size, maxBytes)), truncated: size > maxBytes };
}
