import { z } from "zod";
import { interruptSchema, replySchema, runErrorSchema, runStatusSchema, toolCallReportSchema } from "../core/events.ts";
import { count, jsonObject, optionalText, outcome, text, timestamp } from "../core/fields.ts";
import { gapSchema } from "../core/gap.ts";
import { runKpiSchema, toolKpiSchema } from "../core/kpi.ts";
import type { ToolCall } from "../core/message.ts";
import { problemSchema } from "../core/problem.ts";
import { pendingInterruptSchema, threadSummarySchema } from "../core/store.ts";
import type { ExpertDetail, ExpertSummary } from "../host/directory.ts";
import type { Host } from "../host/host.ts";
import type { ThreadDetail } from "../host/threads.ts";

/** Makes the compiler check that a schema has exactly the keys of `T`, the optional ones included. */
type Shape<T> = { [Key in keyof Required<T>]: z.ZodType<T[Key]> };
type Server = ReturnType<Host["servers"]>[number];

const names = z.array(text).readonly();
const nextCursor = optionalText.describe("Given if there is a further page.");

const thread = z.object({
  ...threadSummarySchema.shape,
  openRuns: z.array(z.object({ id: text, status: runStatusSchema, messages: z.unknown().optional() })),
  interrupts: z.array(interruptSchema),
} satisfies Shape<ThreadDetail>);

const toolCall = z.object({
  id: text,
  name: text,
  arguments: jsonObject,
  malformed: optionalText,
} satisfies Shape<ToolCall>);
const stored = { id: text, runId: text, content: text, createdAt: timestamp };
const message = z.discriminatedUnion("role", [
  z.object({ ...stored, role: z.enum(["user", "system"]) }),
  z.object({
    ...stored,
    role: z.literal("assistant"),
    toolCalls: z.array(toolCall).optional(),
    stopped: z.literal(true).optional(),
  }),
  z.object({
    ...stored,
    role: z.literal("tool"),
    toolCallId: text,
    outcome,
    cause: optionalText,
    truncated: z.literal(true).optional(),
  }),
]);

const expertSummary = z.object({
  name: text,
  description: text,
  nickname: optionalText,
  role: optionalText,
  icon: optionalText,
  tag: optionalText,
  categories: names,
  mcpServers: names,
} satisfies Shape<ExpertSummary>);

const tool = z.object({
  name: text,
  description: text,
  parameters: jsonObject,
  server: optionalText,
  tags: names.optional(),
  kind: z.enum(["local", "mcp", "agent", "skill"]),
  readOnly: z.boolean().optional(),
  approval: z.enum(["always", "sometimes", "never"]).describe("Whether a person must approve a call."),
} satisfies Shape<ExpertDetail["tools"][number]>);

const expert = z.object({
  ...expertSummary.shape,
  tools: z.array(tool),
  gaps: z.array(gapSchema),
  graph: text.describe("A Mermaid flowchart."),
  outline: z
    .object({ nodes: names, edges: z.array(z.object({ from: text, to: text, conditional: z.boolean() })) })
    .describe("The same graph as JSON."),
} satisfies Shape<ExpertDetail>);

const server = z.object({
  name: text,
  description: optionalText,
  reason: optionalText,
  protocolVersion: optionalText,
  clientId: optionalText,
  toolkitId: optionalText,
  state: z.enum(["connected", "connecting", "down", "idle", "disabled"]),
  transport: z.enum(["stdio", "http", "sse", "websocket", "builtin"]),
  tools: z.array(
    z.object({ name: text, remoteName: text, description: text, readOnly: z.boolean(), needsApproval: z.boolean() }),
  ),
  lastError: z.object({ message: text, at: timestamp }).optional(),
  breaker: z.enum(["open", "closed"]),
  refreshes: count,
  failedRefreshes: count,
  refreshFailed: z.literal(true).optional().describe("The last refresh could not connect; the old connection stays."),
} satisfies Shape<Server>);

const model = z.object({ id: text, object: z.literal("model"), created: count, owned_by: text, description: text });

const completion = z.object({
  id: text,
  object: z.literal("chat.completion"),
  created: count,
  model: text,
  choices: z.array(
    z.object({
      index: count,
      message: z.object({ role: z.literal("assistant"), content: text, refusal: z.null() }),
      logprobs: z.null(),
      finish_reason: z.literal("stop"),
    }),
  ),
  usage: z.object({ prompt_tokens: z.number(), completion_tokens: z.number(), total_tokens: z.number() }),
  belay: replySchema.pick({ threadId: true, runId: true, status: true, gaps: true, interrupts: true }),
});

/**
 * The bodies that the service sends, under the names that `/openapi.json` gives them. A route refers to one by name, so
 * the compiler checks its handler against the schema, and this file is loaded only when the description is requested.
 */
export const replies = {
  Reply: replySchema,
  Cancellation: replySchema.partial().extend({ threadId: text, cancelled: z.boolean() }),
  Gap: gapSchema,
  ToolCall: toolCallReportSchema,
  WholeToolCall: toolCallReportSchema.extend({ text: text.describe("All that the tool gave for the model.") }),
  Interrupt: interruptSchema,
  InterruptPage: z.object({ interrupts: z.array(pendingInterruptSchema), nextCursor }),
  Thread: thread,
  ThreadPage: z.object({ threads: z.array(threadSummarySchema), nextCursor }),
  Message: message,
  MessagePage: z.object({ messages: z.array(message), nextCursor }),
  Expert: expert,
  ExpertList: z.object({ experts: z.array(expertSummary) }),
  Server: server,
  ServerList: z.object({ servers: z.array(server) }),
  RefreshedServer: z.union([server, z.object({ name: text }).describe("A server that the caller may not use.")]),
  Reload: z.object({ experts: names, servers: names, problems: z.array(problemSchema) }),
  FileProblems: z.object({ problems: z.array(problemSchema).readonly() }),
  RunKpi: runKpiSchema,
  Kpi: z.object({
    since: timestamp,
    until: timestamp,
    period: z.enum(["minute", "hour", "day"]),
    total: runKpiSchema.optional(),
    byPeriod: z.array(runKpiSchema),
    byExpert: z.array(runKpiSchema),
    byTool: z.array(toolKpiSchema),
  }),
  Identity: z.object({ tenant: text, user: text, roles: names }),
  Health: z.object({ status: text }),
  Problem: z.looseObject({
    title: text,
    status: count,
    code: runErrorSchema.shape.code,
    detail: text,
    field: optionalText,
  }),
  OpenApi: z.looseObject({ openapi: text }),
  OpenAiModel: model,
  OpenAiModelList: z.object({ object: z.literal("list"), data: z.array(model) }),
  OpenAiCompletion: completion,
  OpenAiError: z.object({ error: z.object({ message: text, type: text, param: text.nullable(), code: text }) }),
};

export type Replies = { [Name in keyof typeof replies]: z.output<(typeof replies)[Name]> };
