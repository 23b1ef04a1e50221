import { z } from "zod";
import { interruptSchema, runStatusSchema } from "./events.ts";
import { names, text, timestamp } from "./fields.ts";

/** Who a thread is open to besides its owner and the admins: nobody, the whole tenant, or the holders of some roles. */
export type Sharing = boolean | readonly string[];

/** The facts that decide who may use a thread. */
export interface ThreadAccess {
  /** It is missing if the thread does not exist. */
  readonly owner: string | undefined;
  readonly shared: Sharing;
  /** Every expert that has been sent a message in the thread. */
  readonly experts: ReadonlySet<string>;
}

/** Someone who may read their own threads, and those that are shared with them and have had only these `experts`. */
export interface Reader {
  user: string;
  roles: readonly string[];
  experts: readonly string[];
}

const threadStatusSchema = z.enum([...runStatusSchema.options, "idle"]);
const incidentStatusSchema = z.enum(["firing", "resolved"]);

export const threadSummarySchema = z.object({
  id: text,
  /** The owner, who sent the first message. */
  user: text,
  /** The expert of the latest run. */
  expert: text,
  /** The start of the first message, unless the thread has been renamed. */
  title: text,
  shared: z.boolean().or(names).describe("Whether it is open to the tenant, or the roles that it is open to."),
  /** The status of the oldest open run, or else of the latest run. It is `idle` for an incident that has had no run. */
  status: threadStatusSchema,
  trigger: text.optional().describe("The trigger that began the thread."),
  incident: incidentStatusSchema.optional().describe("Given if alerts began the thread: whether any is still firing."),
  createdAt: timestamp,
  /** When a run was last accepted or finished, or a person last changed the thread or added a note. */
  updatedAt: timestamp,
});

export type ThreadSummary = z.infer<typeof threadSummarySchema>;

export const threadDetailSchema = threadSummarySchema.extend({
  /** Oldest first. A run that has not begun has the `messages` that it will add to the thread. */
  openRuns: z.array(z.object({ id: text, user: text, status: runStatusSchema, messages: z.unknown().optional() })),
  interrupts: z.array(interruptSchema),
  triggerPrompt: text.optional().describe("While the thread is idle: the message that its trigger would have sent."),
});

export type ThreadDetail = z.infer<typeof threadDetailSchema>;

export const threadFilterSchema = z.object({
  q: text.max(1000).optional().describe("Words that the title, or one message, must all hold."),
  user: text.optional().describe("The owner."),
  expert: text.optional(),
  shared: z.stringbool().optional(),
  status: threadStatusSchema.optional(),
  trigger: text.optional(),
  incident: z
    .enum([...incidentStatusSchema.options, "any"])
    .optional()
    .describe("Only threads that alerts began."),
});

export type ThreadFilter = z.infer<typeof threadFilterSchema>;
