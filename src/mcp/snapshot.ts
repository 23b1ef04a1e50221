import type { ServerSnapshot } from "../core/server.ts";
import type { Connection } from "./connection.ts";
import { type ServerEntry, transportOf } from "./settings.ts";

export function snapshotOf(
  name: string,
  entry: ServerEntry,
  connection: Connection | undefined,
  tenant: string,
): ServerSnapshot {
  const { session, listing } = connection ?? {};
  return {
    name,
    description: entry.description,
    state: entry.disabled ? "disabled" : (connection?.state ?? "idle"),
    reason: entry.disabled ? entry.disabledReason : connection?.problem,
    transport: session?.route.transport ?? transportOf(entry),
    protocolVersion: session?.protocolVersion,
    clientId: session?.id,
    toolkitId: listing?.id,
    tools: (listing?.tools ?? []).map(({ name, remoteName, description, readOnly, approval }) => ({
      name,
      remoteName,
      description,
      readOnly,
      needsApproval: approval !== undefined,
    })),
    ...(connection?.breakers.seenBy(tenant) ?? { breaker: "closed" }),
    ...(connection?.counters ?? { refreshes: 0, failedRefreshes: 0 }),
  };
}
