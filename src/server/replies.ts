import { z } from "zod";
import type { ErrorCode } from "../core/errors.ts";
import type { Answer, Interrupt, Reply, RunError, ToolCallReport } from "../core/events.ts";
import { GAP_KINDS, type Gap } from "../core/gap.ts";
import type { Latency, RunKpi, ToolKpi } from "../core/kpi.ts";
import { OUTCOMES, type ToolCall } from "../core/message.ts";
import type { PendingInterrupt, ThreadSummary } from "../core/store.ts";
import type { Usage } from "../core/usage.ts";
import type { ExpertDetail, ExpertSummary } from "../host/experts.ts";
import type { Host } from "../host/host.ts";
import type { ThreadDetail } from "../host/threads.ts";

/** Has a schema for each key of `T`, optional ones too, and for no other. */
type Shape<T> = { [Key in keyof Required<T>]: z.ZodType<T[Key]> };
type Server = ReturnType<Host["servers"]>[number];
type Reload = Awaited<ReturnType<Host["reload"]>>;

const text = z.string();
const maybeText = text.optional();
const names = z.array(text).readonly();
const count = z.int().min(0);
const time = text.meta({ format: "date-time" });
const json = z.record(text, z.unknown());
const nextCursor = maybeText.describe("Given if there is a further page.");
const code = z
  .custom<ErrorCode>((value) => typeof value === "string")
  .meta({ type: "string", description: "Stable. Later releases may add codes." });
const outcome = z.enum(OUTCOMES);
const status = z.enum(["queued", "running", "completed", "interrupted", "cancelled", "failed"]);

const gap = z.object({
  kind: z.enum(GAP_KINDS).describe("Later releases may add kinds."),
  server: maybeText,
  tool: maybeText,
  callId: maybeText,
  outcome: outcome.optional(),
  reason: text,
} satisfies Shape<Gap>);

const interrupt = z.object({
  id: text,
  text,
  schema: json.describe("The JSON Schema of an answer."),
  toolCall: z.object({ id: text, name: text, server: maybeText, arguments: json }).optional(),
  approval: z.object({ note: maybeText, repeatsUnknown: z.boolean() }).optional(),
  role: maybeText,
  expiresAt: time.optional(),
  refused: z
    .object({ interruptId: text, problem: text })
    .optional()
    .describe("Given if this is asked again, because the answer to that question was refused."),
} satisfies Shape<Interrupt>);

const toolCall = z.object({
  id: text,
  name: text,
  server: maybeText,
  branch: maybeText,
  arguments: json,
  outcome,
  cause: maybeText,
  attempts: count,
  durationMs: z.number(),
  data: z.unknown().optional(),
  dataOmitted: z.literal(true).optional(),
} satisfies Shape<ToolCallReport>);

const answer = z.object({
  interruptId: text,
  text,
  callId: maybeText,
  answer: z.unknown(),
  by: text.nullable().describe("Null if the question expired or was withdrawn."),
  at: time,
} satisfies Shape<Answer>);

const reply = z.object({
  threadId: text,
  runId: text,
  status,
  answer: text.describe("The run's last assistant text."),
  output: z.unknown().optional(),
  toolCalls: z.array(toolCall),
  gaps: z.array(gap).describe("Servers that were down, and calls that failed or were cut short."),
  interrupts: z.array(interrupt).describe("Questions that wait for a person."),
  answers: z.array(answer).optional().describe("Who answered what."),
  usage: z.object({ inputTokens: z.number(), outputTokens: z.number() } satisfies Shape<Usage>),
  error: z.object({ code, message: text } satisfies Shape<RunError>).optional(),
} satisfies Shape<Reply>);

const threadSummary = z.object({
  id: text,
  user: text,
  expert: text,
  title: text,
  status,
  createdAt: time,
  updatedAt: time,
} satisfies Shape<ThreadSummary>);

const thread = z.object({
  ...threadSummary.shape,
  openRuns: z.array(z.object({ id: text, status, messages: z.unknown().optional() })),
  interrupts: z.array(interrupt),
} satisfies Shape<ThreadDetail>);

const asked = z.object({ id: text, name: text, arguments: json, malformed: maybeText } satisfies Shape<ToolCall>);
const stored = { id: text, runId: text, content: text, createdAt: time };
const message = z.discriminatedUnion("role", [
  z.object({ ...stored, role: z.enum(["user", "system"]) }),
  z.object({
    ...stored,
    role: z.literal("assistant"),
    toolCalls: z.array(asked).optional(),
    stopped: z.literal(true).optional(),
  }),
  z.object({
    ...stored,
    role: z.literal("tool"),
    toolCallId: text,
    outcome,
    cause: maybeText,
    truncated: z.literal(true).optional(),
  }),
]);

const pendingInterrupt = z.object({
  ...interrupt.shape,
  threadId: text,
  runId: text,
  expert: text,
  user: text,
  createdAt: time,
} satisfies Shape<PendingInterrupt>);

