import { z } from "zod";
import { instant, jsonObject, names, optionalText, outcome, text, timestamp } from "./fields.ts";
import type { Page, PageQuery } from "./page.ts";
import type { Reader } from "./thread.ts";

const settlementSchema = z.object({ happened: z.boolean(), note: optionalText, by: text, at: timestamp });

/** What a person found had become of a write whose outcome is `unknown`. */
export type Settlement = z.infer<typeof settlementSchema>;

const writeOutcome = z.enum([...outcome.options, "running"]);

export const writeSchema = z.object({
  id: text,
  threadId: text,
  runId: text,
  callId: text,
  expert: text,
  server: optionalText,
  name: text,
  arguments: jsonObject,
  user: text.describe("Who asked: the user whose run made the call."),
  approvedBy: names.describe("In the order in which they approved."),
  outcome: writeOutcome,
  startedAt: timestamp,
  settled: settlementSchema.optional(),
  threadDeleted: z.literal(true).optional().describe("A thread that has this threadId now is another one."),
});

/** A call that was sent, of a tool that may change something. */
export type Write = z.infer<typeof writeSchema>;

export type WriteOutcome = Write["outcome"];

export const writeFilterSchema = z.object({
  outcome: writeOutcome.optional(),
  user: optionalText.describe("Who asked."),
  server: optionalText,
  callId: optionalText,
  since: instant.optional().describe("Started at or after this time."),
  until: instant.optional().describe("Started before this time."),
});

export type WriteFilter = z.infer<typeof writeFilterSchema>;

/** A `reader` sees the writes that they asked for or approved, and those of the threads that they may read. */
export interface WriteQuery extends WriteFilter, PageQuery {
  tenant: string;
  id?: string;
  reader?: Reader;
}

/** The record of writes. It is derived from the log, and outlives each thread. */
export interface WriteRecord {
  /** Newest first. */
  list(query: WriteQuery): Promise<Page<Write>>;
  /** Settles a write whose thread has been deleted. Any other is settled by an entry in its thread. */
  settle(tenant: string, id: string, settlement: Settlement): Promise<void>;
}
