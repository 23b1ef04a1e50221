import { isUtf8 } from "node:buffer";

// Bytes 0x80 to 0x9f of Windows-1252. Node's TextDecoder reads them as Latin-1 in some releases.
const WINDOWS_1252 = "€\x81‚ƒ„…†‡ˆ‰Š‹Œ\x8dŽ\x8f\x90‘’“”•–—˜™š›œ\x9džŸ";

/** The text of a file saved as UTF-8, UTF-16 or Windows-1252, with no byte-order mark and `\n` between lines. */
export function decodeText(bytes: Buffer): string {
  return decode(bytes)
    .replace(/^\ufeff+/, "")
    .replace(/\r*\n|\r/g, "\n");
}

function decode(bytes: Buffer): string {
  const order = utf16Order(bytes);
  if (order) {
    const units = Buffer.from(bytes.subarray(0, bytes.length & ~1));
    return (order === "big" ? units.swap16() : units).toString("utf16le");
  }
  if (isUtf8(bytes)) return bytes.toString();
  // Line by line, since a file that two editors have touched may hold both encodings.
  return bytes.toString("latin1").replace(/^\xef\xbb\xbf|[^\r\n]+/g, (line) => {
    const raw = Buffer.from(line, "latin1");
    return isUtf8(raw)
      ? raw.toString()
      : line.replace(/[\x80-\x9f]/g, (c) => WINDOWS_1252.charAt(c.charCodeAt(0) - 128));
  });
}

/** With no mark, UTF-16 shows in the zero halves of its ASCII characters. */
function utf16Order(bytes: Buffer): "little" | "big" | undefined {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return "little";
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return "big";
  const start = bytes.subarray(0, 512);
  const zeros = (parity: number): number => start.filter((byte, i) => byte === 0 && i % 2 === parity).length;
  if (zeros(0) + zeros(1) <= start.length / 16) return undefined;
  return zeros(1) > zeros(0) ? "little" : "big";
}
