import type { RunContext } from "../core/context.ts";
import { Command } from "../core/control.ts";
import { intentOf, type Message, openCalls, type ToolCall } from "../core/message.ts";
import { CALLS } from "../core/ports.ts";
import { toolMessages } from "../core/results.ts";
import { settleAll } from "../core/settle.ts";
import type { ToolSource } from "../core/tool.ts";
import { fingerprint } from "../util/json.ts";
import { readCall } from "./read-arguments.ts";
import { runCall } from "./run-call.ts";
import type { Refresh } from "./send.ts";
import { Toolset } from "./toolset.ts";

const MAX_PARALLEL_CALLS = 64;

export interface ToolsNodeOptions {
  getTools: ToolSource;
  /** Called after a failure that a new connection can cure, such as an expired token. MCP tools also renew their own. */
  refresh?: Refresh;
}

/** A node that runs the open calls of the last assistant message, each on its own, and adds one result for each. */
export function makeResilientToolsNode(
  options: ToolsNodeOptions,
): (state: { readonly messages: readonly Message[] }, ctx: RunContext) => Promise<Command>;
export function makeResilientToolsNode({ getTools, refresh }: ToolsNodeOptions): unknown {
  return async (state: { readonly messages: readonly Message[] }, ctx: RunContext): Promise<unknown> => {
    const calls = openCalls(state.messages);
    const tools = await Toolset.of(getTools, ctx);
    const logged = calls.map((call) => CALLS.of(ctx).identify(readCall(call, tools.find(call.name))));
    const copies = copiesAmong(logged);
    const results = await settleAll(logged, MAX_PARALLEL_CALLS, async (call, index) => ({
      ...(await runCall(
        { call, written: calls[index], tool: tools.find(call.name), others: tools, isCopy: copies[index], refresh },
        ctx,
      )),
      callId: calls[index]?.id ?? call.id,
    }));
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

/** For each call, whether an earlier one has the same tool and arguments. */
function copiesAmong(calls: readonly ToolCall[]): boolean[] {
  const seen = new Set<string>();
  return calls.length > 1 ? calls.map((call) => seen.size === seen.add(intentOf(call)).size) : [];
}
