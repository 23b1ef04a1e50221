import type { ThreadKey } from "../core/log.ts";
import type { ThreadSummary } from "../core/thread.ts";
import type { Caller } from "../host/access.ts";
import type { Host } from "../host/host.ts";
import { encodeJson } from "../util/json-text.ts";
import { eventsOf } from "./events.ts";
import { RECORDING_FORMAT, RECORDING_VERSION, type RecordedEvent, type RecordingHead } from "./format.ts";
import { configuredSecrets, Redactor } from "./secrets.ts";
import { timeline } from "./timeline.ts";

/** What an export needs of a service. `threads.get` throws unless the caller may read the thread. */
interface Source extends Pick<Host, "project" | "store" | "pool"> {
  threads: { get(caller: Caller, threadId: string): Promise<ThreadSummary> };
}

/** Throws unless the caller may read the thread. The export then comes piece by piece, as the log is read. */
export async function exportThread(
  host: Source,
  caller: Caller,
  threadId: string,
  format: "json" | "markdown",
): Promise<AsyncIterable<string>> {
  const { title, user, trigger, createdAt } = await host.threads.get(caller, threadId);
  const { tenant, token = "" } = caller;
  const key = { tenant, threadId };
  const tokens = [token, ...host.pool.secrets(), ...(await signInTokens(host, key))];
  const hide = new Redactor([...(await configuredSecrets(host.project)), ...tokens]);
  const head: RecordingHead = {
    format: RECORDING_FORMAT,
    version: RECORDING_VERSION,
    exportedAt: new Date().toISOString(),
    // A title is the start of the first message.
    thread: { id: threadId, tenant, title: hide.cutText(hide.text(title)), user, trigger, createdAt },
  };
  return (format === "json" ? asJson : timeline)(head, eventsOf(host.store, key, hide));
}

/** The stored tokens of the sign-ins that the thread's runs could use. */
async function signInTokens({ pool, store }: Source, key: ThreadKey): Promise<string[]> {
  const servers = pool.names.flatMap((name) => pool.signInsTo(name) ?? []);
  const users = new Set<string>();
  for (let after = 0; servers.length > 0; ) {
    const page = await store.read(key, { type: "run.accepted", after, limit: 200 });
    for (const entry of page) if (entry.type === "run.accepted") users.add(entry.user);
    const last = page.at(-1);
    if (!last) break;
    after = last.seq;
  }
  const tokens: string[] = [];
  for (const server of servers) {
    for (const user of users) {
      const { value } = (await server.records.get("signIn", server.holderOf({ ...key, user }))) ?? {};
      if (value)
        tokens.push(value.accessToken, value.refreshToken ?? "", value.registration.client.client_secret ?? "");
    }
  }
  return tokens;
}

/** Each event has a line of its own, so that a recording can be searched and compared with ordinary tools. */
async function* asJson(head: RecordingHead, events: AsyncIterable<RecordedEvent>): AsyncGenerator<string> {
  yield `${encodeJson(head).slice(0, -1)},"events":[`;
  let separator = "\n";
  for await (const event of events) {
    yield separator + encodeJson(event);
    separator = ",\n";
  }
  yield "\n]}\n";
}
