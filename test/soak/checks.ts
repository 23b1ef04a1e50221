import { isDeepStrictEqual as same } from "node:util";
import type { Reply, ToolCallReport } from "../../src/core/events.ts";
import { LEADS } from "./project.ts";
import { isOver, isWrite, type Job, jobsIn, type Pairing, type Tally } from "./tally.ts";

/** The crashes in a row after which a run may fail with `crash_loop`, as docs/promises.md states them. */
const crashLimit = ({ replicas }: Tally): number => (replicas === 1 ? 4 : 8);
/** A call is tried five times, and one fault can spoil two attempts. So it must survive two faults, but not three. */
const FAULTS_TO_SURVIVE = 2;

export interface Violation {
  check: string;
  evidence: string;
}

function indexBy<T>(items: readonly T[], keys: (item: T) => string | string[]): (key: string) => T[] {
  const index = new Map<string, T[]>();
  for (const item of items) {
    for (const key of [keys(item)].flat()) index.set(key, [...(index.get(key) ?? []), item]);
  }
  return (key) => index.get(key) ?? [];
}

const distinct = <T>(items: T[]): T[] => [...new Set(items)];
const show = (value: unknown): string => JSON.stringify(value);

type Call = ToolCallReport & { key: string; reply: Reply };

/** The tally, with the lookups that the checks need. */
class Evidence {
  readonly replies: Reply[];
  readonly calls: Call[];
  readonly callsOf;
  readonly effectsOf;
  readonly votesOn;
  readonly recordsOf;
  readonly repliesOf;
  readonly promptsAsking;
  readonly promptsShowing;
  readonly deliveriesFor;
  readonly messagesOf;

  constructor(readonly tally: Tally) {
    this.replies = tally.threads.flatMap(({ replies }) => replies);
    this.calls = this.replies.flatMap((reply) =>
      reply.toolCalls.map((call) => ({ ...call, key: String(call.arguments.key), reply })),
    );
    this.callsOf = indexBy(this.calls, ({ key }) => key);
    this.effectsOf = indexBy(tally.effects, ({ key }) => key);
    this.votesOn = indexBy(tally.votes, ({ key }) => key);
    this.recordsOf = indexBy(tally.writes, (write) => String(write.arguments.key));
    this.repliesOf = indexBy(this.replies, ({ runId }) => runId);
    this.promptsAsking = indexBy(tally.prompts, ({ asked }) => asked);
    this.promptsShowing = indexBy(tally.prompts, ({ results }) => Object.keys(results));
    this.deliveriesFor = indexBy(tally.deliveries, ({ data }) => data.threadId);
    const messages = tally.threads.flatMap((thread) => thread.messages.map((message) => ({ ...message, thread })));
    this.messagesOf = indexBy(messages, ({ jobs }) => jobs);
  }

  jobs(kind?: Job["kind"]): Job[] {
    return Object.values(this.tally.jobs).filter((job) => job.kind === (kind ?? job.kind));
  }

  jobOf(key: string): Job | undefined {
    return this.tally.jobs[jobsIn(key)[0] ?? ""];
  }

  replyTo({ id, acks }: Job): Reply | undefined {
    return this.repliesOf(this.messagesOf(id)[0]?.runId ?? acks[0]?.runId ?? "")[0];
  }

  /** Each time that the model saw the call's result. */
  resultsShown(call: Call): { at: number; text: string }[] {
    const nth = this.callsOf(call.key).indexOf(call);
    return this.promptsShowing(call.key).flatMap(({ at, results }) => {
      const text = results[call.key]?.[nth];
      return text === undefined ? [] : { at, text };
    });
  }

  /** The kills and faults between the model's asking for a call and its seeing the result. */
  troubleDuring(call: Call): Pick<Tally, "kills" | "faults"> {
    const { key } = call;
    const nth = this.callsOf(key).indexOf(call);
    const from = this.promptsAsking(key).findLast(({ results }) => (results[key]?.length ?? 0) === nth)?.at ?? 0;
    const to = this.resultsShown(call)[0]?.at ?? this.jobOf(key)?.endedAt ?? Infinity;
    return {
      kills: this.tally.kills.filter(({ at, until }) => until >= from && at <= to),
      faults: this.tally.faults.filter(({ at }) => at >= from && at <= to),
    };
  }

