import type { Request } from "express";
import { BelayError } from "../core/errors.ts";
import { tooDeep, tooLarge } from "./body.ts";

interface Limits {
  bodyBytes: number;
  jsonDepth: number;
}

/** The bytes of the request's JSON; those of `{}` if it has no body. Past the limit it is refused as soon as that shows. */
export async function readBody(req: Request, limits: Limits): Promise<Buffer> {
  if (Number(req.headers["content-length"]) > limits.bodyBytes) throw tooLarge(limits.bodyBytes);
  const bytes = req.readableEnded ? alreadyRead(req, limits) : await readBytes(req, limits.bodyBytes);
  if (bytes.length > limits.bodyBytes) throw tooLarge(limits.bodyBytes);
  if (bytes.length === 0) return Buffer.from("{}");
  // Besides being clear, this keeps out the forms that any web page may post.
  if (!/^application\/([\w.-]+\+)?json\s*(;|$)/i.test(req.headers["content-type"] ?? "")) {
    throw new BelayError("unsupported_media_type", 'send JSON, with the header "Content-Type: application/json"');
  }
  if ((req.headers["content-encoding"] ?? "identity") !== "identity") {
    throw new BelayError("unsupported_media_type", "send the body uncompressed");
  }
  return bytes;
}

/** Express's own readers are not used, since they answer a body that is too large only once all of it has arrived. */
function readBytes(req: Request, limit: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    req.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size <= limit) chunks.push(chunk);
      else if (size - chunk.length <= limit) reject(tooLarge(limit));
    });
    req.on("end", () => resolve(Buffer.concat(chunks.splice(0))));
    req.on("error", () => reject(new BelayError("invalid_request", "the request ended before its body did")));
  });
}

/** A body that the application around `belay.handler` has read, as bytes again, so that it meets the same checks. */
function alreadyRead({ body, readableDidRead }: Request, { jsonDepth }: Limits): Buffer {
  if (!readableDidRead) return Buffer.alloc(0);
  if (body === undefined) {
    throw new BelayError("internal", "the body was read and not kept; mount belay.handler before whatever reads it");
  }
  if (Buffer.isBuffer(body)) return body;
  if (typeof body === "string") return Buffer.from(body);
  checkParsedValue(body, jsonDepth);
  return Buffer.from(JSON.stringify(body));
}

/** Refuses a value that is too deep to be written as JSON again, or that has lost digits in being parsed. */
function checkParsedValue(value: unknown, jsonDepth: number, depth = 1): void {
  if (Number.isInteger(value) && !Number.isSafeInteger(value)) {
    throw new BelayError(
      "invalid_request",
      `the body has an integer near ${value}, which express.json() may have rounded; send it as a string, or mount belay.handler before express.json()`,
    );
  }
  if (typeof value !== "object" || value === null) return;
  if (depth > jsonDepth) throw tooDeep(jsonDepth);
  for (const item of Object.values(value)) checkParsedValue(item, jsonDepth, depth + 1);
}
