import { z } from "zod";
import type { RunContext } from "../core/context.ts";
import { ATTACHMENTS, REQUESTS, RESULTS } from "../core/ports.ts";
import { ALL_WRITES, READ_RESULT } from "../core/results.ts";
import type { Tool } from "../core/tool.ts";
import { encodeJson } from "../util/json-text.ts";
import { head } from "../util/text.ts";
import { defineTool } from "./define-tool.ts";

const PAGE_CHARS = 16_000;
const MAX_MATCHES = 40;
const AROUND_MATCH = 150;

const schema = z.object({
  id: z.string().describe("The id that is named where the result was cut."),
  offset: z.number().int().min(0).default(0).describe("The character to start at."),
  search: z.string().max(500).optional().describe("Plain text to look for, in any case."),
  jq: z
    .string()
    .max(2000)
    .optional()
    .describe("A jq filter. Its input is the result's JSON, or an array of its lines."),
});

const reader = defineTool({
  name: READ_RESULT,
  description: "Reads on in a tool result or an attached file that was cut, searches all of it, or queries it with jq.",
  schema,
  readOnly: true,
  async run({ id, offset, search, jq }, ctx) {
    if (search && jq) throw new Error("give either search or jq, not both");
    const text = await textOf(id, ctx);
    if (jq) return query(text, jq, offset, ctx.signal);
    // An offset, or the edge of a match's surroundings, may fall inside a character, and providers refuse half of one.
    return (search ? matches(text, search, offset) : page(text, offset)).toWellFormed();
  },
});

/** Reads the whole of a result, of which a request holds only the start or a summary. */
export const readResult: Tool = { ...reader, staysInRun: true };

async function textOf(id: string, ctx: RunContext): Promise<string> {
  if (id === ALL_WRITES) {
    const writes = REQUESTS.of(ctx).writes();
    return `[\n${writes.map((write) => encodeJson(write)).join(",\n")}\n]`;
  }
  const text = (await RESULTS.of(ctx).read(id, ["text"]))?.text ?? (await ATTACHMENTS.of(ctx).wholeText(id));
  if (text !== undefined) return text;
  throw new Error(`this thread has no result with the id "${id}"`);
}

function page(text: string, offset: number): string {
  const shown = head(text.slice(offset), PAGE_CHARS);
  return `${shown}\n${position(offset + shown.length, text.length)}`;
}

function position(end: number, total: number): string {
  return `[${end < total ? `Go on at offset ${end} of` : "That is the end, at"} ${total} characters.]`;
}

async function query(text: string, filter: string, offset: number, signal: AbortSignal): Promise<string> {
  const { runJq } = await import("./jq.ts");
  const { part, total } = await runJq(text, { filter, offset, length: PAGE_CHARS }, signal);
  if (total === 0) return "The filter gave no output.";
  return offset === 0 && total <= PAGE_CHARS ? part : `${part}\n${position(offset + PAGE_CHARS, total)}`;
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
