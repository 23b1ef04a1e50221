import { z } from "zod";
import { interruptSchema, replySchema, runErrorSchema, toolCallReportSchema } from "../core/events.ts";
import { expertDetailSchema, expertSummarySchema } from "../core/expert.ts";
import { count, names, optionalText, text, timestamp } from "../core/fields.ts";
import { gapSchema } from "../core/gap.ts";
import { runKpiSchema, toolKpiSchema } from "../core/kpi.ts";
import { type Message, messageSchema } from "../core/message.ts";
import { problemSchema } from "../core/problem.ts";
import { serverSchema } from "../core/server.ts";
import { pendingInterruptSchema, threadDetailSchema, threadSummarySchema } from "../core/store.ts";

const nextCursor = optionalText.describe("Given if there is a further page.");

const stored = z.object({ id: text, runId: text, createdAt: timestamp });
const message: z.ZodType<Message & z.infer<typeof stored>> = messageSchema.and(stored);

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
  Thread: threadDetailSchema,
  ThreadPage: z.object({ threads: z.array(threadSummarySchema), nextCursor }),
  Message: message,
  MessagePage: z.object({ messages: z.array(message), nextCursor }),
  Expert: expertDetailSchema,
  ExpertList: z.object({ experts: z.array(expertSummarySchema) }),
  Server: serverSchema,
  ServerList: z.object({ servers: z.array(serverSchema) }),
  RefreshedServer: serverSchema.or(z.object({ name: text }).describe("A server that the caller may not use.")),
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
