import type { Cluster } from "../host/cluster.ts";
import type { Config } from "../host/host.ts";
import { Replica, type ReplicaParts } from "./replica.ts";
import { loadSdk, placesFor } from "./sdk.ts";
import { connectTemporal } from "./temporal.ts";

/** Connects to Temporal. `dir` is the project's folder, where its SDK may be installed. */
export async function openCluster(
  settings: NonNullable<Config["temporal"]>,
  dir: string,
  parts: Omit<ReplicaParts, "coordinator">,
): Promise<Cluster> {
  return new Replica({ ...parts, coordinator: await connectTemporal(loadSdk(placesFor(dir)), settings, parts.logger) });
}
