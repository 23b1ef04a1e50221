import type { Reply } from "../../src/core/events.ts";
import type { Write } from "../../src/core/writes.ts";
import type { Client } from "./client.ts";
import { ADMIN, TENANTS } from "./project.ts";
import { jobsIn, type StoredThread, type Tally } from "./tally.ts";

interface ListedMessage {
  role: string;
  content: string;
  runId?: string;
  toolCalls?: { id: string }[];
  toolCallId?: string;
}

/** `acknowledged` names runs that may have no message in the thread, such as one that was cancelled while it was queued. */
export async function readThread(
  client: Client,
  tenant: string,
  id: string,
  acknowledged: string[],
): Promise<StoredThread> {
  const admin = { tenant, user: ADMIN };
  const listed = await client.list<ListedMessage>(admin, `/threads/${id}/messages`, "messages");
  const messages = listed.map(({ role, content, runId, toolCalls, toolCallId }) => ({
    runId,
    jobs: role === "user" && runId ? jobsIn(content) : [],
    asks: toolCalls?.map((call) => call.id),
    answers: toolCallId,
  }));
  const runIds = new Set([...messages.flatMap(({ runId }) => runId ?? []), ...acknowledged]);
  const replies = await Promise.all(
    [...runIds].map((run) => client.json<Reply>(admin, `/runs/${run}`, { tolerates: [404] })),
  );
  return { tenant, id, messages, replies: replies.filter((reply) => reply !== undefined) };
}

/** Adds Belay's own account to the tally: every thread that it lists, and the record of writes. */
export async function readBack(client: Client, tally: Tally): Promise<void> {
  for (const tenant of TENANTS) {
    const admin = { tenant, user: ADMIN };
    const acks = Object.values(tally.jobs).flatMap((job) => (job.tenant === tenant ? job.acks : []));
    for (const { id } of await client.list<{ id: string }>(admin, "/threads", "threads")) {
      const acknowledged = acks.flatMap(({ threadId, runId }) => (threadId === id && runId) || []);
      tally.threads.push(await readThread(client, tenant, id, acknowledged));
    }
    for (const write of await client.list<Write>(admin, "/writes", "writes")) tally.writes.push({ ...write, tenant });
  }
}
