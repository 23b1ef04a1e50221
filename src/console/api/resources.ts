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
import { client, isTransient } from "./client.ts";
import { confirmUser } from "./session.ts";

/** How often what is on the screen is read again, since other people and programs change it too. */
const POLL_MS = 3000;
const SLOW_POLL_MS = 15_000;

/** For what changes seldom or is costly to read, since each request counts towards the tenant's limit. */
export const SLOW_POLLING: SWRConfiguration = { refreshInterval: SLOW_POLL_MS };

/** Polls every resource, also after an error, so that the page recovers when the service does. */
export const POLLING: SWRConfiguration = {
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
  return useSWR("me", async () => {
    const me = await client.me();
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
  return useSWR("firing", () => client.threads.list({ incident: "firing", limit: 50 }), {
    refreshInterval: firingInterval,
  });
}

const firingInterval = (page?: Replies["ThreadPage"]): number => (page?.threads.length ? POLL_MS : SLOW_POLL_MS);

export function useExperts(): SWRResponse<{ experts: ExpertSummary[] }> {
  return useSWR("experts", () => client.experts.list(), SLOW_POLLING);
}

/** Looks an expert up. Only the name is known of one that is no longer served. */
export function useExpertSummary(name: string): Pick<ExpertSummary, "name"> & Partial<ExpertSummary> {
  return useExperts().data?.experts.find((expert) => expert.name === name) ?? { name };
}

export function useServers(): SWRResponse<{ servers: ServerSnapshot[] }> {
  return useSWR("servers", () => client.servers.list());
}

/** What is wrong in the project's files. The list is empty for anyone but an operator. */
export function useProblems(): readonly Problem[] {
  const key = useHasRole("operator") ? "problems" : null;
  return useSWR(key, () => client.problems(), SLOW_POLLING).data?.problems ?? [];
}

export function useInbox(): SWRResponse<{ interrupts: PendingInterrupt[]; nextCursor?: string }> {
  // Its count is in the tab's title, which is read while the tab is hidden.
  return useSWR("inbox", () => client.interrupts.list({ answerable: true }), { refreshWhenHidden: true });
}

/** Whether to offer a link to a thread in which `user` has started a run. */
export function useMayRead(threadId: string | undefined, user: string): boolean {
  const me = useMe().data;
  const isSure = me?.user === user || me?.roles.includes("admin");
  const ask = (): Promise<boolean> =>
    client.threads.get(threadId ?? "").then(
      () => true,
      (error) => isTransient(error),
    );
  const { data } = useSWRImmutable(threadId && !isSure ? ["readable", threadId] : null, ask, { refreshInterval: 0 });
  return threadId !== undefined && (isSure || data === true);
}

/** A question, with the thread and the run that wait for it. */
export type ThreadInterrupt = Interrupt &
  Pick<PendingInterrupt, "threadId" | "runId" | "user"> & { createdAt?: string };

/** The query of a page's address, without the values that are empty. */
export function queryOf(values: Record<string, string | undefined>): string {
  return String(new URLSearchParams(Object.entries(values).flatMap(([name, value]) => (value ? [[name, value]] : []))));
}

/** A list that is read 50 at a time. Filters that are empty are left out. */
export function usePages<Query, Page extends { nextCursor?: string }>(
  name: string,
  list: (query: Query) => Promise<Page>,
  filters: { [Name in keyof NonNullable<Query>]?: string },
): SWRInfiniteResponse<Page> {
  const given = Object.fromEntries(Object.entries(filters).filter(([, value]) => value));
  // Filters are text from the page's address, which the service checks.
  const keyOf = (_index: number, before: Page | null): [string, Query] | undefined =>
    before && !before.nextCursor ? undefined : [name, { limit: 50, ...given, cursor: before?.nextCursor } as Query];
  const key = unstable_serialize(keyOf);
  useEffect(() => {
    pagedLists.add(key);
    return () => void pagedLists.delete(key);
  }, [key]);
  return useSWRInfinite<Page>(keyOf, ([, query]: [string, Query]) => list(query), { revalidateAll: true });
}
