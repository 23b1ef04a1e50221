import type { IncomingMessage } from "node:http";
import type { z } from "zod";
import { BelayError, messageOf } from "../core/errors.ts";
import { describeIssues } from "../core/schema.ts";
import { abridge } from "../core/text.ts";

const utf8 = new TextDecoder("utf-8", { fatal: true });

/** The request's JSON; `{}` if it has no body. Past a limit it is refused as soon as that shows. */
export async function readJson(
  req: IncomingMessage,
  limits: { bodyBytes: number; jsonDepth: number },
): Promise<unknown> {
  const bytes = await readBytes(req, limits.bodyBytes);
  if (bytes.length === 0) return {};
  // Besides being clear, this keeps out the forms that any web page may post.
  if (!/^application\/([\w.-]+\+)?json\s*(;|$)/i.test(req.headers["content-type"] ?? "")) {
    throw new BelayError("unsupported_media_type", 'send JSON, with the header "Content-Type: application/json"');
  }
  if ((req.headers["content-encoding"] ?? "identity") !== "identity") {
    throw new BelayError("unsupported_media_type", "send the body uncompressed");
  }
  if (isDeeperThan(bytes, limits.jsonDepth)) {
    throw new BelayError("invalid_request", `the body nests more than ${limits.jsonDepth} deep (limits.jsonDepth)`);
  }
  try {
    return JSON.parse(utf8.decode(bytes));
  } catch (error) {
    throw new BelayError("invalid_request", `the body is not JSON in UTF-8: ${messageOf(error)}`);
  }
}

/** `value` as `schema` reads it, or an `invalid_request` that names the field. */
export function parsed<S extends z.ZodType>(schema: S, value: unknown): z.output<S> {
  const result = schema.safeParse(value, { error: (issue) => (issue.input === undefined ? "is required" : undefined) });
  if (result.success) return result.data;
  const [first] = result.error.issues;
  const field = [...(first?.path ?? []), ...(first?.code === "unrecognized_keys" ? first.keys.slice(0, 1) : [])].join(
    ".",
  );
  throw new BelayError("invalid_request", abridge(describeIssues(result.error.issues), 1000), {
    details: field ? { field: abridge(field, 200) } : {},
  });
}

function readBytes(req: IncomingMessage, limit: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const refuse = (): void =>
      reject(new BelayError("too_large", `the body may have ${limit} bytes at most (limits.bodyBytes)`));
    if (Number(req.headers["content-length"]) > limit) return refuse();
    const chunks: Buffer[] = [];
    let size = 0;
    req.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size <= limit) chunks.push(chunk);
      else if (size - chunk.length <= limit) refuse();
    });
    req.on("end", () => resolve(Buffer.concat(chunks)));
    req.on("error", () => reject(new BelayError("invalid_request", "the request ended before its body did")));
  });
}

const [QUOTE, BACKSLASH, OPEN_LIST, OPEN_OBJECT, CLOSE_LIST, CLOSE_OBJECT] = Buffer.from('"\\[{]}');

/** Judged before parsing, since deep values overflow the stack of whatever walks them later. */
function isDeeperThan(json: Buffer, limit: number): boolean {
  let depth = 0;
  let isInString = false;
  for (let at = 0; at < json.length && depth <= limit; at++) {
    const byte = json[at];
    if (byte === QUOTE) isInString = !isInString;
    else if (isInString) at += byte === BACKSLASH ? 1 : 0;
    else if (byte === OPEN_LIST || byte === OPEN_OBJECT) depth++;
    else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) depth--;
  }
  return depth > limit;
}
