import type { RunContext } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { RefreshRequest, Tool } from "../core/tool.ts";
import type { JsonObject } from "../util/json.ts";

/**
 * The tools of an expert's MCP servers for one caller, with that caller's context bound in. Get one from
 * `MCPRuntime.getToolkit`. Its tools follow a connection that is renewed, but its list of them does not change.
 */
export class McpToolkit {
  readonly tenant: string;
  readonly user: string;
  /** The values of the parameters that the model neither sees nor sets, besides those of a server's `inject`. */
  readonly values: Readonly<JsonObject>;
  /** These tools refuse to run for anyone but this tenant and user. */
  readonly tools: readonly Tool[];
  /** Renews the caller's connections, as `MCPRuntime.refresh` does. */
  readonly refresh: (request?: RefreshRequest) => Promise<void>;

  /** @internal */
  constructor(ctx: RunContext, values: JsonObject, tools: readonly Tool[], refresh: McpToolkit["refresh"]) {
    this.tenant = ctx.tenant;
    this.user = ctx.user;
    this.values = values;
    this.tools = tools.map((tool) => this.#forOwnerOnly(tool));
    this.refresh = (request) => refresh({ ...request, ctx });
  }

  /** With `refresh`, this lets a toolkit be given to `makeResilientToolsNode` as it is. */
  readonly getTools = (): readonly Tool[] => this.tools;

  /** The tool that the model knows by this name, such as `logs__search`. */
  get(name: string): Tool | undefined {
    return this.tools.find((tool) => tool.name === name);
  }

  /** An expert serves all callers, so a toolkit that it keeps must not lend one caller's values to the next. */
  #forOwnerOnly(tool: Tool): Tool {
    return {
      ...tool,
      call: async (args, ctx) => {
        if (ctx.tenant === this.tenant && ctx.user === this.user) return tool.call(args, ctx);
        throw new BelayError(
          "tool_not_run",
          "its toolkit was made for another caller; call getToolkit(ctx) in each run",
        );
      },
    };
  }
}
