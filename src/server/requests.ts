// The bodies and queries that the routes take. `belay/client` is typed from them, so this file's declarations are
// published, and must need neither Node's types nor Express's.
import { z } from "zod";
import { instant } from "../core/fields.ts";
import { noticeFilterSchema } from "../core/notices.ts";
import { threadFilterSchema } from "../core/thread.ts";
import { receiptOutcomeSchema } from "../core/triggers.ts";
import { writeFilterSchema } from "../core/writes.ts";
import { MAX_ATTACHMENTS, MAX_NAME_CHARS } from "../host/read-upload.ts";
import { sharingSchema } from "../host/sharing.ts";
import { optional, page, words } from "./routes/fields.ts";

const stream = optional(z.boolean()).describe("Answer with server-sent events, the last of which is the reply.");

const upload = z.strictObject({
  name: words.max(MAX_NAME_CHARS),
  mimeType: optional(z.string()).optional().describe("If it is empty or application/octet-stream, the bytes decide."),
  base64: z.string(),
});

export const chatBody = z
  .strictObject({
    message: z.string().describe("It may be empty if there are attachments."),
    attachments: optional(z.array(upload).max(MAX_ATTACHMENTS, `may be ${MAX_ATTACHMENTS} at most`)).describe(
      "Text files, and PNG, JPEG, GIF or WebP images.",
    ),
    threadId: optional(z.string()).describe("An existing thread, or an id of your own for a new one."),
    existingThread: optional(z.boolean()).describe("Answer 404 if there is no such thread, in place of beginning it."),
    context: optional(z.record(z.string(), z.unknown())).describe(
      "Values for tools and prompts. It cannot set tenant or user.",
    ),
    stream,
    background: optional(z.boolean()).describe("Answer 202 once the message is stored, and do not wait for the run."),
    shared: optional(sharingSchema).describe(
      "Opens a new thread to the whole tenant, or to the holders of these roles.",
    ),
    onBusy: optional(z.enum(["queue", "wait", "reject", "cancel"])).describe(
      "If the thread has an open run. Only wait leaves a paused run alone. Default: wait in a shared thread, else queue.",
    ),
  })
  .refine(({ message, attachments }) => message.trim() || attachments?.length, {
    path: ["message"],
    error: "must not be empty",
  })
  // The same rule, for the OpenAPI description.
  .meta({
    anyOf: [
      { properties: { message: { type: "string", pattern: "\\S" } } },
      { properties: { attachments: { type: "array", minItems: 1 } }, required: ["attachments"] },
    ],
  });

export const resumeBody = z.strictObject({
  answers: z.record(z.string(), z.unknown()).describe("By interrupt id."),
  stream,
  wait: optional(z.boolean()).describe("With false, the reply comes once the answers are stored, and has only ids."),
});

export const kpiQuery = z.object({
  since: instant.optional().describe("Default: a day before until."),
  until: instant.optional().describe("Default: now."),
  period: z.enum(["minute", "hour", "day"]).default("hour"),
  expert: z.string().optional(),
});

export const cancelBody = z.strictObject({ runId: optional(z.string()) });

export const threadsQuery = page.extend(threadFilterSchema.shape);

export const threadChangesBody = z.strictObject({
  title: optional(words.max(200).trim()),
  shared: optional(sharingSchema),
});

export const noteBody = z.strictObject({ text: words });

export const interruptsQuery = page.extend({
  answerable: z.stringbool().optional().describe("Leave out those that wait for someone else."),
});

export const exportQuery = z.object({ format: z.enum(["json", "markdown"]).default("json") });

export const writesQuery = page.extend(writeFilterSchema.shape);

export const settleBody = z.strictObject({ happened: z.boolean(), note: optional(z.string().max(2000)) });

export const triggersQuery = page.extend({ trigger: z.string().optional(), outcome: receiptOutcomeSchema.optional() });

export const noticesQuery = page.extend(noticeFilterSchema.shape);

export const serverSignInQuery = z.object({
  page: z.string().max(2000).startsWith("#/").optional().describe("The console's page to return to."),
});

const issuerQuery = z.string().max(20_000).describe("The query with which the issuer sent the browser back.");

export const serverSignInBody = z.strictObject({
  query: issuerQuery,
});

const secret = z.string().min(1).max(200);

export const sessionBody = z.strictObject({
  query: issuerQuery,
  attempt: z.strictObject({ state: secret, nonce: secret, verifier: secret }),
});

type ReadonlyIfList<Value> = Value extends (infer Item)[] ? readonly Item[] : Value;

/** What a schema takes, as a caller writes it: a field that may be missing is optional. */
type Given<Schema extends z.ZodType, Parsed = z.output<Schema>> = {
  [Key in keyof Parsed]?: ReadonlyIfList<Parsed[Key]>;
} & { [Key in keyof Parsed as undefined extends Parsed[Key] ? never : Key]: ReadonlyIfList<Parsed[Key]> };
type Query<Schema extends z.ZodType> = Partial<z.output<Schema>>;

/** What each method of the client takes. */
export interface Requests {
  Chat: Omit<Given<typeof chatBody>, "stream" | "background">;
  Resume: Omit<Given<typeof resumeBody>, "stream">;
  Cancel: Given<typeof cancelBody>;
  ThreadChanges: Given<typeof threadChangesBody>;
  Note: Given<typeof noteBody>;
  Settlement: Given<typeof settleBody>;
  ServerSignIn: Given<typeof serverSignInBody>;
  Session: Given<typeof sessionBody>;
  PageQuery: Query<typeof page>;
  ThreadsQuery: Query<typeof threadsQuery>;
  InterruptsQuery: Query<typeof interruptsQuery>;
  ExportQuery: Query<typeof exportQuery>;
  WritesQuery: Query<typeof writesQuery>;
  TriggersQuery: Query<typeof triggersQuery>;
  NoticesQuery: Query<typeof noticesQuery>;
  KpiQuery: Query<typeof kpiQuery>;
  ServerSignInQuery: Query<typeof serverSignInQuery>;
}
