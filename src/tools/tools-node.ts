import type { RunContext } from "../core/context.ts";
import { Command } from "../core/control.ts";
import { BelayError } from "../core/errors.ts";
import { fingerprint } from "../core/json.ts";
import { type Message, openCalls } from "../core/message.ts";
import { toolMessages } from "../core/results.ts";
import { unloggedCalls } from "../core/runtime.ts";
import { settleAll } from "../core/settle.ts";
import type { ToolSource } from "../core/tool.ts";
import { runCall } from "./run-call.ts";
import type { Refresh } from "./send.ts";
import { Toolset } from "./toolset.ts";

const MAX_PARALLEL_CALLS = 64;

const NOT_LOGGED =
  "the tools node was given a model's calls before they were logged, so a crash or a pause could send them twice: " +
  "ask the model in a node of its own, or inside ctx.once";

export interface ToolsNodeOptions {
  getTools: ToolSource;
  /** Renews a connection after a failure that this can help with, such as an expired token. */
  refresh?: Refresh;
}

/** A node that runs the open calls of the last assistant message, each on its own, and adds one result for each. */
export function makeResilientToolsNode(
  options: ToolsNodeOptions,
): (state: { readonly messages: readonly Message[] }, ctx: RunContext) => Promise<Command>;
export function makeResilientToolsNode({ getTools, refresh }: ToolsNodeOptions): unknown {
  return async (state: { readonly messages: readonly Message[] }, ctx: RunContext): Promise<unknown> => {
    const calls = openCalls(state.messages);
    if (calls.some((call) => unloggedCalls.has(call))) throw new BelayError("invalid_graph", NOT_LOGGED);
    const tools = await Toolset.of(getTools, ctx);
    const results = await settleAll(calls, MAX_PARALLEL_CALLS, (call) =>
      runCall(call, tools.find(call.name), ctx, refresh),
    );
    const [first, ...others] = results.filter(({ effects }) => effects?.jump);
    const jump = first?.effects?.jump;
    for (const { name, callId, effects } of others) {
      if (fingerprint(effects?.jump) === fingerprint(jump)) continue;
      ctx.reportGap({
        tool: name,
        callId,
        reason: `it had no effect, since ${first?.name} had already chosen where to go`,
      });
    }
    const update = [{ messages: toolMessages(results) }, ...results.flatMap(({ effects }) => effects?.updates ?? [])];
    return Command({ update, goto: jump?.to, escalate: jump?.escalate });
  };
}
