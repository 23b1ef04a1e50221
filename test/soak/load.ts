import { EventSourceParserStream } from "eventsource-parser/stream";
import type { Interrupt, Reply, RunEvent } from "../../src/core/events.ts";
import { alert, ended, group } from "../on-call/alerts.ts";
import type { Client } from "./client.ts";
import { ADMIN, LEADS, MEMBERS, TENANTS } from "./project.ts";
import type { Random } from "./random.ts";
import { readThread } from "./read-back.ts";
import { isOver, type Job, jobsIn, type Tally, type ToolName } from "./tally.ts";

type Ack = Job["acks"][number];

const CHATS_PER_TENANT = 2;
const POLL_MS = 150;
const TOOLS: ToolName[] = [
  ...Array<ToolName>(7).fill("read"),
  ...Array<ToolName>(8).fill("write"),
  ...Array<ToolName>(3).fill("drop"),
  "broken_read",
  "lossy_write",
];

/** The people and the monitoring of every tenant. Each has one conversation or incident at a time, so the load is bounded. */
export class Load {
  #jobs = 0;
  #isStopping = false;
  readonly #workers: Promise<void>[];

  constructor(
    private readonly client: Client,
    private readonly tally: Tally,
    seed: Random,
  ) {
    this.#workers = TENANTS.flatMap((tenant) =>
      Array.from({ length: CHATS_PER_TENANT + 1 }, async (_, worker) => {
        for (let round = 0; !this.#isStopping; round++) {
          // The tenants use the same names for their threads, keys and alerts.
          const name = `w${worker}-r${round}`;
          const random = seed.fork(`${tenant}/${name}`);
          await (worker < CHATS_PER_TENANT
            ? this.#converse(tenant, name, random)
            : this.#incident(tenant, name, random));
        }
      }).map((worker) =>
        worker.catch((error: Error) => void (error.name === "AbortError" || tally.errors.push(error.message))),
      ),
    );
  }

  /** Begins nothing more, and waits for what has begun. */
  async finish(): Promise<void> {
    this.#isStopping = true;
    await Promise.all(this.#workers);
  }

  #newJob(sender: Pick<Job, "kind" | "tenant" | "user" | "expert">, random: Random): Job {
    const id = `job-${++this.#jobs}`;
    let calls = 0;
    const call = () => ({ key: `${id}.${++calls}`, tool: random.pick(TOOLS), isApproved: random.percent(75) });
    const step = () => Array.from({ length: random.between(1, 3) }, call);
    const steps = Array.from({ length: random.between(1, sender.kind === "chat" ? 3 : 1) }, step);
    this.tally.jobs[id] = { id, ...sender, steps, acks: [], streamed: {}, sentAt: Date.now() };
    return this.tally.jobs[id];
  }

