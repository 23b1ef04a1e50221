import type { z } from "zod";
import { interruptSchema, type RunStatus } from "./events.ts";
import { text, timestamp } from "./fields.ts";
import type { KpiSource } from "./kpi.ts";
import type { ThreadKey, ThreadLog } from "./log.ts";
import type { MemoryStore } from "./memory.ts";
import type { NoticeStore, PostStore } from "./notices.ts";
import type { Page, PageQuery } from "./page.ts";
import type { OfferedTool } from "./requests.ts";
import type { SealedStore } from "./sealed.ts";
import type { Spend } from "./spend.ts";
import type { Reader, ThreadFilter, ThreadSummary } from "./thread.ts";
import type { TriggerStore } from "./triggers.ts";
import type { WriteRecord } from "./writes.ts";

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

/**
 * The log, and indexes over it that are written in the same transaction as its entries. Users get one from
 * `openStore`, hand it to a graph or a service, and `close` it. Its other members are Belay's own, and may change.
 */
export interface Store extends ThreadLog {
  /** The database's path, or its URL without a password or parameters. */
  readonly location: string;
  /** Whether the database had no tables until it was opened this time. */
  readonly isNew: boolean;
  /** With a `reader`, these two leave out the threads that this reader may not read. */
  thread(thread: ThreadKey, reader?: Reader): Promise<ThreadSummary | undefined>;
  /** Most recently updated first. */
  threads(query: { tenant: string; reader?: Reader } & ThreadFilter & PageQuery): Promise<Page<ThreadSummary>>;
  /** The tools of the `setup` entries that have this `toolsHash`. */
  toolList(tenant: string, hash: string): Promise<OfferedTool[] | undefined>;
  run(tenant: string, runId: string): Promise<RunSummary | undefined>;
  /** Keys are unique for a user: `append` throws `idempotency_mismatch` for a second run with the same one. */
  runByIdempotencyKey(tenant: string, user: string, key: string): Promise<RunSummary | undefined>;
  /**
   * Oldest first. A `reader` gets those that ask for one of their roles. From the threads that they may read, they also
   * get those of their own runs, and in shared threads those that ask for no role.
   */
  interrupts(query: { tenant: string; reader?: Reader } & PageQuery): Promise<Page<PendingInterrupt>>;
  /** Threads of every tenant that have a queued or running run, or a paused one with an answer to act on. */
  unfinishedThreads(): Promise<ThreadKey[]>;
  /** The same threads, each with the replica that has claimed its run, if any has. That replica may have died since. */
  claims(): Promise<(ThreadKey & { replica: string | null })[]>;
  /** Threads of every tenant that have an open run, also one that waits for a person. */
  openThreads(): Promise<ThreadKey[]>;
  /** Threads of every tenant with an open question that expires at or before `time`. */
  threadsWithExpiredQuestions(time: string): Promise<ThreadKey[]>;
  /** Threads of every tenant with no open run, last updated before `time`. */
  idleThreads(time: string, limit: number): Promise<ThreadKey[]>;
  /** Removes all of the thread but its writes, KPI figures and spend. Throws `thread_busy` if its log has grown past `seq`. */
  deleteThread(thread: ThreadKey, seq?: number): Promise<void>;
  /** Removes up to `limit` rows from before `time`, and says whether it removed any. `notices` includes receipts. */
  prune(what: "writes" | "kpi" | "notices", time: string, limit: number): Promise<boolean>;
  /** Resolves if a write would succeed now and no damage has been found; throws `store_unavailable` if not. */
  probe(): Promise<void>;
  /** What counts against the tenant's budget for `date`, a day in UTC such as `2026-03-14`. */
  spend(tenant: string, date: string): Promise<Spend>;
  readonly kpi: KpiSource;
  readonly writes: WriteRecord;
  readonly triggers: TriggerStore;
  readonly notices: NoticeStore;
  readonly posts: PostStore;
  /** Sign-ins to the console. */
  readonly sessions: SealedStore;
  /** Sign-ins to MCP servers, and the attempts at them. */
  readonly signIns: SealedStore;
  readonly memory: MemoryStore;
  close(): Promise<void>;
}
