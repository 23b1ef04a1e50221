import { type BelayError, badField } from "../core/errors.ts";
import type { Attachment } from "../core/message.ts";
import { decodeText, NOT_UTF8 } from "../util/decode-text.ts";
import { IMAGE_TYPES, imageTypeOf } from "../util/image-type.ts";
import { abridge, quoteName } from "../util/text.ts";
import { TEXT_TYPE } from "../util/text-type.ts";

/** A file as a client sends it. */
export interface Upload {
  name: string;
  /** If it is missing, empty or `application/octet-stream`, the bytes decide. */
  mimeType?: string;
  base64: string;
}

/** Each attachment is stored by itself, at a cost that does not depend on how short it is. */
export const MAX_ATTACHMENTS = 100;
export const MAX_NAME_CHARS = 255;

/** These say nothing about the bytes. Browsers send the last two for `.csv` and `.ts` files. */
const VAGUE_TYPES = ["", "application/octet-stream", "application/vnd.ms-excel", "video/mp2t"];
const USABLE = "Attach text, or a PNG, JPEG, GIF or WebP image";

/** Checks a file, and gives its text or its image. An error names the file, and has `field` as its field. */
export function readUpload({ name: given, mimeType = "", base64 }: Upload, field: string): Attachment {
  // A program that embeds Belay passes no schema on the way here.
  if ([given, mimeType, base64].some((value) => typeof value !== "string"))
    throw badField(field, "must be { name, mimeType, base64 }, each of them a string");
  const name = given.toWellFormed();
  const refusal = (problem: string): BelayError => badField(field, `${quoteName(name)} ${problem}`);
  const claimed = mimeType.replace(/;.*/s, "").trim().toLowerCase().replace("image/jpg", "image/jpeg");
  const isVague = VAGUE_TYPES.includes(claimed);
  if (!isVague && !TEXT_TYPE.test(claimed) && !IMAGE_TYPES.includes(claimed))
    throw refusal(`has the type ${quoteName(abridge(claimed, 100))}, which cannot be used. ${USABLE}`);
  if (base64.startsWith("data:")) throw refusal("is a data URL. Send only the base64 that follows its comma");
  const bytes = decodeBase64(base64);
  if (!bytes) throw refusal("is not valid base64");
  if (bytes.length === 0) throw refusal("is empty");

  const imageType = imageTypeOf(bytes);
  if (imageType && (isVague || imageType === claimed))
    return { name, mimeType: imageType, base64: bytes.toString("base64") };
  if (imageType) throw refusal(`is sent as ${claimed}, but its bytes are ${imageType}`);
  if (IMAGE_TYPES.includes(claimed)) throw refusal(`is sent as ${claimed}, but its bytes are not such an image`);
  if (bytes.toString("latin1", 0, 5) === "%PDF-") throw refusal(`is a PDF, which cannot be used. ${USABLE}`);
  const text = textOf(bytes);
  if (text === undefined)
    throw refusal(`${NOT_UTF8}. If it is a binary file or has NUL bytes, it cannot be used. ${USABLE}`);
  return { name, mimeType: isVague ? "text/plain" : claimed, text };
}

/** `Buffer.from` skips what it cannot read, so the digits are checked first. Line breaks and the URL alphabet are allowed. */
function decodeBase64(base64: string): Buffer | undefined {
  const digits = base64.replace(/\s+/g, "").replace(/==?$/, "");
  return /[^\w+/-]/.test(digits) || digits.length % 4 === 1 ? undefined : Buffer.from(digits, "base64");
}

function textOf(bytes: Buffer): string | undefined {
  try {
    const text = decodeText(bytes, "");
    // Binary data can be valid UTF-8. A log has few control characters, other than white space and colours.
    const start = text.slice(0, 4096).replace(/\s|\p{Cc}\[/gu, " ");
    return start.replace(/\P{Cc}/gu, "").length > start.length / 10 ? undefined : text;
  } catch {
    return undefined;
  }
}
