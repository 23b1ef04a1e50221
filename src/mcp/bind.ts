import type { RunContext } from "../core/context.ts";
import { BelayError, hasCode } from "../core/errors.ts";
import { logFault, publicMessage } from "../core/faults.ts";
import { TOOL_NAMES, type Tool, type ToolContext, type ToolResult } from "../core/tool.ts";
import { isObject, type JsonObject } from "../util/json.ts";
import { type Checked, compileSchema } from "../util/schema.ts";
import { quoted } from "../util/text.ts";
import { CallRounds } from "./elicitation.ts";
import { Failure } from "./failure.ts";
import { injectedValues, withoutParameters } from "./inject.ts";
import type { RemoteTool } from "./listing.ts";
import type { PendingCall } from "./pending-calls.ts";
import type { McpPool } from "./pool.ts";
import { type Requester, rethrowAsBegun, type Sender } from "./requests.ts";
import { readResource } from "./resources.ts";
import { toToolResult } from "./result.ts";
import type { CallRequest } from "./session.ts";
import { TaskFollower, taskIn } from "./tasks.ts";

/** Values for tool parameters that the model must not choose. Give the same keys for every run. */
export type ContextProvider = (ctx: RunContext) => JsonObject | Promise<JsonObject>;

export interface Binding {
  pool: McpPool;
  contextProvider: ContextProvider | undefined;
  /** The keys that `contextProvider` gives. */
  provided: readonly string[];
}

/** Makes a `Tool` of a server's tool. It holds no connection: each call uses the caller's current one. */
export function bindTool(tool: RemoteTool, binding: Binding): Tool {
  const { name, description, server, entry, inputSchema, readOnly, safe, timeoutMs, approval, runsAsTask } = tool;
  const { pool } = binding;
  const hidden = [...Object.keys(entry.inject ?? {}), ...binding.provided];
  const { schema: parameters, found } = withoutParameters(inputSchema, hidden);
  const schema = compileSchema(parameters);
  const withoutHidden = (args: JsonObject): JsonObject =>
    hidden.length > 0 ? Object.fromEntries(Object.entries(args).filter(([key]) => !hidden.includes(key))) : args;
  let checkable = true;

  function parse(args: JsonObject): Checked {
    const value = withoutHidden(args);
    try {
      if (checkable) return schema.check(value);
    } catch (error) {
      if (!hasCode(error, "invalid_schema")) throw error;
      // The server checks its arguments too, so a schema that cannot be compiled need not cost the tool.
      checkable = false;
    }
    return { ok: true, value };
  }

  async function injected(ctx: ToolContext): Promise<JsonObject> {
    let provided: JsonObject;
    try {
      provided = (await binding.contextProvider?.(ctx)) ?? {};
    } catch (cause) {
      logFault(ctx.log, "the contextProvider", cause, { callId: ctx.callId });
      throw new BelayError("tool_not_run", `the expert's contextProvider failed: ${publicMessage(cause)}`, { cause });
    }
    const values = { ...provided, ...injectedValues(entry.inject, ctx) };
    const unforeseen = Object.keys(provided).filter((key) => !hidden.includes(key));
    const wanted = [...found, ...withoutParameters(inputSchema, unforeseen).found];
    const missing = wanted.filter((key) => (values[key] ?? "") === "");
    if (missing.length > 0) {
      const sources = missing.map((key) => entry.inject?.[key] ?? "the expert's contextProvider").join(", ");
      throw new BelayError(
        "tool_not_run",
        `this run has no value for ${quoted(missing)}, which must come from ${sources}`,
      );
    }
    return Object.fromEntries(wanted.map((key) => [key, values[key]]));
  }

  function toolNames(ctx: ToolContext): Record<string, string> {
    const connection = pool.connectionFor(server, ctx);
    const tools = connection instanceof Failure ? [] : (connection.listing?.tools ?? []);
    return Object.fromEntries(tools.map((each) => [each.remoteName, each.name]));
  }

  async function call(args: unknown, ctx: ToolContext): Promise<ToolResult> {
    const identity = entry.meta && { "belay/tenant": ctx.tenant, "belay/user": ctx.user, "belay/thread": ctx.threadId };
    const _meta = { ...ctx.meta, ...identity, ...(entry.builtin && { [TOOL_NAMES]: toolNames(ctx) }) };
    const sendOnce = async (request: CallRequest, pending: PendingCall): Promise<JsonObject> => {
      const connection = pool.connectionFor(server, ctx);
      if (connection instanceof Failure) throw connection.toToolError(server);
      return connection.call(request, pending);
    };
    const requester: Requester = {
      request: (pending, method, params) => sendOnce({ method, params: { ...params, _meta } }, pending),
      refresh: (stale) => pool.refreshFor(server, ctx, stale),
    };
    const follow = (taskId: string, created?: JsonObject): Promise<JsonObject> =>
      new TaskFollower(taskId, tool, ctx, requester, pool.heldRequests).result(created);
    if (ctx.taskId !== undefined) return toToolResult(await follow(ctx.taskId));

    const values = await (ctx.resumed ? injected(ctx).catch(rethrowAsBegun) : injected(ctx));
    const params = {
      name: tool.remoteName,
      arguments: { ...withoutHidden(isObject(args) ? args : {}), ...values },
      _meta,
    };
    const send: Sender["send"] = (pending, continuation) => {
      if (tool.readsResources)
        return readResource(params.arguments, (method, own) =>
          requester.request(pending, method, { ...own, ...continuation }),
        );
      const isLaterRound = continuation !== undefined;
      return sendOnce({ params: { ...params, ...continuation }, inputSchema, safe, isLaterRound, runsAsTask }, pending);
    };
    const result = await new CallRounds(tool, ctx, { ...requester, send }, pool.heldRequests).result();
    const task = taskIn(result, tool);
    return toToolResult(task ? await follow(task.taskId, task) : result);
  }

  return {
    kind: "mcp",
    name,
    description,
    server,
    serverInstructions: tool.instructions,
    remoteName: tool.remoteName,
    parameters,
    readOnly,
    safe,
    timeoutMs,
    retries: entry.retries,
    parse,
    call,
    refresh: (ctx, stale) => pool.refreshFor(server, ctx, stale),
    asksApproval: approval ? "always" : "never",
    defaultApproval: tool.defaultApproval,
    ...(approval && { approval: () => approval }),
  };
}
