import { expect, it } from "vitest";
import { CHECKS, violationsIn } from "./checks.ts";
import { emptyTally } from "./tally.ts";

/** A chat whose write a kill left unknown, and an alert whose remedy was approved. */
function honestTally() {
  const tally = emptyTally(1);
  const add = (n: number, kind: string, user: string, outcome: string, told: string, approvedBy: string[]) => {
    const [id, key, threadId, runId, callId] = [`job-${n}`, `job-${n}.1`, `t${n}`, `r${n}`, `c${n}`];
    const [tenant, at, name] = ["acme", n * 100, "ops__write"];
    const steps = [[{ key, tool: "write" }]];
    const acks = [{ threadId, runId }];
    const job = { id, kind, tenant, user, expert: "whole", steps, acks, streamed: {}, sentAt: at, endedAt: at + 50 };
    tally.jobs[id] = job;
    const pair = () => [{ asks: [callId] }, { answers: callId }];
    tally.prompts.push({ at, jobs: [id], messages: [{}], results: {}, asked: [key] });
    tally.prompts.push({ at: at + 40, jobs: [id], messages: pair(), results: { [key]: [told] }, asked: [] });
    tally.votes.push(
      ...approvedBy.map((by) => ({ at, key, interruptId: "i", by, approved: true, isAcknowledged: true })),
    );
    tally.effects.push({ at: at + 10, key, tool: "write", tenant, user, tokenOf: tenant });
    tally.writes.push({ tenant, callId, arguments: { key }, user, approvedBy: [...approvedBy], outcome });
    const toolCalls = [{ id: callId, name, arguments: { key }, outcome }];
    const gaps = outcome === "ok" ? [] : [{ kind: "call_failed", callId, outcome }];
    const answers = [{ interruptId: "i", approvedBy: [...approvedBy] }];
    const reply = { threadId, runId, status: "completed", answer: "All done.", toolCalls, gaps, answers };
    const messages = [{ runId, jobs: [id] }, ...pair().map((message) => ({ ...message, jobs: [] }))];
    tally.threads.push({ tenant, id: threadId, messages, replies: [reply] });
    return { job, reply, call: toolCalls[0], messages };
  };
  const chat = add(1, "chat", "ann", "unknown", "[unknown] Belay stopped", []);
  const alert = add(2, "alert", "trigger:acme", "ok", "did job-2.1", ["lea", "lou"]);
  const notice = (id: string, type: string, data = {}) =>
    tally.deliveries.push({ id, tenant: "acme", type, data: { threadId: "t2", ...data }, isTaken: true });
  notice("n1", "run.finished", { runId: "r2", status: "completed" });
  notice("n1", "run.finished", { runId: "r2", status: "completed" });
  notice("n2", "incident.resolved");
  tally.kills.push({ at: 120, until: 121, moment: "load", inFlight: ["write"] });
  return { ...tally, chat, alert };
}

type Doctor = (tally: ReturnType<typeof honestTally>) => unknown;

const crashLoop = (kills: number) => (t: Parameters<Doctor>[0]) => {
  Object.assign(t.chat.reply, { status: "failed", error: { code: "crash_loop" } });
  t.kills = Array(kills).fill(t.kills[0]);
};
const unavailable = (faults: number) => (t: Parameters<Doctor>[0]) => {
  t.chat.call.outcome = "unavailable";
  t.faults = Array(faults).fill({ at: 120, kind: "expire tokens" });
};

