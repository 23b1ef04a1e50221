import useSWR, { mutate, type SWRConfiguration, type SWRResponse } from "swr";
import useSWRInfinite, { type SWRInfiniteResponse, unstable_serialize } from "swr/infinite";
import type { Identity } from "../../core/context.ts";
import type { Interrupt } from "../../core/events.ts";
import type { ExpertSummary } from "../../core/expert.ts";
import type { Problem } from "../../core/problem.ts";
import type { ServerSnapshot } from "../../core/server.ts";
import type { PendingInterrupt, ThreadSummary } from "../../core/store.ts";
import { get, isTransient, path } from "./client.ts";
import { confirmUser } from "./session.ts";

/** How often what is on the screen is read again, since other people and programs change it too. */
const POLL_MS = 3000;

/** For what changes seldom or is costly to read, since each request counts towards the tenant's limit. */
export const SLOW_POLLING: SWRConfiguration = { refreshInterval: 15_000 };

/** Polls every resource, also after an error, so that the page recovers when the service does. */
export const POLLING: SWRConfiguration = {
  fetcher: get,
  refreshInterval: POLL_MS,
  dedupingInterval: 500,
  // A laptop with no network can still reach a service of its own.
  isOnline: () => true,
  onErrorRetry(error, _key, _config, retry, options) {
    setTimeout(() => void retry(options), isTransient(error) ? POLL_MS / 2 : POLL_MS);
  },
};

/** Reads everything on the screen again, after a change. */
export async function refreshAll(): Promise<void> {
  // SWR's filter skips paged lists, so the list of threads is named by its key.
  await Promise.allSettled([mutate(() => true), mutate(unstable_serialize(threadPageRoute))]);
}

export function useMe(): SWRResponse<Identity> {
  return useSWR("/me", async (route: string) => {
    const me = await get<Identity>(route);
    confirmUser(me);
    return me;
  });
}

export function useHasRole(role: string | undefined): boolean {
  const { data } = useMe();
  return role === undefined || (data?.roles.includes(role) ?? false);
}

export function useExperts(): SWRResponse<{ experts: ExpertSummary[] }> {
  return useSWR("/experts", SLOW_POLLING);
}

/** Looks an expert up. Only the name is known of one that is no longer served. */
export function useExpertSummary(name: string): Pick<ExpertSummary, "name"> & Partial<ExpertSummary> {
  return useExperts().data?.experts.find((expert) => expert.name === name) ?? { name };
}

export function useServers(): SWRResponse<{ servers: ServerSnapshot[] }> {
  return useSWR("/mcp/servers");
}

/** What is wrong in the project's files. The list is empty for anyone but an operator. */
export function useProblems(): Problem[] {
  const route = useHasRole("operator") ? "/problems" : null;
  return useSWR<{ problems: Problem[] }>(route, SLOW_POLLING).data?.problems ?? [];
}

export function useInbox(): SWRResponse<{ interrupts: PendingInterrupt[]; nextCursor?: string }> {
  // Its count is in the tab's title, which is read while the tab is hidden.
  return useSWR("/interrupts?answerable=true", { refreshWhenHidden: true });
}

/** A question, with the thread and the run that wait for it. */
export type ThreadInterrupt = Interrupt & Pick<PendingInterrupt, "threadId" | "runId">;

interface ThreadPage {
  threads: ThreadSummary[];
  nextCursor?: string;
}

function threadPageRoute(_index: number, before: ThreadPage | null): string | undefined {
  return before ? before.nextCursor && path`/threads?limit=50&cursor=${before.nextCursor}` : "/threads?limit=50";
}

export function useThreads(): SWRInfiniteResponse<ThreadPage> {
  return useSWRInfinite<ThreadPage>(threadPageRoute, { revalidateAll: true });
}
