import { z } from "zod";
import { interruptSchema, type RunStatus, runStatusSchema } from "./events.ts";
import { text, timestamp } from "./fields.ts";
import type { KpiSource } from "./kpi.ts";
import type { ThreadKey, ThreadLog } from "./log.ts";
import type { MemoryStore } from "./memory.ts";

export const threadSummarySchema = z.object({
  id: text,
  /** The owner, who sent the first message. */
  user: text,
  /** The expert of the latest run. */
  expert: text,
  /** The start of the first message. */
  title: text,
  /** The status of the oldest open run, or else of the latest run. */
  status: runStatusSchema,
  createdAt: timestamp,
  /** When a run was last accepted or finished. */
  updatedAt: timestamp,
});

export type ThreadSummary = z.infer<typeof threadSummarySchema>;

export const threadDetailSchema = threadSummarySchema.extend({
  /** Oldest first. A run that has not begun has the `messages` that it will add to the thread. */
  openRuns: z.array(z.object({ id: text, status: runStatusSchema, messages: z.unknown().optional() })),
  interrupts: z.array(interruptSchema),
});
export type ThreadDetail = z.infer<typeof threadDetailSchema>;

export interface RunSummary {
  id: string;
  threadId: string;
  user: string;
  expert: string;
  status: RunStatus;
  /** A digest of the request, if it came with an idempotency key. */
  fingerprint?: string;
}

export const pendingInterruptSchema = interruptSchema.extend({
  threadId: text,
  runId: text,
  expert: text,
  /** The user who started the run, and as whom it acts. */
  user: text,
  createdAt: timestamp,
});

export type PendingInterrupt = z.infer<typeof pendingInterruptSchema>;

export interface PageQuery {
  limit: number;
  /** The `nextCursor` of the page before. Anything else is an `invalid_request`. */
  cursor?: string;
}

export interface Page<T> {
  items: T[];
  nextCursor?: string;
}

/**
 * The log, and indexes over it that are written in the same transaction as its entries. Users get one from
 * `openStore`, hand it to a graph or a service, and `close` it. Its other members are Belay's own, and may change.
 */
export interface Store extends ThreadLog {
  /** The database's path, or its URL without a password or parameters. */
  readonly location: string;
  /** Whether the database had no tables until it was opened this time. */
  readonly isNew: boolean;
  thread(thread: ThreadKey): Promise<ThreadSummary | undefined>;
  /** Most recently updated first. */
  threads(query: { tenant: string; user?: string; expert?: string } & PageQuery): Promise<Page<ThreadSummary>>;
  run(tenant: string, runId: string): Promise<RunSummary | undefined>;
  /** Keys are unique for a user: `append` throws `idempotency_mismatch` for a second run with the same one. */
  runByIdempotencyKey(tenant: string, user: string, key: string): Promise<RunSummary | undefined>;
  /**
   * Oldest first. With `for`: only those of that user's runs, and those that ask for one of those roles. With
   * `withinRoles`: none that asks for any other role.
   */
  interrupts(
    query: {
      tenant: string;
      for?: { user: string; roles: readonly string[] };
      withinRoles?: readonly string[];
    } & PageQuery,
  ): Promise<Page<PendingInterrupt>>;
  /** Threads of every tenant that have a queued or running run, or a paused one with an answer to act on. */
  unfinishedThreads(): Promise<ThreadKey[]>;
  /** Threads of every tenant that have an open run, also one that waits for a person. */
  openThreads(): Promise<ThreadKey[]>;
  /** Threads of every tenant with an open question that expires at or before `time`. */
  threadsWithExpiredQuestions(time: string): Promise<ThreadKey[]>;
  /** Threads of every tenant with no open run, last updated before `time`. */
  idleThreads(time: string, limit: number): Promise<ThreadKey[]>;
  /** Removes the thread's entries, and all derived from them. Throws `thread_busy` if its log has grown past `seq`. */
  deleteThread(thread: ThreadKey, seq?: number): Promise<void>;
  /** Resolves if a write would succeed now and no damage has been found; throws `store_unavailable` if not. */
  probe(): Promise<void>;
  readonly kpi: KpiSource;
  readonly memory: MemoryStore;
  close(): Promise<void>;
}
