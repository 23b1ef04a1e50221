import { TEXT_TYPE } from "../util/text-type.ts";

/** A function takes only so many arguments. This is a multiple of three, so that the pieces' base64 can be joined. */
const PIECE_BYTES = 3 * 8192;

/** Turns a file, such as one from an `<input type="file">`, into an entry of a chat's `attachments`. */
export async function attachmentOf(file: {
  name: string;
  type: string;
  arrayBuffer(): Promise<ArrayBuffer>;
}): Promise<{ name: string; mimeType: string; base64: string }> {
  const bytes = new Uint8Array(await file.arrayBuffer());
  let base64 = "";
  for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
    base64 += btoa(String.fromCharCode(...bytes.subarray(at, at + PIECE_BYTES)));
  }
  // A browser guesses the type from the name. It calls `app.rb` an application, and a PNG named `.jpg` a JPEG, and the
  // service would refuse both. With no type, the service goes by the bytes.
  return { name: file.name, mimeType: TEXT_TYPE.test(file.type) ? file.type : "", base64 };
}
