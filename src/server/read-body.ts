import express, { type Request, type Response } from "express";
import { BelayError } from "../core/errors.ts";
import { tooDeep, tooLarge } from "./body.ts";

interface Limits {
  bodyBytes: number;
  jsonDepth: number;
}

/** The bytes of the request's JSON, or `{}` if it has no body. */
export async function readBody(req: Request, res: Response, limits: Limits): Promise<Buffer> {
  const bytes = await readBytes(req, res, limits);
  if (bytes.length === 0) return Buffer.from("{}");
  // Any web page may post a form to any address, but it cannot send this type without the server's consent.
  if (/^application\/([\w.-]+\+)?json\s*(;|$)/i.test(req.headers["content-type"] ?? "")) return bytes;
  throw new BelayError("unsupported_media_type", 'send JSON, with the header "Content-Type: application/json"');
}

/** This uses `express.raw`, because `express.json` would round long integers and accept text that is not UTF-8. */
export async function readBytes(req: Request, res: Response, { bodyBytes, jsonDepth }: Limits): Promise<Buffer> {
  // Express would refuse this too, but only after it had received the whole body.
  if (Number(req.headers["content-length"]) > bodyBytes) throw tooLarge(bodyBytes);
  if ((req.headers["content-encoding"] ?? "identity") !== "identity") {
    throw new BelayError("unsupported_media_type", "send the body uncompressed");
  }
  const read = express.raw({ type: () => true, limit: bodyBytes });
  const failure = await new Promise<unknown>((resolve) => read(req, res, resolve));
  if (Object(failure).status === 413) throw tooLarge(bodyBytes);
  // Express skips the body of a client that has disconnected, and that must not pass for an empty body.
  if (failure || (!req.readableEnded && !req.socket.readable)) {
    throw new BelayError("invalid_request", "the request ended before its body did");
  }

  const bytes = bytesOf(req, jsonDepth);
  // The request lives as long as its run is streamed, and need not keep a second copy of a large body.
  if (req.body === bytes) req.body = undefined;
  if (bytes.length > bodyBytes) throw tooLarge(bodyBytes);
  return bytes;
}

/** The application that mounts `belay.handler` may have parsed the body. It becomes bytes again, to meet the same checks. */
function bytesOf({ body, readableDidRead }: Request, jsonDepth: number): Buffer {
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
