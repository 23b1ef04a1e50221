import type { RunContext } from "../core/context.ts";
import { effectsOf, Instruction } from "../core/control.ts";
import { BelayError, messageOf } from "../core/errors.ts";
import { type Approval, TOOL_NAME, type Tool, type ToolContext, type ToolResult } from "../core/tool.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import { compileSchema, type Infer, type Schema } from "../util/schema.ts";
import { refuseUnknownKeys } from "../util/suggest.ts";

export type ArgumentsOf<S> = Infer<S, JsonObject>;

type Demand = boolean | Approval | undefined;

export interface ToolOptions<S extends Schema = Schema> {
  description: string;
  /** The schema of the arguments. Without one, the tool takes none. */
  schema?: S;
  tags?: readonly string[];
  /** It changes nothing, so it is retried after a time-out or a crash. */
  readOnly?: boolean;
  /** It changes something, but a second call with the same arguments does no harm. */
  safe?: boolean;
  /** Whether a person must approve a call first. */
  approval?: Demand | ((args: ArgumentsOf<S>, ctx: RunContext) => Demand | Promise<Demand>);
  /** The time-out of each attempt, 60 s by default. `ctx.progress` extends it, up to ten times. */
  timeoutMs?: number;
  retries?: number;
}

/**
 * A string is the model's text. Any other value is the caller's `data`, and the model gets it as JSON. For more control
 * return `toolResult(…)`, or a `Command` to steer the graph. What it throws is given to the model as an `error`.
 */
export type ToolFunction<S = Schema> = (args: ArgumentsOf<S>, ctx: ToolContext) => unknown;

export interface ToolDefinition<S extends Schema = Schema> extends ToolOptions<S> {
  name: string;
  run: ToolFunction<S>;
}

const OPTIONS = "name description schema run tags readOnly safe approval timeoutMs retries".split(" ");

class Explicit {
  constructor(readonly result: ToolResult) {}
}

/** Lets a tool give one result to the model (`text`, `images`) and another to the caller (`data`). */
export function toolResult(result: Pick<ToolResult, "text" | "data" | "images"> & { isError?: boolean }): unknown {
  const { isError, ...rest } = result;
  return new Explicit({ ...rest, outcome: isError ? "error" : "ok" });
}

/** A local tool. It counts as a write unless it says `readOnly` or `safe`, and asks for approval only if it says so. */
export function defineTool<S extends Schema = JsonObject>(definition: ToolDefinition<S>): Tool;
export function defineTool(definition: ToolDefinition): Tool {
  const { name, description, schema = { type: "object", properties: {} }, run, approval } = definition;
  const { tags, readOnly, safe, timeoutMs, retries } = definition;
  if (!TOOL_NAME.test(name ?? "")) {
    throw new BelayError("invalid_tool", `"${name}" cannot be a tool's name: use 1 to 64 letters, digits, "_" or "-"`);
  }
  refuseUnknownKeys(definition, OPTIONS, `tool "${name}"`, "invalid_tool");
  if (typeof run !== "function") throw new BelayError("invalid_tool", `tool "${name}" needs a "run" function`);
  const { json: parameters, check: parse } = compileSchema(schema);
  if (parameters.type !== undefined && parameters.type !== "object") {
    throw new BelayError("invalid_tool", `the schema of tool "${name}" must describe an object of named arguments`);
  }
  return {
    kind: "local",
    name,
    description,
    parameters,
    parse,
    tags,
    readOnly,
    safe,
    timeoutMs,
    retries,
    asksApproval: typeof approval === "function" ? "sometimes" : approval ? "always" : "never",
    async approval(args, ctx) {
      const demand = typeof approval === "function" ? await approval(args, ctx) : approval;
      return demand === true ? {} : demand || undefined;
    },
    call: async (args, ctx) => resultOf(await run(args, ctx), ctx),
  };
}

/** A tool that is named after its function. */
export function functionTool<S extends Schema = JsonObject>(
  run: ToolFunction<NoInfer<S>>,
  options: ToolOptions<S> & { name?: string },
): Tool {
  const { name = run.name } = options;
  if (!name) throw new BelayError("invalid_tool", 'functionTool needs a function that has a name, or a "name" option');
  return defineTool({ ...options, name, run });
}

/** Several tools, each named after its key. */
export function createTools<Schemas extends Record<string, unknown>>(
  definitions: {
    [Name in keyof Schemas]: { schema?: Schemas[Name] } & Omit<
      ToolDefinition<Schemas[Name] extends Schema ? Schemas[Name] : JsonObject>,
      "name" | "schema"
    >;
  },
): Tool[];
export function createTools(definitions: Record<string, Omit<ToolDefinition, "name">>): Tool[] {
  return Object.entries(definitions).map(([name, definition]) => defineTool({ ...definition, name }));
}

function resultOf(returned: unknown, ctx: ToolContext): ToolResult {
  if (returned instanceof Explicit) return returned.result;
  if (typeof returned === "string") return { text: returned };
  if (returned instanceof Instruction) {
    const { updates, jump } = effectsOf(returned);
    let text = "Done.";
    for (const { messages, ...rest } of updates.filter(isObject)) {
      // A message for this very call is its result, as in LangGraph.
      const all = [messages ?? []].flat();
      const own = all.filter(isObject).find(({ toolCallId }) => toolCallId === ctx.callId);
      if (own) text = String(own.content);
      ctx.update(messages === undefined ? rest : { ...rest, messages: all.filter((message) => message !== own) });
    }
    return { text, jump };
  }
  try {
    return { text: encodeJson(returned) ?? "", data: returned };
  } catch (error) {
    // The limit on depth is applied to every tool's `data` in one place, which names it.
    if (error instanceof RangeError) return { text: "", data: returned };
    // The work is done, so this must not read as a failure that invites another try.
    return { text: `The tool finished, but its result cannot be shown as JSON: ${messageOf(error)}` };
  }
}
