import type { CallResult } from "../core/calls.ts";
import type { RunContext } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { Gap } from "../core/gap.ts";
import type { Middleware } from "../core/middleware.ts";
import type { Tool } from "../core/tool.ts";
import { inTemporaryRun } from "../graph/temporary-run.ts";
import type { Caller } from "../host/access.ts";
import type { Host } from "../host/host.ts";
import { runCall } from "../tools/run-call.ts";
import { Toolset } from "../tools/toolset.ts";
import { newId } from "../util/ids.ts";
import type { JsonObject } from "../util/json.ts";

/** Which expert's tools are called, and on whose behalf. */
export interface DrillRun {
  host: Host;
  expert: string;
  caller: Caller;
  context?: JsonObject;
}

export type ResultWithGaps = CallResult & { gaps: Gap[] };

/** Changes to a tool's settings, for one call. */
export type ToolOverrides = Pick<Tool, "safe" | "timeoutMs">;

export async function listTools(run: DrillRun): Promise<Tool[]> {
  return (await withTools(run, {}, async (tools) => tools.all)).value;
}

export async function callTool(
  run: DrillRun,
  { name, args, overrides = {} }: { name: string; args: JsonObject; overrides?: ToolOverrides },
): Promise<ResultWithGaps> {
  const refresh = run.host.experts.find(run.caller, run.expert).expert.mcp?.refresh;
  const call = { id: newId("call"), name, arguments: args };
  const { value, gaps } = await withTools(run, overrides, (tools, ctx) =>
    runCall({ call, tool: tools.find(name), refresh }, ctx),
  );
  return { ...value, gaps };
}

/** Runs `work` with the expert's state, tools and middleware. The graph's nodes do not run, since they might do anything. */
function withTools<T>(
  { host, ...run }: DrillRun,
  overrides: ToolOverrides,
  work: (tools: Toolset, ctx: RunContext) => Promise<T>,
): Promise<{ value: T; gaps: Gap[] }> {
  const { expert, program } = host.experts.find(run.caller, run.expert);
  const readsOnly: Middleware = {
    innermost: true,
    model() {
      throw new BelayError("model_unavailable", "the drill asks no model");
    },
    tool({ call, tool }, _ctx, next) {
      // This is checked here because the expert's middleware may have replaced the tool that the drill chose.
      if (tool && !tool.readOnly) throw new BelayError("invalid_tool", "the drill calls only read-only tools");
      return next({ call, tool: tool && { ...tool, ...overrides } });
    },
  };
  return inTemporaryRun(
    { ...run, program: program.within([readsOnly], program.services), message: "This is a drill." },
    async (ctx) => work(await Toolset.of(expert.getTools, ctx), ctx),
  );
}
