import { z } from "zod";
import type { ErrorCode } from "../core/errors.ts";
import { interruptSchema, replySchema, runErrorSchema, toolCallReportSchema } from "../core/events.ts";
import { expertDetailSchema, expertSummarySchema } from "../core/expert.ts";
import { count, names, optionalText, text, timestamp } from "../core/fields.ts";
import { gapSchema } from "../core/gap.ts";
import { runKpiSchema, toolKpiSchema } from "../core/kpi.ts";
import { type Message, messageSchema } from "../core/message.ts";
import { noticeSchema, notifierSchema } from "../core/notices.ts";
import { problemSchema } from "../core/problem.ts";
import { serverSchema } from "../core/server.ts";
import { spendSchema } from "../core/spend.ts";
import { pendingInterruptSchema } from "../core/store.ts";
import { threadDetailSchema, threadSummarySchema } from "../core/thread.ts";
import { acknowledgementSchema, receiptSchema, triggerSchema } from "../core/triggers.ts";
import { usageSchema } from "../core/usage.ts";
import { writeSchema } from "../core/writes.ts";

const nextCursor = optionalText.describe("Given if there is a further page.");

// Unless this file names `ErrorCode`, its declarations take that from the package's index. `belay/client` is typed from
// them, and a page would then need Node's types.
const errorCode: z.ZodType<ErrorCode> = runErrorSchema.shape.code;

const stored = z.object({ id: text, runId: optionalText.describe("A note has none."), createdAt: timestamp });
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
  usage: z.object({
    prompt_tokens: z.number(),
    completion_tokens: z.number(),
    total_tokens: z.number(),
    prompt_tokens_details: z.object({ cached_tokens: z.number() }).optional(),
    completion_tokens_details: z.object({ reasoning_tokens: z.number() }).optional(),
  }),
  belay: replySchema
    .pick({ threadId: true, runId: true, status: true, gaps: true, interrupts: true })
    .extend(usageSchema.pick({ costUsd: true, unpricedTokens: true, estimatedTokens: true }).shape),
});

/**
 * The bodies that the service sends, under the names that `/openapi.json` gives them. A route refers to one by name, so
 * the compiler checks its handler against the schema, and this file is loaded only when the description is requested.
 */
export const replies = {
  Reply: replySchema,
  Accepted: replySchema.pick({ threadId: true, runId: true, status: true }),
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
  Write: writeSchema,
  WritePage: z.object({ writes: z.array(writeSchema), nextCursor }),
  Acknowledgement: acknowledgementSchema,
  TriggerPage: z.object({ triggers: z.array(triggerSchema), receipts: z.array(receiptSchema), nextCursor }),
  Notice: noticeSchema,
  NoticePage: z.object({ notifiers: z.array(notifierSchema), notices: z.array(noticeSchema), nextCursor }),
  Expert: expertDetailSchema,
  ExpertList: z.object({ experts: z.array(expertSummarySchema) }),
  Server: serverSchema,
  ServerList: z.object({ servers: z.array(serverSchema) }),
  RefreshedServer: serverSchema.or(z.object({ name: text }).describe("A server that the caller may not use.")),
  ServerSignInStart: z.object({ url: text.describe("Where to send the browser.") }),
  ServerSignIn: z.object({ server: text, page: optionalText }),
  ClientMetadata: z.looseObject({ client_id: text, redirect_uris: names }),
  ResourceMetadata: z.object({
    resource: text,
    resource_name: text,
    authorization_servers: names,
    bearer_methods_supported: names,
    scopes_supported: names.optional(),
  }),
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
    today: z
      .object({ date: text, spent: spendSchema, budget: spendSchema.partial() })
      .optional()
      .describe("What the tenant has used and reserved of budgets.tenantPerDay, if that is set."),
  }),
  Identity: z.object({ tenant: text, user: text, roles: names }),
  SignInMethods: z.object({ oidc: z.object({ consoleUrl: text.describe("Signing in must begin there.") }).optional() }),
  SignInStart: z.object({ url: text, attempt: z.object({ state: text, nonce: text, verifier: text }) }),
  Session: z.object({ key: text.describe("Send it as a bearer token.") }),
  Health: z.object({ status: text }),
  Problem: z.looseObject({
    title: text,
    status: count,
    code: errorCode,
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
