import { textFilesOf } from "../core/attachments.ts";
import type { RunContext } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { Message } from "../core/message.ts";
import { EXTRA_TOOLS, REQUESTS, RESULTS } from "../core/ports.ts";
import { READ_RESULT } from "../core/results.ts";
import type { Tool, ToolSource } from "../core/tool.ts";
import { readResult } from "./read-result.ts";
import { FIND_TOOLS, findTools, mostRelevant } from "./tool-search.ts";

/** The tools of one step. If two have the same name, the later one counts, so an `invoke` can replace an expert's. */
export class Toolset {
  readonly #byName: Map<string, Tool>;

  private constructor(
    tools: readonly Tool[],
    private readonly ctx: RunContext,
  ) {
    this.#byName = new Map(tools.map((tool) => [tool.name, tool]));
  }

  static async of(source: ToolSource, ctx: RunContext): Promise<Toolset> {
    return new Toolset(await flatten([source, EXTRA_TOOLS.of(ctx)], ctx), ctx);
  }

  get all(): Tool[] {
    return [...this.#byName.values()];
  }

  find(name: string): Tool | undefined {
    const own = this.#byName.get(name);
    if (own) return own;
    return name === READ_RESULT ? readResult : name === FIND_TOOLS ? findTools(this.all) : undefined;
  }

  /**
   * Gives at most `max` tools for the model. If there are more, it gets the likeliest ones and a tool to search the
   * rest. With `keepsPrefix`, the list changes as seldom as it can, because any change costs a provider's prompt cache.
   */
  async offer(messages: readonly Message[], max: number, keepsPrefix = false): Promise<Tool[]> {
    const { all, ctx } = this;
    // The reader is offered before it is needed, unless it would take the last place that a tool could have had.
    const isEarly = keepsPrefix && all.length > 0 && all.length !== max && max > 2;
    const hasReader =
      (isEarly || RESULTS.of(ctx).hasCutResults() || this.#hasUnseenText(messages)) && !this.#byName.has(READ_RESULT);
    const reader = hasReader ? [readResult] : [];
    if (all.length + reader.length <= max) return [...all, ...reader];
    const others = all.filter(({ name }) => name !== FIND_TOOLS);
    const helpers = [this.#byName.get(FIND_TOOLS) ?? findTools(all), ...reader].slice(0, max);
    const { chosen, needed } = await mostRelevant(others, messages, max - helpers.length);
    return [...(keepsPrefix ? await this.#sameAsBefore(chosen, needed) : chosen), ...helpers];
  }

  /** Whether the model may need to read an attached text: it was cut, or a summary may have taken its place. */
  #hasUnseenText(messages: readonly Message[]): boolean {
    const isSummarised = REQUESTS.of(this.ctx).summaries.size > 0;
    return messages.some(
      (message) => message.role === "user" && (message.truncated || (isSummarised && textFilesOf(message).length > 0)),
    );
  }

  /** Gives the tools that were chosen last time, if they are all still there and include those that are `needed` now. */
  async #sameAsBefore(chosen: Tool[], needed: readonly Tool[]): Promise<Tool[]> {
    const { expert } = this.ctx;
    const journal = REQUESTS.of(this.ctx);
    const before = journal.offeredTools.get(expert)?.flatMap((name) => this.#byName.get(name) ?? []);
    if (before?.length === chosen.length && needed.every((tool) => before.includes(tool))) return before;
    await journal.record({ type: "tools.offered", expert, names: chosen.map(({ name }) => name) });
    return chosen;
  }
}

export async function flatten(source: ToolSource, ctx: RunContext): Promise<Tool[]> {
  if (typeof source === "function") {
    const made = await source(ctx);
    if (typeof made === "object" || typeof made === "function") return flatten(made, ctx);
    throw new BelayError(
      "invalid_tool",
      `"${source.name}" must return tools; to make a tool of it, use functionTool()`,
    );
  }
  if (!isList(source)) return [checked(source)];
  if (source.every(isTool)) return [...source];
  return (await Promise.all(source.map((item) => flatten(item, ctx)))).flat();
}

/** Throws for anything that is neither a tool nor a source of tools. A function is checked only when it is called. */
export function checkTools(source: ToolSource): void {
  if (isList(source)) source.forEach(checkTools);
  else if (typeof source !== "function") checked(source);
}

function isList(source: ToolSource): source is readonly ToolSource[] {
  return Array.isArray(source);
}

function isTool(source: ToolSource): source is Tool {
  return typeof source === "object" && source !== null && "call" in source && "parse" in source;
}

function checked(source: Tool): Tool {
  if (isTool(source)) return source;
  throw new BelayError(
    "invalid_tool",
    `${JSON.stringify(source)} is not a tool: make one with defineTool, or import it from "belay/tools"`,
  );
}