  /** Who had sent a yes before the server ran the call. */
  approversOf(key: string, at: number): string[] {
    return distinct(this.votesOn(key).flatMap((vote) => (vote.approved && vote.at <= at ? vote.by : [])));
  }
}

type Check = (evidence: Evidence) => Iterable<string>;

/** The calls that do not get exactly one result before anything else is said. */
function unpaired(messages: Pairing[]): string[] {
  const wrong: string[] = [];
  let open = new Set<string>();
  for (const { asks, answers } of messages) {
    if (answers === undefined) {
      wrong.push(...open);
      open = new Set(asks);
    } else if (!open.delete(answers)) wrong.push(answers);
  }
  return [...wrong, ...open];
}

const noDanglingCall: Check = function* ({ tally }) {
  for (const { jobs, messages } of tally.prompts) {
    for (const id of unpaired(messages)) yield `the model got ${jobs.at(-1)} without exactly one result for ${id}`;
  }
  for (const { tenant, id: thread, messages } of tally.threads) {
    for (const id of unpaired(messages)) yield `thread ${thread} of ${tenant} lacks exactly one result for ${id}`;
  }
};

const noWriteTwice: Check = function* (e) {
  for (const key of distinct(e.tally.effects.filter(({ tool }) => isWrite(tool)).map(({ key }) => key))) {
    const effects = e.effectsOf(key);
    const outcomes = e.callsOf(key).map(({ outcome }) => outcome);
    if (effects.length > 1) yield `the server ran the write ${key} ${effects.length} times`;
    if (!outcomes.includes("ok") && !outcomes.includes("unknown"))
      yield `${key} ran, but its reply says ${show(outcomes)}`;
    for (const { tool, at } of effects) {
      const needsApproval = tool === "drop" || e.jobOf(key)?.kind === "alert";
      if (needsApproval && e.approversOf(key, at).length < LEADS.length) yield `${key} ran without its approvals`;
    }
  }
  for (const { key, outcome } of e.calls) {
    if (outcome === "ok" && e.effectsOf(key).length === 0) yield `${key} is ok, but the server never ran it`;
  }
};

/** A call may fail only for a reason that the soak gave it. An expired token or session is never such a reason. */
const recoveryInTheSameTurn: Check = function* (e) {
  for (const call of e.calls) {
    const { key, name, outcome, cause, reply } = call;
    if (outcome === "ok") continue;
    const { kills, faults } = e.troubleDuring(call);
    const wasCutOff = reply.status !== "completed";
    const wasLost = name === "ops__lossy_write" || kills.length > 0 || faults.some(({ kind }) => kind === "restart");
    // A step waits only 3 s for a new process's first connection, which a busy machine can overrun.
    const wasNotOffered = e.promptsAsking(key).at(-1)?.hasTools === false;
    const isExplained = {
      error: name === "ops__broken_read",
      invalid: false,
      unavailable: faults.length > FAULTS_TO_SURVIVE || wasNotOffered,
      unknown: isWrite(name) && (wasLost || wasCutOff),
      denied: e.votesOn(key).some(({ approved }) => !approved),
      cancelled: wasCutOff,
    }[outcome];
    if (!isExplained)
      yield `${key} ended ${outcome} after ${kills.length} kills and the faults ${show(faults)}: ${cause}`;
  }
};

const tenantIsNotChosen: Check = function* (e) {
  const { effects, prompts, writes, deliveries, threads } = e.tally;
  for (const { key, tenant, user, tokenOf } of effects) {
    const job = e.jobOf(key);
    if (same([tenant, tokenOf, user], [job?.tenant, job?.tenant, job?.user])) continue;
    yield `${key} of ${job?.user} at ${job?.tenant} ran as ${user} at ${tenant}, with the token of ${tokenOf}`;
  }
  for (const { jobs } of prompts) {
    if (distinct(jobs.map((id) => e.jobOf(id)?.tenant)).length > 1) yield `one prompt mixes the tenants of ${jobs}`;
  }
  const shown = [
    ...writes.map(({ tenant, arguments: args }) => ({ tenant, where: "record of writes", what: args })),
    ...deliveries.map(({ tenant, data }) => ({ tenant, where: "webhook", what: data })),
    ...threads.map(({ tenant, ...thread }) => ({ tenant, where: "threads", what: thread })),
  ];
  for (const { tenant, where, what } of shown) {
    for (const id of jobsIn(show(what))) {
      if (e.jobOf(id)?.tenant !== tenant) yield `the ${where} of ${tenant} got ${id}, which is another tenant's`;
    }
  }
};

