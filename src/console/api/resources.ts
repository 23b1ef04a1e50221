import { useEffect } from "react";
import useSWR, { mutate, type SWRConfiguration, type SWRResponse } from "swr";
import useSWRImmutable from "swr/immutable";
import useSWRInfinite, { type SWRInfiniteResponse, unstable_serialize } from "swr/infinite";
import type { Identity } from "../../core/context.ts";
import type { Interrupt } from "../../core/events.ts";
import type { ExpertSummary } from "../../core/expert.ts";
import type { Problem } from "../../core/problem.ts";
import type { ServerSnapshot } from "../../core/server.ts";
import type { PendingInterrupt } from "../../core/store.ts";
import type { Replies } from "../../server/replies.ts";
import { get, isTransient, path } from "./client.ts";
import { confirmUser } from "./session.ts";

/** How often what is on the screen is read again, since other people and programs change it too. */
const POLL_MS = 3000;
const SLOW_POLL_MS = 15_000;

/** For what changes seldom or is costly to read, since each request counts towards the tenant's limit. */
export const SLOW_POLLING: SWRConfiguration = { refreshInterval: SLOW_POLL_MS };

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

/** The keys of the paged lists that are on the screen. SWR's filter skips those, so they must be named. */
const pagedLists = new Set<string>();

/** Reads everything on the screen again, after a change. */
export async function refreshAll(): Promise<void> {
  await Promise.allSettled([mutate(() => true), ...Array.from(pagedLists, (key) => mutate(key))]);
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

export function useMaySeeTriggers(): boolean {
  return useMe().data?.roles.some((role) => role === "operator" || role === "admin") ?? false;
}

/** The latest incidents that are firing. Most services have none, and are asked less often. */
export function useFiring(): SWRResponse<Replies["ThreadPage"]> {
  return useSWR("/threads?incident=firing&limit=50", { refreshInterval: firingInterval });
}

const firingInterval = (page?: Replies["ThreadPage"]): number => (page?.threads.length ? POLL_MS : SLOW_POLL_MS);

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

/** Whether to offer a link to a thread in which `user` has started a run. */
export function useMayRead(threadId: string | undefined, user: string): boolean {
  const me = useMe().data;
  const isSure = me?.user === user || me?.roles.includes("admin");
  const ask = (): Promise<boolean> =>
    get(path`/threads/${threadId ?? ""}`).then(
      () => true,
      (error) => isTransient(error),
    );
  const { data } = useSWRImmutable(threadId && !isSure ? ["readable", threadId] : null, ask, { refreshInterval: 0 });
  return threadId !== undefined && (isSure || data === true);
}

/** A question, with the thread and the run that wait for it. */
export type ThreadInterrupt = Interrupt &
  Pick<PendingInterrupt, "threadId" | "runId" | "user"> & { createdAt?: string };

/** The query of a request or of a page's address, without the values that are empty. */
export function queryOf(values: Record<string, string | undefined>): string {
  return String(new URLSearchParams(Object.entries(values).flatMap(([name, value]) => (value ? [[name, value]] : []))));
}

/** A list that is read 50 at a time. */
export function usePages<Page extends { nextCursor?: string }>(
  route: string,
  filters: Record<string, string | undefined>,
): SWRInfiniteResponse<Page> {
  const routeOf = (_index: number, before: Page | null): string | undefined =>
    before && !before.nextCursor
      ? undefined
      : `${route}?${queryOf({ limit: "50", ...filters, cursor: before?.nextCursor })}`;
  const key = unstable_serialize(routeOf);
  useEffect(() => {
    pagedLists.add(key);
    return () => void pagedLists.delete(key);
  }, [key]);
  return useSWRInfinite<Page>(routeOf, { revalidateAll: true });
}
