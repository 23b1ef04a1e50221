import { readFileSync, writeFileSync } from "node:fs";
import { expect } from "vitest";

/** Fills each page of a SQLite file that holds `text` with zeros. */
export function damagePages(file: string, text: string) {
  const bytes = readFileSync(file);
  const pageSize = bytes.readUInt16BE(16);
  expect(bytes.includes(text)).toBe(true);
  for (let start = 0; start < bytes.length; start += pageSize) {
    const page = bytes.subarray(start, start + pageSize);
    if (page.includes(text)) page.fill(0);
  }
  writeFileSync(file, bytes);
}
