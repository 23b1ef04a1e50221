import { folderRetriever } from "belay/tools";
import { expect, it } from "vitest";
import { passagesOf } from "../../src/toolbox/documents/passages.ts";
import { projectFolder } from "../service.ts";

const DOCS = {
  "docs/disk.md": "# Disk\n\n## Full\n\nDelete old indices.\n\n## Slow\n\nCheck the volume.",
  "docs/net/dns.txt": "Flush the resolver.",
  "docs/.drafts/disk.md": "Delete everything.",
  "docs/delete.sh": "delete",
};

function retriever(files = DOCS) {
  const { dir, write } = projectFolder(files);
  const found = folderRetriever({ dir }, { folder: "docs" });
  const gaps = [];
  const ctx = { signal: new AbortController().signal, reportGap: ({ reason }) => gaps.push(reason) };
  return { write, gaps, find: (text, embed) => found.retrieve({ text, limit: 2, embed }, ctx) };
}

it("finds passages by their words and headings, with their place", async () => {
  const { find } = retriever();
  expect(await find("What should I be deleting?")).toEqual([
    { source: "disk.md", line: 5, title: "Disk > Full", text: "Delete old indices." },
  ]);
  expect(await find("slow disk")).toMatchObject([{ line: 9 }, { line: 5 }]);
  expect(await find("what is the kafka")).toEqual([]);
});

it("finds by meaning too, and embeds again only what an edit changed", async () => {
  const embedded = [];
  const embed = async (texts) => {
    embedded.push(...texts);
    return texts.map((text) => (/resolver|lookup/.test(text) ? [1, 0] : [0, 1]));
  };
  const { find, write } = retriever();
  expect(await find("lookup", embed)).toMatchObject([{ source: "net/dns.txt" }]);
  embedded.length = 0;
  write("docs/net/dns.txt", "Restart the resolver.");
  await expect.poll(async () => (await find("lookup", embed))[0].text, { interval: 200 }).toBe("Restart the resolver.");
  expect(embedded.filter((text) => text !== "lookup")).toEqual(["Restart the resolver."]);
});

it("falls back on keywords when embedding fails, and names what it did not search", async () => {
  const { find, gaps } = retriever({ ...DOCS, "docs/dump.txt": "\0" });
  expect(await find("resolver", () => Promise.reject(new Error("no quota")))).toHaveLength(1);
  expect(gaps).toEqual([
    'not searched: "dump.txt" is not UTF-8 text; save it as UTF-8',
    "the documents were searched by keyword only: no quota",
  ]);
});

it("bounds passages, loses no text, and sees no heading in code", () => {
  const body = `\`\`\`sh\n# comment\n\`\`\`\n\n${"A sentence.\n\n".repeat(400)}${"x".repeat(5000)}`;
  const passages = passagesOf("a.md", `# Top\n${body}`);
  expect(new Set(passages.map(({ title }) => title))).toEqual(new Set(["Top"]));
  expect(Math.max(...passages.map(({ text }) => text.length))).toBe(2000);
  expect(
    passages
      .map(({ text }) => text)
      .join("")
      .replace(/\s/g, ""),
  ).toBe(body.replace(/\s/g, ""));
});
