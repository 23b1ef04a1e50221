import { z } from "zod";
import { jsonObject, names, optionalText, text } from "./fields.ts";
import { gapSchema } from "./gap.ts";

export const expertSummarySchema = z.object({
  name: text,
  description: text,
  nickname: optionalText,
  role: optionalText,
  icon: optionalText,
  tag: optionalText,
  categories: names,
  mcpServers: names,
});
export type ExpertSummary = z.infer<typeof expertSummarySchema>;

const tool = z.object({
  name: text,
  description: text,
  parameters: jsonObject,
  server: optionalText,
  tags: names.optional(),
  kind: z.enum(["local", "mcp", "agent", "skill"]),
  readOnly: z.boolean().optional(),
  approval: z.enum(["always", "sometimes", "never"]).describe("Whether a person must approve a call."),
});

const edge = z.object({ from: text, to: text, conditional: z.boolean().describe("It is chosen at run time.") });

export const expertDetailSchema = expertSummarySchema.extend({
  tools: z.array(tool),
  gaps: z.array(gapSchema).describe("Why tools may be missing from the list."),
  graph: text.describe("A Mermaid flowchart."),
  outline: z.object({ nodes: names, edges: z.array(edge) }).describe("The same graph as JSON."),
});
export type ExpertDetail = z.infer<typeof expertDetailSchema>;

/** A graph's shape as JSON. Its first node is `START`, and its last is `END`. */
export type GraphOutline = ExpertDetail["outline"];
