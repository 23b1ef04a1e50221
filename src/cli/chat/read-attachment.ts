import { createReadStream } from "node:fs";
import { homedir } from "node:os";
import { basename } from "node:path";
import { buffer } from "node:stream/consumers";
import { BelayError, messageOf } from "../../core/errors.ts";
import { readUpload, type Upload } from "../../host/read-upload.ts";
import { formatBytes, MAX_FILE_BYTES } from "../../util/file-size.ts";

/** Reads a file or a pipe, and refuses at once what the service would refuse for its kind. */
export async function readAttachment(path: string): Promise<Upload> {
  const bytes = await buffer(createReadStream(path, { end: MAX_FILE_BYTES })).catch((error: unknown) => {
    throw new BelayError("invalid_request", `cannot attach "${path}": ${messageOf(error)}`);
  });
  if (bytes.length > MAX_FILE_BYTES)
    throw new BelayError("too_large", `cannot attach "${path}": it has over ${formatBytes(MAX_FILE_BYTES)}`);
  const upload = { name: basename(path), base64: bytes.toString("base64") };
  readUpload(upload, "attachment");
  return upload;
}

/** The path in what a person typed. A terminal quotes or escapes the path of a file that is dropped on it. */
export function typedPath(typed: string): string {
  const quoted = /^(["'])(.*)\1$/s.exec(typed)?.[2];
  return (quoted ?? typed.replace(/\\([ ()'&])/g, "$1")).replace(/^~(?=\/)/, homedir);
}