const expertSummary = z.object({
  name: text,
  description: text,
  nickname: maybeText,
  role: maybeText,
  icon: maybeText,
  tag: maybeText,
  categories: names,
  mcpServers: names,
} satisfies Shape<ExpertSummary>);

const tool = z.object({
  name: text,
  description: text,
  parameters: json,
  server: maybeText,
  tags: names.optional(),
  kind: z.enum(["local", "mcp", "agent", "skill"]),
  readOnly: z.boolean().optional(),
  approval: z.enum(["always", "sometimes", "never"]).describe("Whether a person must approve a call."),
} satisfies Shape<ExpertDetail["tools"][number]>);

const expert = z.object({
  ...expertSummary.shape,
  tools: z.array(tool),
  gaps: z.array(gap),
  graph: text.describe("A Mermaid flowchart."),
  outline: z
    .object({ nodes: names, edges: z.array(z.object({ from: text, to: text, conditional: z.boolean() })) })
    .describe("The same graph as JSON."),
} satisfies Shape<ExpertDetail>);

const server = z.object({
  name: text,
  description: maybeText,
  reason: maybeText,
  protocolVersion: maybeText,
  clientId: maybeText,
  toolkitId: maybeText,
  state: z.enum(["connected", "connecting", "down", "idle", "disabled"]),
  transport: z.enum(["stdio", "http", "sse", "websocket", "builtin"]),
  tools: z.array(
    z.object({ name: text, remoteName: text, description: text, readOnly: z.boolean(), needsApproval: z.boolean() }),
  ),
  lastError: z.object({ message: text, at: time }).optional(),
  breaker: z.enum(["open", "closed"]),
  refreshes: count,
  failedRefreshes: count,
  refreshFailed: z.literal(true).optional().describe("The last refresh could not connect; the old connection stays."),
} satisfies Shape<Server>);

const fileProblem = z.object({
  file: text,
  line: count.optional(),
  message: text,
  server: maybeText,
  severity: z.enum(["error", "warning"]),
} satisfies Shape<Reload["problems"][number]>);

const latencyMs = z.object({ p50: count, p95: count, p99: count, max: count } satisfies Shape<Latency>);

const runKpi = z.object({
  group: text,
  runs: count,
  completed: count,
  failed: count,
  cancelled: count,
  errorRate: z.number(),
  inputTokens: count,
  outputTokens: count,
  latencyMs,
} satisfies Shape<RunKpi>);

const toolKpi = z.object({
  group: text,
  calls: count,
  errorRate: z.number(),
  retries: count,
  latencyMs,
  outcomes: z.partialRecord(outcome, count),
} satisfies Shape<ToolKpi>);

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
  belay: reply.pick({ threadId: true, runId: true, status: true, gaps: true, interrupts: true }),
});

/**
 * What the service sends, by the names that `/openapi.json` uses. Routes refer to these by name, so that the compiler
 * checks each handler against its schema, and yet none is built until someone asks for the description.
 */
export const replies = {
  Reply: reply,
  Cancellation: reply.partial().extend({ threadId: text, cancelled: z.boolean() }),
  Gap: gap,
  ToolCall: toolCall,
  WholeToolCall: toolCall.extend({ text: text.describe("All that the tool gave for the model.") }),
  Interrupt: interrupt,
  InterruptPage: z.object({ interrupts: z.array(pendingInterrupt), nextCursor }),
  Thread: thread,
  ThreadPage: z.object({ threads: z.array(threadSummary), nextCursor }),
  Message: message,
  MessagePage: z.object({ messages: z.array(message), nextCursor }),
  Expert: expert,
  ExpertList: z.object({ experts: z.array(expertSummary) }),
  Server: server,
  ServerList: z.object({ servers: z.array(server) }),
  RefreshedServer: z.union([server, z.object({ name: text }).describe("A server that the caller may not use.")]),
  Reload: z.object({ experts: names, servers: names, problems: z.array(fileProblem) }),
  FileProblems: z.object({ problems: z.array(fileProblem).readonly() }),
  RunKpi: runKpi,
  Kpi: z.object({
    since: time,
    until: time,
    period: z.enum(["minute", "hour", "day"]),
    total: runKpi.optional(),
    byPeriod: z.array(runKpi),
    byExpert: z.array(runKpi),
    byTool: z.array(toolKpi),
  }),
  Identity: z.object({ tenant: text, user: text, roles: names }),
  Health: z.object({ status: text }),
  Problem: z.looseObject({ title: text, status: count, code, detail: text, field: maybeText }),
  OpenApi: z.looseObject({ openapi: text }),
  OpenAiModel: model,
  OpenAiModelList: z.object({ object: z.literal("list"), data: z.array(model) }),
  OpenAiCompletion: completion,
  OpenAiError: z.object({ error: z.object({ message: text, type: text, param: text.nullable(), code: text }) }),
};

export type Replies = { [Name in keyof typeof replies]: z.output<(typeof replies)[Name]> };
