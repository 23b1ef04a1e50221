import { z } from "zod";
import type { Retriever } from "../../core/retriever.ts";
import type { Tool } from "../../core/tool.ts";
import { defineTool } from "../../tools/define-tool.ts";
import { abridge } from "../../util/text.ts";
import { readOptions, word } from "../options.ts";

const retrieverToolOptions = z.strictObject({
  name: word,
  description: word,
  retriever: z.custom<Retriever>((given) => typeof Object(given).retrieve === "function", "needs a retrieve method"),
  maxPassages: z.int().min(1).default(3),
});

const PASSAGE_CHARS = 4000;

/** A tool that searches documents. Each passage comes with a `source`, such as `disk.md:12`, for the answer to cite. */
export function retrieverTool(options: z.input<typeof retrieverToolOptions>): Tool {
  const { name, description, retriever, maxPassages } = readOptions(retrieverToolOptions, options, "retrieverTool");
  return defineTool({
    name,
    description,
    schema: z.object({ query: z.string().min(1).describe("A few words that the passage is likely to hold.") }),
    readOnly: true,
    async run({ query }, ctx) {
      const found = await retriever.retrieve({ text: query, limit: maxPassages }, ctx);
      const passages = found.slice(0, maxPassages).map(({ source, line, title, text }) => ({
        source: line === undefined ? source : `${source}:${line}`,
        title,
        text: abridge(text, PASSAGE_CHARS),
      }));
      return passages.length > 0 ? { passages } : "No passage was found.";
    },
  });
}
