import type { BelayConfig } from "../config/settings.ts";
import { badField } from "../core/errors.ts";
import { MAIN_BRANCH, type Reply, type ToolCallReport } from "../core/events.ts";
import type { EntryOf, LogEntry, ThreadKey } from "../core/log.ts";
import type { Logger } from "../core/logger.ts";
import type { StoredMessage } from "../core/message.ts";
import type { Page, PageQuery } from "../core/page.ts";
import type { Store } from "../core/store.ts";
import type { Sharing, ThreadAccess, ThreadDetail, ThreadFilter, ThreadSummary } from "../core/thread.ts";
import { readWhole } from "../log/large-fields.ts";
import { forCallers, readRun, replyOf, reportOf } from "../runs/reply.ts";
import type { RunRecord } from "../runs/run-record.ts";
import type { Runs } from "../runs/runs.ts";
import type { Subscription } from "../runs/subscription.ts";
import { Access, type Caller, notFound, type Served } from "./access.ts";
import type { Directory } from "./directory.ts";
import { noteBy, screenNote } from "./notes.ts";
import type { Quotas } from "./quotas.ts";

/** A note belongs to no run, and so has no `runId`. */
export type ThreadMessage = StoredMessage & { runId?: string };

interface Parts extends Served {
  readonly config: BelayConfig;
  readonly experts: Directory;
  readonly store: Store;
  readonly quotas: Quotas;
  readonly logger: Logger;
}

/** Threads and their runs, as each caller may see them. A thread that they may not use is reported as not found. */
export class Threads {
  constructor(
    private readonly host: Parts,
    private readonly runs: Runs,
  ) {}

