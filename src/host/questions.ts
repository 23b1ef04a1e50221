import type { BelayError } from "../core/errors.ts";
import type { Interrupt, Reply } from "../core/events.ts";
import type { Page, PageQuery } from "../core/page.ts";
import type { PendingInterrupt, Store } from "../core/store.ts";
import { type Answers, refusalOfYes } from "../runs/answers.ts";
import type { Runs } from "../runs/runs.ts";
import type { Subscription } from "../runs/subscription.ts";
import type { ThreadState } from "../runs/thread-state.ts";
import type { JsonObject } from "../util/json.ts";
import { Access, type Caller, notFound, type OpenQuestion, type Served } from "./access.ts";
import type { Chats } from "./chats.ts";

/** What comes of an answer, as the caller may see it. */
export interface Resumed {
  run: Subscription;
  /** Whether the run still waits, because more people must approve. */
  isPaused: boolean;
  /** False for an approver from outside the thread, who must not be given the run's events. */
  mayRead: boolean;
  /** Waits until the run ends or pauses. */
  reply(): Promise<Reply>;
}

/** The questions that wait for people: which of them each caller sees, and their answers. */
export class Questions {
  constructor(
    private readonly host: Served & { readonly store: Store; readonly chats: Chats },
    private readonly runs: Runs,
  ) {}

  /** Gives those that the caller may answer, and without `answerable` also the others of their own runs. */
  async list(caller: Caller, query: PageQuery & { answerable?: boolean }): Promise<Page<PendingInterrupt>> {
    const access = new Access(caller, this.host);
    const { reader } = access;
    const isListed = async (question: PendingInterrupt): Promise<boolean> => {
      if (!query.answerable && (!reader || question.user === caller.user)) return true;
      if (query.answerable && refusalOfYes(question, caller.user, question.user)) return false;
      // The store has left out the questions of private threads that are not the caller's to answer.
      return !(await access.refusalToAnswer(question, true));
    };
    const items: PendingInterrupt[] = [];
    let { cursor } = query;
    do {
      const limit = query.limit - items.length;
      const page = await this.host.store.interrupts({ tenant: caller.tenant, reader, limit, cursor });
      for (const question of page.items) if (await isListed(question)) items.push(question);
      cursor = page.nextCursor;
    } while (cursor !== undefined && items.length < query.limit);
    return { items, nextCursor: cursor };
  }

  /** Logs the answers, and continues the run as the user who started it. */
  async answer(caller: Caller, threadId: string, answers: JsonObject): Promise<Resumed> {
    const access = new Access(caller, this.host);
    const key = access.keyOf(threadId);
    const ids = Object.keys(answers);
    const refusals = new Map<string, BelayError | undefined>();
    const asked = await this.runs.read(key, (thread) => (access.mayUse(thread) ? openQuestionsOf(thread) : []));
    for (const { question, isShared } of asked.filter(({ question }) => ids.includes(question.id))) {
      refusals.set(question.id, await access.refusalToAnswer(question, isShared));
    }

    let mayRead = false;
    const choose = (thread: ThreadState): Answers => {
      mayRead = access.mayUse(thread);
      const isForCallersRole = (id: string): boolean => caller.roles.some((role) => role === thread.interrupts.get(id));
      if (!mayRead && !(ids.length > 0 && ids.every(isForCallersRole))) throw notFound("thread", threadId);
      const permit = ({ id }: Interrupt): void => {
        if (isForCallersRole(id) || (refusals.has(id) && !refusals.get(id))) return;
        throw refusals.get(id) ?? notFound("thread", threadId);
      };
      // The starter's token may be newer than the one that the run has. The run must never get another user's token.
      const isStarter = thread.openRuns[0]?.accepted.user === caller.user;
      return {
        answers,
        by: caller.user,
        permit,
        sealedToken: isStarter ? this.host.chats.encryptedTokenOf(caller) : undefined,
      };
    };
    const run = await this.runs.answer(key, choose, (thread) => mayRead && access.requireUse(thread, threadId));
    const staysPaused = ({ openRuns: [open] }: ThreadState): boolean =>
      open?.id === run.runId && open.status === "interrupted";
    // The answers are stored by now, so a failure to read the thread must not fail the request.
    const isPaused = await this.runs.read(key, staysPaused).catch(() => false);
    return { run, isPaused, mayRead, reply: async () => (mayRead ? run.reply() : forOutsider(await run.reply(), ids)) };
  }
}

function openQuestionsOf({ openRuns: [run], shared }: ThreadState): { question: OpenQuestion; isShared: boolean }[] {
  if (!run) return [];
  const { user, expert } = run.accepted;
  return run.pending.map(({ interrupt }) => ({ question: { ...interrupt, user, expert }, isShared: shared !== false }));
}

/** A reply that says nothing but how a run stands. */
export function statusOnly({ threadId, runId, status }: Pick<Reply, "threadId" | "runId" | "status">): Reply {
  const usage = { inputTokens: 0, outputTokens: 0 };
  return { threadId, runId, status, answer: "", toolCalls: [], gaps: [], interrupts: [], usage };
}

/** An approver from outside the thread learns what came of the questions that they answered, and of those calls. */
export function forOutsider(reply: Reply, interruptIds: string[]): Reply {
  const answers = reply.answers?.filter(({ interruptId }) => interruptIds.includes(interruptId));
  const isApproved = (id: string | undefined): boolean =>
    id !== undefined && !!answers?.some(({ callId }) => callId === id);
  return {
    ...statusOnly(reply),
    toolCalls: reply.toolCalls
      .filter(({ id }) => isApproved(id))
      .map(({ data: _data, dataOmitted: _, ...call }) => call),
    gaps: reply.gaps.filter(({ callId }) => isApproved(callId)),
    interrupts: reply.interrupts.filter(({ id }) => interruptIds.includes(id)),
    ...(answers?.length && { answers }),
  };
}
