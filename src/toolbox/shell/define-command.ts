import { z } from "zod";
import { coded } from "../../core/errors.ts";
import type { Tool, ToolContext } from "../../core/tool.ts";
import { type ArgumentsOf, defineTool, type ToolOptions } from "../../tools/define-tool.ts";
import { Deadline, untilAborted } from "../../util/abort.ts";
import { isObject, type JsonObject } from "../../util/json.ts";
import { compileSchema, type Schema } from "../../util/schema.ts";
import { abridge } from "../../util/text.ts";
import { type ProjectSettings, readOptions } from "../options.ts";
import { stepOf } from "./script.ts";
import { type Finished, policyOptions, resultOf, Shell } from "./shell.ts";
import { Template } from "./template.ts";

export interface CommandContext extends ToolContext {
  /** Runs a program under the command's policy. Each word reaches it as one argument. */
  exec(argv: readonly string[]): Promise<Finished>;
}

export type CommandDefinition<S extends Schema = Schema> = Omit<ToolOptions<S>, "timeoutMs"> & {
  name: string;
  /** The policy, as `shellTools` takes it. Without `allow`, whatever the definition names may run. */
  shell?: z.input<typeof policyOptions>;
} & (
    | {
        /** A command line or a list of words, with `{name}` for each argument. Without a `schema`, each is a string. */
        command: string | readonly string[];
        run?: undefined;
      }
    | { run(args: ArgumentsOf<S>, ctx: CommandContext): unknown; command?: undefined }
  );

/** So that the options of `shellTools` can be given as they are. */
const sharedOptions = policyOptions.extend({
  approval: z.unknown().optional(),
  backgroundTimeoutMs: z.unknown().optional(),
});

/** A fixed command, or a function that may run some, as a tool. The model gives only arguments, which no shell reads. */
export function defineCommand<S extends Schema = JsonObject>(
  definition: CommandDefinition<S>,
  settings?: ProjectSettings,
): Tool;
export function defineCommand(definition: CommandDefinition, settings: ProjectSettings = {}): Tool {
  const { shell: options = {}, command, run, ...tool } = definition;
  const shell = new Shell(settings, readOptions(sharedOptions, options, `the shell of command "${tool.name}"`));
  // The shell keeps the time.
  const timeoutMs = Infinity;
  if (run)
    return defineTool({ ...tool, timeoutMs, run: (args, ctx) => within(shell, ctx, (inner) => run(args, inner)) });

  const template = templateOf(tool.name, command, tool.schema);
  const schema = tool.schema ?? z.object(Object.fromEntries(template.names.map((name) => [name, z.string().min(1)])));
  const fill = (args: unknown, ctx: ToolContext): Promise<Finished> => shell.run(template.fill(Object(args)), ctx);
  return defineTool({ ...tool, schema, timeoutMs, run: (args, ctx) => fill(args, ctx).then(resultOf) });
}

function templateOf(name: string, command: string | readonly string[] | undefined, schema?: Schema): Template {
  try {
    if (!command?.length) throw new Error('it needs a "command" or a "run" function');
    const { properties } = schema ? compileSchema(schema).json : {};
    return new Template(command, schema && (isObject(properties) ? properties : {}));
  } catch (error) {
    throw coded(error, "invalid_tool", `command "${name}" cannot be used`);
  }
}

/** Runs a function under the shell's time-out and output cap. */
async function within(shell: Shell, outer: ToolContext, work: (ctx: CommandContext) => unknown): Promise<unknown> {
  const deadline = new Deadline(shell.timeoutMs, () => shell.late(), outer.signal);
  const ctx: CommandContext = {
    ...outer,
    signal: deadline.signal,
    exec: (argv) => shell.run([stepOf(argv)], ctx),
  };
  const result = await untilAborted(Promise.resolve(ctx).then(work), ctx.signal).finally(() => deadline.release());
  return typeof result === "string" ? abridge(result, shell.maxBytes) : result;
}
