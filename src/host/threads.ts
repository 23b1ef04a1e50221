import type { Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import { type Interrupt, MAIN_BRANCH, type Reply, type RunStatus, type ToolCallReport } from "../core/events.ts";
import type { ThreadKey } from "../core/log.ts";
import type { StoredMessage } from "../core/message.ts";
import type { Page, PageQuery, PendingInterrupt, Store, ThreadSummary } from "../core/store.ts";
import type { Dispatcher, Guard } from "../runs/dispatcher.ts";
import { forCallers, readRun, replyOf, wholeReport } from "../runs/reply.ts";
import type { RunRecord } from "../runs/run-record.ts";
import type { Subscription } from "../runs/subscription.ts";
import { isAdmin, mayUseThread, notFound } from "./access.ts";

export interface ThreadDetail extends ThreadSummary {
  /** Oldest first. `messages` are those that wait to enter the thread. */
  openRuns: { id: string; status: RunStatus; messages?: unknown }[];
  interrupts: Interrupt[];
}

/** Threads and their runs, as each caller may see them. Whatever is someone else's does not exist. */
export class Threads {
  constructor(
    private readonly store: Store,
    private readonly dispatcher: Dispatcher,
  ) {}

  list(caller: Identity, query: PageQuery & { expert?: string }): Promise<Page<ThreadSummary>> {
    return this.store.threads({ ...query, tenant: caller.tenant, user: isAdmin(caller) ? undefined : caller.user });
  }

  async get(caller: Identity, threadId: string): Promise<ThreadDetail> {
    const summary = await this.#summary(caller, threadId);
    return this.dispatcher.scheduler.threads.use(keyOf(caller, threadId), ({ state: { openRuns } }) => ({
      ...summary,
      openRuns: openRuns.map(({ id, status, main, accepted }) => ({
        id,
        status,
        messages: main.step === 0 ? accepted.input.messages : undefined,
      })),
      interrupts: openRuns.flatMap((run) => run.pending.map((question) => question.interrupt)),
    }));
  }

  /** Oldest first. */
  async messages(
    caller: Identity,
    threadId: string,
    { limit, cursor = "0" }: PageQuery,
  ): Promise<Page<StoredMessage & { runId: string }>> {
    await this.#summary(caller, threadId);
    if (!/^\d{1,9}$/.test(cursor)) {
      throw new BelayError("invalid_request", "cursor: must be the nextCursor of the page before", {
        details: { field: "cursor" },
      });
    }
    const query = { type: "message", branch: MAIN_BRANCH, after: Number(cursor), limit: limit + 1 } as const;
    const entries = await this.store.read(keyOf(caller, threadId), query);
    const page = entries.slice(0, limit);
    return {
      items: page.flatMap((entry) =>
        entry.type === "message" ? [{ ...forCallers(entry.message), runId: entry.runId }] : [],
      ),
      nextCursor: entries.length > limit ? String(page.at(-1)?.seq) : undefined,
    };
  }

  /** Gives the reply of the run that it ended, if there was one. */
  cancel(caller: Identity, threadId: string, runId?: string): Promise<Reply | undefined> {
    return this.dispatcher.cancel(keyOf(caller, threadId), { runId, guard: ownedBy(caller, threadId) });
  }

  delete(caller: Identity, threadId: string): Promise<void> {
    const key = keyOf(caller, threadId);
    return this.dispatcher.erase(key, ownedBy(caller, threadId), () => this.store.deleteThread(key));
  }

  interrupts(
    caller: Identity,
    { answerable, ...query }: PageQuery & { answerable?: boolean },
  ): Promise<Page<PendingInterrupt>> {
    return this.store.interrupts({
      ...query,
      tenant: caller.tenant,
      for: isAdmin(caller) ? undefined : caller,
      withinRoles: answerable ? caller.roles : undefined,
    });
  }

  async reply(caller: Identity, runId: string): Promise<Reply> {
    const { run, threadId } = await this.#readRun(caller, runId);
    return replyOf(run, threadId);
  }

  async toolCall(caller: Identity, runId: string, callId: string): Promise<ToolCallReport & { text: string }> {
    const result = (await this.#readRun(caller, runId)).run.results.get(callId);
    if (!result) throw notFound("tool call", callId);
    return { ...wholeReport(result), text: result.text };
  }

  /** The run's events after the sequence number `after`, until it ends or pauses. */
  async follow(caller: Identity, runId: string, after = 0): Promise<Subscription> {
    const threadId = await this.#threadOf(caller, runId);
    return this.dispatcher.scheduler.subscribers.subscribe(keyOf(caller, threadId), runId, after, true);
  }

  async #summary(caller: Identity, threadId: string): Promise<ThreadSummary> {
    const summary = await this.store.thread(keyOf(caller, threadId));
    if (summary && mayUseThread(caller, summary.user)) return summary;
    throw notFound("thread", threadId);
  }

  async #threadOf(caller: Identity, runId: string): Promise<string> {
    const run = await this.store.run(caller.tenant, runId);
    const thread = run && (await this.store.thread(keyOf(caller, run.threadId)));
    if (thread && mayUseThread(caller, thread.user)) return thread.id;
    throw notFound("run", runId);
  }

  async #readRun(caller: Identity, runId: string): Promise<{ run: RunRecord; threadId: string }> {
    const threadId = await this.#threadOf(caller, runId);
    const run = await readRun(this.store, keyOf(caller, threadId), runId);
    if (!run) throw notFound("run", runId);
    return { run, threadId };
  }
}

export function keyOf({ tenant }: Identity, threadId: string): ThreadKey {
  return { tenant, threadId };
}

function ownedBy(caller: Identity, threadId: string): Guard {
  return ({ owner }) => {
    if (!mayUseThread(caller, owner)) throw notFound("thread", threadId);
  };
}