/** Says what is wrong with the way in which the run of a job has ended, if anything is. */
function* wrongEnding(e: Evidence, job: Job, reply: Reply): Iterable<string> {
  const { id, cancel, steps, endedAt = Infinity } = job;
  const keys = reply.toolCalls.map((call) => String(call.arguments.key));
  if (!isOver(reply)) {
    yield `the run of ${id} is still ${reply.status}`;
  } else if (reply.status === "cancelled" ? !cancel : cancel === "confirmed") {
    yield `${id} is ${reply.status}, and its cancel was ${cancel ?? "never sent"}`;
  } else if (reply.status === "completed") {
    const missing = steps.flat().filter(({ key }) => !keys.includes(key));
    if (missing.length > 0 || reply.answer !== "All done.")
      yield `${id} completed without all of its calls and its answer`;
  } else if (reply.status === "failed") {
    // The run made progress when it stored its last call, so only the kills since the model asked for that can count.
    const since = e.promptsAsking(keys.at(-1) ?? "")[0]?.at ?? job.sentAt;
    const kills = e.tally.kills.filter(({ at, until }) => until >= since && at <= endedAt);
    const isCrashLoop = reply.error?.code === "crash_loop" && kills.length >= crashLimit(e.tally);
    if (!isCrashLoop) yield `${id} failed after ${kills.length} kills: ${show(reply.error)}`;
  }
}

const nothingAcceptedIsLost: Check = function* (e) {
  for (const job of e.jobs("chat").filter(({ acks }) => acks.length > 0)) {
    const reply = e.replyTo(job);
    const copies = e.messagesOf(job.id).length;
    if (!reply) {
      yield `${job.id} was acknowledged as ${show(job.acks)}, and has no run`;
      continue;
    }
    if (job.acks.some(({ runId }) => runId !== reply.runId)) yield `${job.id} has several runs: ${show(job.acks)}`;
    if (copies > 1 || (copies === 0 && reply.status !== "cancelled"))
      yield `${job.id} is in its thread ${copies} times`;
    yield* wrongEnding(e, job, reply);
    for (const [id, outcome] of Object.entries(job.streamed)) {
      const stored = reply.toolCalls.find((call) => call.id === id)?.outcome;
      if (stored !== outcome)
        yield `the stream of ${job.id} said that ${id} was ${outcome}, and its reply says ${stored}`;
    }
  }
  for (const { key, interruptId, by, approved, isAcknowledged } of e.tally.votes) {
    const reply = e.callsOf(key)[0]?.reply;
    if (!isAcknowledged || reply?.status !== "completed") continue;
    const answer = reply.answers?.find((each) => each.interruptId === interruptId);
    const isKept = approved ? answer?.approvedBy?.includes(by) : answer?.by === by;
    if (!isKept) yield `${by}'s answer about ${key} was acknowledged, and the reply has ${show(answer)}`;
  }
};

const answersStateTheirGaps: Check = function* (e) {
  for (const call of e.calls) {
    const { id, key, name, outcome, reply } = call;
    const stated = reply.gaps.filter(({ callId }) => callId === id).map((gap) => gap.outcome);
    if (!same(stated, outcome === "ok" ? [] : [outcome]))
      yield `${key} ended ${outcome}, and its gaps say ${show(stated)}`;
    if (outcome === "ok" && /lossy|broken/.test(name)) yield `${key} is ok, although the server gave no result`;
    const expected = { ok: `did ${key}`, error: `could not do ${key}` }[outcome as string] ?? `[${outcome}]`;
    const told = distinct(e.resultsShown(call).map(({ text }) => text));
    const isUntold = told.length === 0 && reply.status === "completed";
    if (isUntold || !told.every((text) => text.includes(expected))) {
      yield `${key} ended ${outcome}, and the model was told ${show(told)}`;
    }
  }
  for (const job of e.jobs().filter(({ expert }) => expert === "partial")) {
    const reply = e.replyTo(job);
    const isStated = reply?.gaps.some(({ kind, server }) => kind === "server_down" && server === "down");
    if (reply?.status === "completed" && !isStated) yield `the reply to ${job.id} does not say that a server was down`;
  }
};

