import type { Identity } from "../core/context.ts";
import { badField } from "../core/errors.ts";
import { MAIN_BRANCH, type Reply, type ToolCallReport } from "../core/events.ts";
import type { StoredMessage } from "../core/message.ts";
import type { Page, PageQuery, PendingInterrupt, Store, ThreadDetail, ThreadSummary } from "../core/store.ts";
import { readWhole } from "../log/large-fields.ts";
import { forCallers, readRun, replyOf, reportOf } from "../runs/reply.ts";
import type { RunRecord } from "../runs/run-record.ts";
import type { DeleteGuard, Runs } from "../runs/runs.ts";
import type { Subscription } from "../runs/subscription.ts";
import { isAdmin, keyOf, mayUseThread, notFound } from "./access.ts";

/** Threads and their runs, as each caller may see them. Someone else's thread is reported as not found. */
export class Threads {
  constructor(
    private readonly store: Store,
    private readonly runs: Runs,
  ) {}

  list(caller: Identity, query: PageQuery & { expert?: string }): Promise<Page<ThreadSummary>> {
    return this.store.threads({ ...query, tenant: caller.tenant, user: isAdmin(caller) ? undefined : caller.user });
  }

  async get(caller: Identity, threadId: string): Promise<ThreadDetail> {
    const summary = await this.#summary(caller, threadId);
    const key = keyOf(caller, threadId);
    const runs = await this.runs.read(key, ({ openRuns }) => [...openRuns]);
    const interrupts = runs.flatMap((run) => run.pending.map((question) => question.interrupt));
    const openRuns = runs.map(async ({ id, status, main, accepted }) => {
      const waiting = main.step === 0 ? await readWhole(this.store, key, accepted, ["input"]) : undefined;
      return { id, status, messages: waiting?.input?.messages };
    });
    return { ...summary, openRuns: await Promise.all(openRuns), interrupts };
  }

  /** Oldest first. */
  async messages(
    caller: Identity,
    threadId: string,
    { limit, cursor = "0" }: PageQuery,
  ): Promise<Page<StoredMessage & { runId: string }>> {
    await this.#summary(caller, threadId);
    if (!/^\d{1,9}$/.test(cursor)) throw badField("cursor", "must be the nextCursor of the page before");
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

  /** Gives the reply of the cancelled run, if a run was open. */
  cancel(caller: Identity, threadId: string, runId?: string): Promise<Reply | undefined> {
    return this.runs.cancel(keyOf(caller, threadId), { runId, guard: ownedBy(caller, threadId) });
  }

  delete(caller: Identity, threadId: string): Promise<void> {
    return this.runs.delete(keyOf(caller, threadId), ownedBy(caller, threadId));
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
    const { run, threadId } = await this.#readRun(caller, runId);
    const result = run.results.get(callId);
    if (!result) throw notFound("tool call", callId);
    const whole = await readWhole(this.store, keyOf(caller, threadId), result, ["text", "data", "images"]);
    return { ...reportOf(whole, { isWhole: true }), text: whole.text };
  }

  /** The run's events after the sequence number `after`, until it ends or pauses. */
  async follow(caller: Identity, runId: string, after = 0): Promise<Subscription> {
    const threadId = await this.#threadOf(caller, runId);
    return this.runs.follow(keyOf(caller, threadId), runId, after);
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

function ownedBy(caller: Identity, threadId: string): DeleteGuard {
  return ({ owner }) => {
    if (!mayUseThread(caller, owner)) throw notFound("thread", threadId);
  };
}
