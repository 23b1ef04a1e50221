import type { Project } from "../config/project.ts";
import { silentLogger } from "../core/logger.ts";
import type { Store } from "../core/store.ts";
import type { ThreadSummary } from "../core/thread.ts";
import { Access, type Caller, notFound } from "../host/access.ts";
import { createPool } from "../host/host.ts";
import { exportThread } from "./export.ts";

/** Exports a thread with no service. It only reads `store`, and opens no connection to a server. */
export function exportStored(
  project: Project,
  store: Store,
  caller: Caller,
  threadId: string,
  format: "json" | "markdown",
): Promise<AsyncIterable<string>> {
  const pool = createPool(project, { store, logger: silentLogger });
  const key = { tenant: caller.tenant, threadId };
  const asUserOf = (experts: string[]): Promise<ThreadSummary | undefined> =>
    store.thread(
      key,
      new Access(caller, { pool, experts: { usableBy: () => experts, toolNames: async () => [] } }).reader,
    );

  const get = async (): Promise<ThreadSummary> => {
    // This is the call that says so if the database is in an older format.
    const [first] = await store.read(key, { limit: 1 });
    // Only a member of a shared thread must be allowed to use its experts, so only for them is any expert loaded.
    const thread = first && ((await asUserOf([])) ?? (await asUserOf(await expertsOf(project, caller))));
    if (!thread) throw notFound("thread", threadId);
    return thread;
  };
  return exportThread({ project, store, pool, threads: { get } }, caller, threadId, format);
}

async function expertsOf(project: Project, caller: Caller): Promise<string[]> {
  const { inspectExperts } = await import("./replay.ts");
  return inspectExperts({ tenant: caller.tenant, turns: [] }, project, {}, async ({ experts }) =>
    experts.usableBy(caller),
  );
}
