import type { Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { Interrupt, ToolCallReport } from "../core/events.ts";
import { RESULTS } from "../core/ports.ts";
import type { Tool } from "../core/tool.ts";
import { inTemporaryRun, oneStep } from "../graph/temporary-run.ts";
import { bindTool } from "../mcp/bind.ts";
import { Failure } from "../mcp/failure.ts";
import type { McpPool } from "../mcp/pool.ts";
import { runCall } from "../tools/run-call.ts";
import { newId } from "../util/ids.ts";
import type { JsonObject } from "../util/json.ts";

export type ServerTool = Tool & { server: string; remoteName: string };

/** A connected server's tools as a model is offered them: without the parameters that Belay fills in. */
export function boundTools(pool: McpPool, server: string, caller: Identity): ServerTool[] {
  const connection = pool.connectionFor(server, caller);
  const tools = connection instanceof Failure ? [] : (connection.listing?.tools ?? []);
  const binding = { pool, contextProvider: undefined, provided: [] };
  return tools.map((tool) => ({ ...bindTool(tool, binding), server, remoteName: tool.remoteName }));
}

interface CallRequest {
  tool: ServerTool;
  args: JsonObject;
  caller: Identity;
  context?: JsonObject;
  /** Gives the answer to an approval, or to a question from the server. */
  answer(question: Interrupt): Promise<unknown>;
}

/** Calls a tool under the same policy as an expert's call: validated, injected, approved, and retried only if safe. */
export async function callTool(request: CallRequest): Promise<ToolCallReport & { text: string }> {
  const { tool, args, ...run } = request;
  const call = { id: newId("call"), name: tool.name, arguments: args };
  const { value: result } = await inTemporaryRun({ ...run, program: oneStep(), expert: "graph" }, async (ctx) => {
    await runCall({ call, tool }, ctx);
    return RESULTS.of(ctx).read(call.id, ["text", "data"]);
  });
  if (!result) throw new BelayError("internal", `the call of ${tool.name} ended without a result`);
  const { callId: id, name, server, outcome, cause, attempts, durationMs, data, text } = result;
  return { id, name, server, arguments: args, outcome, cause, attempts, durationMs, data, text };
}
