import { z } from "zod";
import { runErrorSchema } from "../core/events.ts";
import { count, jsonObject, names, optionalText, outcome, text, timestamp } from "../core/fields.ts";
import { gapSchema } from "../core/gap.ts";
import { messageSchema } from "../core/message.ts";
import { offeredToolSchema } from "../core/requests.ts";
import { usageSchema } from "../core/usage.ts";

// Users keep recordings for years. An optional field may be added here, but any other change needs a new version, and
// the older ones must still be read.

export const RECORDING_FORMAT = "belay-recording";
export const RECORDING_VERSION = 1;

const at = { time: timestamp };
/** `branch` is given inside a sub-agent or a nested graph. */
const inRun = { ...at, runId: text, branch: optionalText };
const toolCall = z.object({ id: text, name: text, arguments: jsonObject });
const task = z.object({ node: text, input: jsonObject.optional() });

const result = z.object({
  outcome,
  text,
  cause: optionalText,
  data: z.unknown().optional(),
  images: z.array(z.object({ mimeType: text, base64: text })).optional(),
  /** What the tool did to its graph. */
  effects: z
    .object({
      updates: z.array(jsonObject),
      jump: z.object({ to: z.array(task), escalate: z.literal(true).optional() }).optional(),
    })
    .optional(),
  attempts: count,
  durationMs: z.number(),
});

const event = z.discriminatedUnion("type", [
  /** A person or a trigger asks for a run. */
  z.object({
    type: z.literal("request"),
    ...inRun,
    expert: text,
    user: text,
    roles: names,
    trigger: optionalText,
    context: jsonObject.optional(),
    messages: z.array(messageSchema),
  }),
  /** More alerts join the message of a run that is still waiting. */
  z.object({ type: z.literal("addition"), ...inRun, text }),
  z.object({ type: z.literal("start"), ...inRun }),
  z.object({ type: z.literal("note"), ...at, author: text, text }),
  /** The expert's prompt or tools from here on. What has not changed is left out. */
  z.object({
    type: z.literal("setup"),
    ...inRun,
    expert: text,
    prompt: optionalText,
    tools: z.array(offeredToolSchema).optional(),
  }),
  z.object({
    type: z.literal("message"),
    ...inRun,
    role: z.enum(["user", "system", "assistant"]),
    text,
    toolCalls: z.array(toolCall).optional(),
  }),
  /** It has no `result` if it was still running at the export. */
  toolCall.extend({
    type: z.literal("call"),
    ...inRun,
    server: optionalText,
    approvedBy: names.optional(),
    writeId: optionalText,
    result: result.optional(),
  }),
  z.object({
    type: z.literal("question"),
    ...inRun,
    id: text,
    text,
    role: optionalText,
    toolCall: toolCall.optional(),
  }),
  /** An approval that needs several people has an answer from each. `by` is null if it expired or was withdrawn. */
  z.object({
    type: z.literal("answer"),
    ...inRun,
    questionId: text,
    answer: z.unknown().optional(),
    by: text.nullable(),
    expired: z.literal(true).optional(),
  }),
  z.object({ type: z.literal("gap"), ...inRun, gap: gapSchema.extend({ kind: gapSchema.shape.kind.catch("other") }) }),
  z.object({ type: z.literal("summary"), ...inRun, text }),
  z.object({
    type: z.literal("end"),
    ...inRun,
    status: z.enum(["completed", "cancelled", "failed"]),
    error: runErrorSchema.optional(),
    usage: usageSchema,
  }),
  z.object({ type: z.literal("settled"), ...at, writeId: text, happened: z.boolean(), note: optionalText, by: text }),
]);

export const recordingSchema = z.object({
  format: z.literal(RECORDING_FORMAT),
  version: z.literal(RECORDING_VERSION),
  exportedAt: timestamp,
  thread: z.object({ id: text, tenant: text, title: text, user: text, trigger: optionalText, createdAt: timestamp }),
  events: z.array(event),
});

/** A thread as `belay export` prints it. */
export type Recording = z.infer<typeof recordingSchema>;
export type RecordingHead = Omit<Recording, "events">;
export type RecordedEvent = z.infer<typeof event>;
export type EventOf<T extends RecordedEvent["type"]> = Extract<RecordedEvent, { type: T }>;
export type RecordedResult = z.infer<typeof result>;
