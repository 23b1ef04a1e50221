export { AgentFlow, type ExpertClass } from "./agents/agent-flow.ts";
export { agentTool } from "./agents/agent-tool.ts";
export { callModel } from "./agents/call-model.ts";
export { exitLoopTool, expertNode, handoffTool, transferTool } from "./agents/handoff.ts";
export { LoopExpert } from "./agents/patterns/loop.ts";
export { PlanActReflectExpert } from "./agents/patterns/plan-act-reflect.ts";
export { RagExpert } from "./agents/patterns/rag.ts";
export { ReactExpert } from "./agents/patterns/react.ts";
export { StructuredOutputExpert } from "./agents/patterns/structured-output.ts";
export { SupervisorExpert } from "./agents/patterns/supervisor.ts";
export { SwarmExpert } from "./agents/patterns/swarm.ts";
export { makeReasonerNode } from "./agents/reasoner.ts";
export type { Settings } from "./agents/settings.ts";
export { type Belay, type BelayOptions, type ChatOptions, createBelay } from "./belay.ts";
export type { CallerContext, Identity, RunContext } from "./core/context.ts";
export { Command, END, Send, START, toolsCondition } from "./core/control.ts";
export { BelayError, type ErrorCode } from "./core/errors.ts";
export type { Gap, Interrupt, Reply, RunEvent } from "./core/events.ts";
export { LongInteger } from "./core/json-text.ts";
export type { Logger } from "./core/logger.ts";
export type { Message, Outcome, ToolCall } from "./core/message.ts";
export type { Middleware, ModelCall } from "./core/middleware.ts";
export {
  defineModel,
  type Model,
  type ModelEvent,
  type ModelRequest,
  type ModelResponse,
  type Usage,
} from "./core/model.ts";
export type { Passage, Retriever } from "./core/retriever.ts";
export type { Store } from "./core/store.ts";
export type { Tool, ToolContext, ToolFactory, ToolResult, ToolSource } from "./core/tool.ts";
export { type Channel, list, reducer, type StateOf, type UpdateOf, value } from "./graph/channels.ts";
export type { CompiledGraph, InvokeOptions } from "./graph/compiled-graph.ts";
export { type Node, StateGraph } from "./graph/state-graph.ts";
export { MCPRuntime } from "./mcp/runtime.ts";
export type { ServerEntry } from "./mcp/settings.ts";
export { McpToolkit } from "./mcp/toolkit.ts";
export { type Hooks, hooks } from "./middleware/hooks.ts";
export { detectPromptInjection } from "./middleware/prompt-injection.ts";
export { redact } from "./middleware/redact.ts";
export { validateMessages, validator } from "./middleware/validators.ts";
export { getModel } from "./models/get-model.ts";
export type { ModelSettings } from "./models/settings.ts";
export { openStore } from "./store/open-store.ts";
export { defineCommand } from "./toolbox/shell/define-command.ts";
export { createTools, defineTool, functionTool, toolResult } from "./tools/define-tool.ts";
export { makeResilientToolsNode } from "./tools/tools-node.ts";
