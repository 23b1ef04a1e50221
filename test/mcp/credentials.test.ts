import { join } from "node:path";
import { expect, it } from "vitest";
import { folder } from "../config/folder.ts";
import { connect } from "./harness.ts";
import { serve } from "./servers.ts";

const utf16 = (text: string) => Buffer.from(text, "utf16le");

it.each([
  ["UTF-8 with a mark", Buffer.from("\ufeffabc.123\r\n")],
  ["UTF-16", utf16("\ufeffabc.123\r\n")],
  ["big-endian UTF-16", utf16("\ufeffabc.123\r\n").swap16()],
  ["UTF-16 after the word Bearer", utf16("\ufeffBearer abc.123")],
])("reads a token in %s, from a file or a command", async (_encoding, bytes) => {
  const file = join(folder({ token: bytes }), "token");
  const command = [process.execPath, "-e", "process.stdout.write(fs.readFileSync(process.argv[1]))", file];
  for (const source of [{ file }, { command }]) {
    const seen = new Set();
    const server = await serve("http", ({ headers }) => !!seen.add(headers.authorization));
    await connect({ ...server.entry, auth: { type: "bearer", ...source } }).names();
    expect([...seen]).toEqual(["Bearer abc.123"]);
  }
});