  list(caller: Caller, query: ThreadFilter & PageQuery): Promise<Page<ThreadSummary>> {
    return this.host.store.threads({ ...query, tenant: caller.tenant, reader: this.#accessOf(caller).reader });
  }

  async get(caller: Caller, threadId: string): Promise<ThreadDetail> {
    const { key, summary } = await this.#find(caller, threadId);
    const runs = await this.runs.read(key, ({ openRuns }) => [...openRuns]);
    const interrupts = runs.flatMap((run) => run.pending.map((question) => question.interrupt));
    const openRuns = runs.map(async (run) => {
      const { id, status, main, accepted } = run;
      const waiting = main.step === 0 ? await readWhole(this.host.store, key, accepted, ["input"]) : undefined;
      return { id, user: accepted.user, status, messages: waiting && run.extended(waiting.input).messages };
    });
    const trigger = summary.status === "idle" ? this.host.config.triggers[summary.trigger ?? ""] : undefined;
    const triggerPrompt = trigger?.tenant === key.tenant ? trigger.prompt : undefined;
    return { ...summary, openRuns: await Promise.all(openRuns), interrupts, triggerPrompt };
  }

  /** Oldest first. */
  async messages(caller: Caller, threadId: string, { limit, cursor = "0" }: PageQuery): Promise<Page<ThreadMessage>> {
    const { key } = await this.#find(caller, threadId);
    if (!/^\d{1,9}$/.test(cursor)) throw badField("cursor", "must be the nextCursor of the page before");
    const query = { type: ["message", "note"], branch: MAIN_BRANCH, after: Number(cursor), limit: limit + 1 } as const;
    const entries = await this.host.store.read(key, query);
    const page = entries.slice(0, limit);
    return {
      items: page.flatMap(messagesIn),
      nextCursor: entries.length > limit ? String(page.at(-1)?.seq) : undefined,
    };
  }

  async attachment(caller: Caller, threadId: string, id: string): Promise<EntryOf<"attachment">> {
    const { key } = await this.#find(caller, threadId);
    // The store is asked, and not this replica's copy of the thread, which may not have heard of the file yet.
    const entry = (await this.host.store.read(key, { type: "attachment" })).findLast(
      (entry): entry is EntryOf<"attachment"> => entry.type === "attachment" && entry.id === id,
    );
    if (!entry) throw notFound("attachment", id);
    return readWhole(this.host.store, key, entry, ["text", "images"]);
  }

  /** Renames the thread, or changes who it is open to. */
  async update(caller: Caller, threadId: string, changes: { title?: string; shared?: Sharing }): Promise<ThreadDetail> {
    const access = this.#accessOf(caller);
    await this.runs.amend(access.keyOf(threadId), (thread) => {
      access.requireManage(thread, threadId);
      const isEmpty = changes.title === undefined && changes.shared === undefined;
      return isEmpty ? [] : [{ type: "thread.updated", by: caller.user, ...changes }];
    });
    return this.get(caller, threadId);
  }

  /** Adds a message that starts no run. */
  async addNote(caller: Caller, threadId: string, text: string): Promise<ThreadMessage> {
    this.host.quotas.checkLength("text", text);
    const { key, summary } = await this.#find(caller, threadId);
    const note = noteBy(caller.user, await screenNote(text, caller, summary, this.host));
    await this.runs.amend(key, (thread) => {
      this.#accessOf(caller).requireUse(thread, threadId);
      thread.throwIfTooLarge();
      return [note];
    });
    return note.message;
  }

  /** Gives the reply of the cancelled run, if a run was open. */
  cancel(caller: Caller, threadId: string, runId?: string): Promise<Reply | undefined> {
    const access = this.#accessOf(caller);
    return this.runs.cancel(access.keyOf(threadId), { runId, guard: (thread) => access.requireUse(thread, threadId) });
  }

  delete(caller: Caller, threadId: string): Promise<void> {
    const access = this.#accessOf(caller);
    return this.runs.delete(access.keyOf(threadId), (thread) => access.requireManage(thread, threadId));
  }

  async reply(caller: Caller, runId: string): Promise<Reply> {
    const { run, key } = await this.#readRun(caller, runId);
    return replyOf(run, key.threadId);
  }

  async toolCall(caller: Caller, runId: string, callId: string): Promise<ToolCallReport & { text: string }> {
    const { run, key } = await this.#readRun(caller, runId);
    const result = run.results.get(callId);
    if (!result) throw notFound("tool call", callId);
    const whole = await readWhole(this.host.store, key, result, ["text", "data", "images"]);
    return { ...reportOf(whole, { isWhole: true }), text: whole.text };
  }

  /** The run's events after the sequence number `after`, until it ends or pauses, or the thread is closed to the caller. */
  async follow(caller: Caller, runId: string, after = 0): Promise<Subscription> {
    const key = await this.#threadOf(caller, runId);
    const checkAccess = (thread: ThreadAccess): void => this.#accessOf(caller).requireUse(thread, key.threadId);
    const subscription = this.runs.follow(key, runId, { after, checkAccess });
    // The thread may have been closed after the check above, and before the subscription could hear of it.
    await this.#find(caller, key.threadId).catch((error: unknown) => subscription.revoke(error));
    return subscription;
  }

  #accessOf(caller: Caller): Access {
    return new Access(caller, this.host);
  }

  async #find(caller: Caller, threadId: string): Promise<{ key: ThreadKey; summary: ThreadSummary }> {
    const access = this.#accessOf(caller);
    const key = access.keyOf(threadId);
    const summary = await this.host.store.thread(key, access.reader);
    if (summary) return { key, summary };
    throw notFound("thread", threadId);
  }

  async #threadOf(caller: Caller, runId: string): Promise<ThreadKey> {
    const access = this.#accessOf(caller);
    const run = await this.host.store.run(caller.tenant, runId);
    const key = run && access.keyOf(run.threadId);
    if (key && (await this.host.store.thread(key, access.reader))) return key;
    throw notFound("run", runId);
  }

  async #readRun(caller: Caller, runId: string): Promise<{ run: RunRecord; key: ThreadKey }> {
    const key = await this.#threadOf(caller, runId);
    const run = await readRun(this.host.store, key, runId);
    if (!run) throw notFound("run", runId);
    return { run, key };
  }
}

function messagesIn(entry: LogEntry): ThreadMessage[] {
  if (entry.type === "note") return [entry.message];
  return entry.type === "message" ? [{ ...forCallers(entry.message), runId: entry.runId }] : [];
}
