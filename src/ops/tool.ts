import type { CallToolResult, McpServer, ToolAnnotations } from "@modelcontextprotocol/server";
import { z } from "zod";
import { hasCode } from "../core/errors.ts";
import { OUTCOME_UNKNOWN, PARTIAL, TOOL_NAMES } from "../core/tool.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { decodeJson, encodeJson } from "../util/json-text.ts";
import { abridge } from "../util/text.ts";

/** Makes a result ready for the server's transport. */
export type PrepareResult = (result: CallToolResult) => CallToolResult;

/** Adds one tool to a server. */
export type OpsTool = (server: McpServer, prepare: PrepareResult) => void;

/** Gives the name under which the model has another tool of this server, such as `logs__os_tasks` for `os.tasks`. */
export type ToolNamer = (name: string) => string;

/** `partial` says what the data lacks, if anything. The model reads it first, and the reply gets a gap. */
export type OpsResult = JsonObject & { partial?: string };

interface Definition<Shape extends z.ZodRawShape> {
  name: string;
  description: string;
  input: Shape;
  /** Only for a tool that changes something; the others are marked read-only. */
  effects?: Pick<ToolAnnotations, "destructiveHint" | "idempotentHint">;
  /** What it throws reaches the client as the tool's error. */
  run(
    input: z.output<z.ZodObject<Shape, z.core.$strict>>,
    signal: AbortSignal,
    toolName: ToolNamer,
  ): Promise<OpsResult>;
}

/** The longest JSON of a result, in UTF-16 units. */
export const MAX_RESULT_LENGTH = 32_000;
/** An object keeps at least this many fields, however much of the result is cut. */
const MIN_FIELDS = 20;
const MAX_PARTIAL_LENGTH = 600;

/** `value` with at most `size` items in each list, and texts and maps cut to match. */
function prune(value: unknown, size: number): unknown {
  if (typeof value === "string") return abridge(value, Math.max(200, size * 20));
  if (Array.isArray(value)) return value.slice(0, size).map((item) => prune(item, size));
  if (!isObject(value)) return value;
  const fields = Object.entries(value).slice(0, Math.max(MIN_FIELDS, size));
  return Object.fromEntries(fields.map(([name, item]) => [name, prune(item, size)]));
}

function toResult({ partial: lacking, ...whole }: OpsResult): CallToolResult {
  let partial = lacking ? abridge(lacking, MAX_PARTIAL_LENGTH) : undefined;
  const notes = partial ? { partial } : {};
  let text = encodeJson({ ...notes, ...whole });
  for (let size = 256; text.length > MAX_RESULT_LENGTH; size >>= 1) {
    if (size === 0) throw new Error("The result is too large to show, even in part. Ask for less.");
    const truncated = "Long lists and texts were cut to fit. Ask for less to see them whole.";
    text = encodeJson(Object.assign({ ...notes, truncated }, prune(whole, size)));
    partial ??= truncated;
  }
  return {
    content: [{ type: "text", text }],
    structuredContent: decodeJson(text),
    ...(partial && { _meta: { [PARTIAL]: partial } }),
  };
}

/** Only Belay says what it calls the tools. Any other client gets the server's own names. */
function toolNamer(names: unknown): ToolNamer {
  return (name) => (isObject(names) && typeof names[name] === "string" ? names[name] : name);
}

/** A tool that refuses unknown arguments, and gives a bounded result both as data and as JSON text. */
export function opsTool<Shape extends z.ZodRawShape>(definition: Definition<Shape>): OpsTool {
  const { name, description, input, effects, run } = definition;
  const inputSchema: z.ZodType<Parameters<typeof run>[0]> = z.strictObject(input);
  const annotations = { readOnlyHint: !effects, openWorldHint: false, ...effects };
  return (server, prepare) => {
    server.registerTool(name, { description, inputSchema, annotations }, (values, ctx) =>
      run(values, ctx.mcpReq.signal, toolNamer(ctx.mcpReq._meta?.[TOOL_NAMES]))
        .then(toResult, toUnknownOutcome)
        .then(prepare),
    );
  };
}

/** Marks a write that may have taken effect. The SDK turns any other error into a result by itself. */
function toUnknownOutcome(error: unknown): CallToolResult {
  if (!hasCode(error, "tool_may_have_run")) throw error;
  return { isError: true, content: [{ type: "text", text: error.message }], _meta: { [OUTCOME_UNKNOWN]: true } };
}

/** The argument that bounds a list. */
export function limit(byDefault: number, max = 200): z.ZodDefault<z.ZodInt> {
  return z.int().min(1).max(max).default(byDefault).describe("How many to list at most.");
}

/** The first of `items` under `name`, and how many there are in all. */
export function listing(name: string, items: readonly unknown[], max: number): JsonObject {
  return { total: items.length, [name]: items.slice(0, max) };
}

/** `part` of `whole`, from 0 to 100, to one decimal place. */
export function percent(part: number, whole: number): number {
  return whole > 0 ? Math.round((part / whole) * 1000) / 10 : 0;
}
