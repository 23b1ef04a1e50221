import type { Connection } from "./connection.ts";
import { type ServerEntry, type TransportName, transportOf } from "./settings.ts";

/** A server as one caller sees it. Addresses and arguments are left out, since they often hold secrets. */
export interface ServerSnapshot {
  name: string;
  description?: string;
  /** `idle`: this caller needs a connection of its own, and has none at present. */
  state: "connected" | "connecting" | "down" | "idle" | "disabled";
  /** Why it is not connected. */
  reason?: string;
  transport: TransportName;
  protocolVersion?: string;
  clientId?: string;
  toolkitId?: string;
  tools: { name: string; remoteName: string; description: string; readOnly: boolean; needsApproval: boolean }[];
  lastError?: { message: string; at: string };
  breaker: "open" | "closed";
  /** How often the client has been replaced. */
  refreshes: number;
  /** How many attempts to connect have failed. */
  failedRefreshes: number;
}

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
