import { z } from "zod";
import { RESULTS } from "../core/ports.ts";
import { READ_RESULT } from "../core/results.ts";
import type { Tool } from "../core/tool.ts";
import { head } from "../util/text.ts";
import { defineTool } from "./define-tool.ts";

const PAGE_CHARS = 16_000;
const MAX_MATCHES = 40;
const AROUND_MATCH = 150;

/** Offered once a result of the thread has been cut. */
export const readResult: Tool = defineTool({
  name: READ_RESULT,
  description: "Reads on in a tool result that was cut, or searches all of it.",
  schema: z.object({
    id: z.string().describe("The id that is named where the result was cut."),
    offset: z.number().int().min(0).default(0).describe("The character to start at."),
    search: z.string().min(1).max(500).optional().describe("Plain text to look for, in any case."),
  }),
  readOnly: true,
  async run({ id, offset, search }, ctx) {
    const { text } = (await RESULTS.of(ctx).read(id, ["text"])) ?? {};
    if (text === undefined) throw new Error(`this thread has no cut result with the id "${id}"`);
    return search ? matches(text, search, offset) : page(text, offset);
  },
});

function page(text: string, offset: number): string {
  const shown = head(text.slice(offset), PAGE_CHARS);
  const end = offset + shown.length;
  return `${shown}\n[${end < text.length ? `Go on at offset ${end} of` : "That is the end, at"} ${text.length} characters.]`;
}

function matches(text: string, search: string, offset: number): string {
  const pattern = new RegExp(search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
  pattern.lastIndex = offset;
  const found: string[] = [];
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
    if (found.length === MAX_MATCHES)
      return `${found.join("\n")}\n[There are more. Search on from offset ${match.index}.]`;
    const before = text
      .slice(Math.max(0, match.index - AROUND_MATCH), match.index)
      .split("\n")
      .at(-1);
    const [after = ""] = text.slice(pattern.lastIndex, pattern.lastIndex + AROUND_MATCH).split("\n");
    found.push(`at ${match.index}: ${before}${match[0]}${after}`);
    pattern.lastIndex += after.length;
  }
  return found.join("\n") || `"${search}" does not occur after offset ${offset}.`;
}