  /** In a shared thread, both members write at once, so that one message waits behind the other. */
  async #converse(tenant: string, threadId: string, random: Random): Promise<void> {
    const shared = random.percent(30);
    const expert = random.percent(20) ? "partial" : "whole";
    const jobs: Job[] = [];
    for (let turn = random.between(1, 3); turn > 0 && !this.#isStopping; turn--) {
      const chats = (shared ? MEMBERS : [MEMBERS[0]]).map((user) => {
        const job = this.#newJob({ kind: "chat", tenant, user, expert }, random);
        jobs.push(job);
        return this.#chat(job, { threadId, shared }, `${threadId}-t${turn}`, random.fork(`${user}/${turn}`));
      });
      await Promise.all(chats);
    }
    if (!random.percent(10)) return;
    const runIds = jobs.flatMap(({ acks }) => acks[0]?.runId ?? []);
    this.tally.threads.push(await readThread(this.client, tenant, threadId, runIds));
    const admin = { tenant, user: ADMIN };
    await this.client.json(admin, `/threads/${threadId}`, { method: "DELETE", tolerates: [404] });
  }

  /** Once a message is acknowledged, its sender only watches. To send it again would wake a run that Belay had forgotten. */
  async #chat(job: Job, thread: { threadId: string; shared: boolean }, key: string, random: Random): Promise<void> {
    const { client } = this;
    const path = `/experts/${job.expert}/chat`;
    const request = (mode: "stream" | "background") => ({
      body: { message: `Please do ${job.id}.`, ...thread, [mode]: true },
      headers: { "idempotency-key": key },
    });
    const mode = random.pick(["stream", "background"] as const);
    const send = async (): Promise<Response> => {
      const response = await client.open(job, path, request(mode));
      const runId = response.headers.get("x-run-id") ?? ((await response.json().catch(() => ({}))) as Ack).runId;
      if (!runId) return send();
      job.acks.push({ threadId: thread.threadId, runId });
      return response;
    };
    const response = await send();
    const runId = job.acks[0]?.runId;
    const cancel = async (): Promise<void> => {
      await client.pause(random.between(0, 300));
      job.cancel = "sent";
      const reply = await client.json<Reply>(job, `/threads/${thread.threadId}/cancel`, { body: { runId } });
      if (reply?.status === "cancelled") job.cancel = "confirmed";
    };
    const watch = async (): Promise<void> => {
      if (mode === "stream") await this.#follow(job, response);
      for (; ; await client.pause(POLL_MS)) {
        const reply = (await client.json<Reply>(job, `/runs/${runId}`, { tolerates: [404] })) as Reply | undefined;
        if (!reply || isOver(reply)) return;
        if (reply.status === "interrupted") await this.#vote(job.tenant, thread.threadId, reply.interrupts);
      }
    };
    await Promise.all([watch(), random.percent(12) && cancel()]);
    job.endedAt = Date.now();
    if (random.percent(20)) await (await send()).body?.cancel().catch(() => {});
  }

  /** Reads a stream until its run ends or pauses, and picks it up again after each kill. */
  async #follow(job: Job, first: Response): Promise<void> {
    let after = "0";
    for (let response = first; response.ok && response.body; await this.client.pause(0)) {
      try {
        const events = response.body.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream());
        for await (const { id, data } of events) {
          after = id ?? after;
          const event: RunEvent = JSON.parse(data);
          if (event.type === "tool.finished") job.streamed[event.callId] = event.outcome;
          if (event.type === "run.finished") return;
        }
      } catch {
        // The process was killed.
      }
      response = await this.client.open(job, `/runs/${job.acks[0]?.runId}/events?after=${after}`, { tolerates: [404] });
    }
  }

  /** The first lead approves, and the second decides. Nobody approves the repeat of an unknown write. */
  async #vote(tenant: string, threadId: string, interrupts: Interrupt[]): Promise<void> {
    for (const { id: interruptId, toolCall, approval, role } of interrupts) {
      if (this.tally.votes.some((vote) => vote.interruptId === interruptId)) continue;
      const key = String(toolCall?.arguments.key);
      const planned = this.tally.jobs[jobsIn(key)[0] ?? ""]?.steps.flat().find((call) => call.key === key);
      for (const by of role ? LEADS : [ADMIN]) {
        const approved = !approval?.repeatsUnknown && (by === LEADS[0] || !!planned?.isApproved);
        const vote = { at: Date.now(), key, interruptId, by, approved, isAcknowledged: false };
        this.tally.votes.push(vote);
        // A 409 means that the run was cancelled, or that this answer was stored just before a kill.
        const request = { body: { answers: { [interruptId]: { approved } }, wait: false }, tolerates: [409] };
        vote.isAcknowledged = !!(await this.client.json({ tenant, user: by }, `/threads/${threadId}/resume`, request));
        if (!approved) break;
      }
    }
  }

  /** Each request comes twice, as from a pair of Alertmanagers. The team answers only the questions that its webhook got. */
  async #incident(tenant: string, name: string, random: Random): Promise<void> {
    const { client, tally } = this;
    const sender = { kind: "alert", tenant, user: `trigger:${tenant}`, expert: "whole" } as const;
    const jobs: Job[] = [];
    const post = async (build: typeof alert): Promise<void> => {
      const alerts = jobs.map(({ id }, index) => build(`${name}-${index}`, { annotations: { summary: id } }));
      const send = async (): Promise<void> => {
        const ack = (await client.json<Ack>(sender, `/triggers/${tenant}`, { body: group(name, ...alerts) })) as Ack;
        jobs.at(-1)?.acks.push(ack);
      };
      await Promise.all([send(), send()]);
    };
    const firstNotice = tally.deliveries.length;
    for (let count = random.between(1, 2); count > 0; count--) {
      jobs.push(this.#newJob(sender, random));
      await post(alert);
    }
    const threadId = jobs[0]?.acks[0]?.threadId ?? "";
    const heard = () => tally.deliveries.slice(firstNotice).filter((n) => n.isTaken && n.data.threadId === threadId);
    for (; ; await client.pause(POLL_MS)) {
      for (const { data } of heard()) await this.#vote(tenant, threadId, data.interrupts ?? []);
      const thread = await client.json<{ openRuns: unknown[] }>({ tenant, user: MEMBERS[0] }, `/threads/${threadId}`);
      if (thread?.openRuns.length === 0) break;
    }
    for (const job of jobs) job.endedAt = Date.now();
    await post(alert);
    await post(ended);
    while (!heard().some(({ type }) => type === "incident.resolved")) await client.pause(POLL_MS);
  }
}