const everyAlertOnce: Check = function* (e) {
  const alerts = e.jobs("alert").filter(({ acks }) => acks.length > 0);
  for (const job of alerts) {
    const [first, ...others] = e.messagesOf(job.id);
    const reply = e.replyTo(job);
    if (!first || !reply || others.length > 0) {
      yield `the alert ${job.id} is in the messages of ${e.messagesOf(job.id).length} runs`;
      continue;
    }
    const isAsAcknowledged = job.acks.every(
      ({ threadId, runId = reply.runId }) => threadId === first.thread.id && runId === reply.runId,
    );
    if (!isAsAcknowledged) yield `the alert ${job.id} has ${reply.runId}, but was acknowledged as ${show(job.acks)}`;
    yield* wrongEnding(e, job, reply);
  }
  for (const { id, replies } of distinct(alerts.flatMap((job) => e.messagesOf(job.id)[0]?.thread ?? []))) {
    const deliveries = e.deliveriesFor(id);
    const notices = [...new Map(deliveries.filter(({ isTaken }) => isTaken).map((each) => [each.id, each])).values()];
    const heard = notices.flatMap(({ type, data }) =>
      type === "run.interrupted" ? [] : [[type, data.runId, data.status]],
    );
    const due = replies.map(({ runId, status }) => ["run.finished", runId, status]);
    if (!same(heard, [...due, ["incident.resolved", undefined, undefined]])) {
      yield `the runs of ${id} ended as ${show(due)}, and it resolved, but the team heard ${show(heard)}`;
    }
    for (const notice of notices) {
      const isAlike = deliveries.every((copy) => copy.id !== notice.id || same(copy.data, notice.data));
      if (!isAlike) yield `the copies of notice ${notice.id} differ`;
    }
  }
};

const everyWriteOnRecord: Check = function* (e) {
  for (const { key, at } of e.tally.effects.filter(({ tool }) => isWrite(tool))) {
    const records = e.recordsOf(key).map(({ user, approvedBy }) => ({ user, approvedBy }));
    const truth = { user: e.jobOf(key)?.user, approvedBy: e.approversOf(key, at) };
    if (!same(records, [truth])) yield `${key} ran for ${show(truth)}, and the record has ${show(records)}`;
  }
  for (const { callId, outcome, arguments: args } of e.tally.writes) {
    const replied = e.callsOf(String(args.key)).find(({ id }) => id === callId)?.outcome;
    if (outcome !== replied) yield `${args.key} is on record as ${outcome}, and its reply says ${replied}`;
  }
  for (const { id, key, outcome } of e.calls) {
    const isRecorded = e.recordsOf(key).some(({ callId }) => callId === id);
    if (outcome === "unknown" && !isRecorded) yield `${key} may have run, and is not on record`;
  }
};

export const CHECKS: Record<string, Check> = {
  "1. No dangling call": noDanglingCall,
  "2. No write is sent twice": noWriteTwice,
  "3. Recovery in the same turn": recoveryInTheSameTurn,
  "4. The model never chooses the tenant": tenantIsNotChosen,
  "5. Nothing accepted is lost": nothingAcceptedIsLost,
  "6. Answers state their gaps": answersStateTheirGaps,
  "7. Every alert is looked into once, and the team hears": everyAlertOnce,
  "8. Every write is on record": everyWriteOnRecord,
  "No other error": ({ tally }) => tally.errors,
};

export function violationsIn(tally: Tally): Violation[] {
  const evidence = new Evidence(tally);
  return Object.entries(CHECKS).flatMap(([check, run]) =>
    [...run(evidence)].map((text) => ({ check, evidence: text })),
  );
}