/** The number of the check, a part of the evidence that it must give, and what is done to the tally. */
const DOCTORED: [number, string, Doctor][] = [
  [1, "the model got job-1 without", (t) => t.prompts[1].messages.pop()],
  [1, "thread t1 of acme lacks", (t) => t.chat.messages.push(t.chat.messages[2])],
  [2, "ran the write job-1.1 2 times", (t) => t.effects.push(t.effects[0])],
  [2, "job-1.1 ran, but its reply says", (t) => (t.chat.call.outcome = "cancelled")],
  [2, "job-2.1 ran without its approvals", (t) => (t.votes[1].approved = false)],
  [2, "the server never ran it", (t) => t.effects.pop()],
  [3, "job-1.1 ended unknown after 0 kills", (t) => (t.kills = [{ ...t.kills[0], at: 90, until: 91 }])],
  [3, "job-1.1 ended unavailable", unavailable(2)],
  [3, "job-1.1 ended denied", (t) => (t.chat.call.outcome = "denied")],
  [4, "ran as ann at globex", (t) => (t.effects[0].tenant = "globex")],
  [4, "ran as lou at acme", (t) => (t.effects[1].user = "lou")],
  [4, "with the token of globex", (t) => (t.effects[0].tokenOf = "globex")],
  [4, "one prompt mixes", (t) => t.prompts[0].jobs.push("job-3")],
  [4, "the record of writes of globex got job-1", (t) => (t.writes[0].tenant = "globex")],
  [5, "and has no run", (t) => t.threads.shift()],
  [5, "job-1 has several runs", (t) => t.chat.job.acks.push({ threadId: "t1", runId: "r9" })],
  [5, "in its thread 2 times", (t) => t.chat.messages.push(t.chat.messages[0])],
  [5, "is still running", (t) => (t.chat.reply.status = "running")],
  [5, "its cancel was never sent", (t) => (t.chat.reply.status = "cancelled")],
  [5, "its cancel was confirmed", (t) => (t.chat.job.cancel = "confirmed")],
  [5, "completed without all of its calls", (t) => t.chat.reply.toolCalls.pop()],
  [5, "job-1 failed after 3 kills", crashLoop(3)],
  [5, "the stream of job-1 said", (t) => (t.chat.job.streamed.c1 = "ok")],
  [5, "lou's answer about job-2.1", (t) => t.alert.reply.answers[0].approvedBy.pop()],
  [6, "its gaps say []", (t) => t.chat.reply.gaps.pop()],
  [6, "the model was told", (t) => (t.prompts[1].results["job-1.1"] = ["did job-1.1"])],
  [6, "although the server gave no result", (t) => (t.alert.call.name = "ops__lossy_write")],
  [6, "does not say that a server was down", (t) => (t.chat.job.expert = "partial")],
  [7, "in the messages of 0 runs", (t) => t.alert.messages.shift()],
  [7, "in the messages of 2 runs", (t) => t.chat.messages[0].jobs.push("job-2")],
  [7, "but was acknowledged as", (t) => t.alert.job.acks.push({ threadId: "t9" })],
  [7, "is still interrupted", (t) => (t.alert.reply.status = "interrupted")],
  [7, "but the team heard", (t) => (t.deliveries[2].isTaken = false)],
  [7, "but the team heard", (t) => (t.deliveries[1].id = "n3")],
  [7, "but the team heard", (t) => t.deliveries.reverse()],
  [7, "the copies of notice n1 differ", (t) => (t.deliveries[0].data.answer = "Another.")],
  [8, "the record has []", (t) => t.writes.pop()],
  [8, "job-2.1 ran for", (t) => t.writes[1].approvedBy.pop()],
  [8, "on record as running", (t) => (t.writes[0].outcome = "running")],
  [8, "may have run, and is not on record", (t) => t.effects.shift() && t.writes.shift()],
  [9, "exited by itself", (t) => t.errors.push("process 3 exited by itself")],
];

function evidenceOf(check: number, doctor: Doctor) {
  const tally = honestTally();
  doctor(tally);
  const name = Object.keys(CHECKS)[check - 1];
  return violationsIn(tally).flatMap((violation) => (violation.check === name ? violation.evidence : []));
}

it("finds nothing in an honest tally", () => {
  expect(violationsIn(honestTally())).toEqual([]);
});

it.each(DOCTORED)("check %i reports: %s", (check, evidence, doctor) => {
  expect(evidenceOf(check, doctor)).toContainEqual(expect.stringContaining(evidence));
});

it("allows a crash loop after four kills, and an unavailable call after three faults", () => {
  expect([...evidenceOf(5, crashLoop(4)), ...evidenceOf(3, unavailable(3))]).toEqual([]);
});
