import type { Project } from "./config/project.ts";
import { BelayError } from "./core/errors.ts";
import type { Logger } from "./core/logger.ts";
import type { Store } from "./core/store.ts";
import type { Cluster } from "./host/cluster.ts";
import { locateStore, openStore } from "./store/open-store.ts";

/** Opens the configured store, unless one is `given`, and the cluster if there is one. Each is loaded only if it is used. */
export async function openBackend(
  { config: { database, temporal }, dir }: Project,
  logger: Logger,
  given: Store | undefined,
): Promise<{ store: Store; cluster?: Cluster }> {
  const place = locateStore(database);
  if (!temporal) return { store: given ?? (await openStore(place)) };
  if (!("url" in place)) {
    throw new BelayError(
      "invalid_config",
      "Temporal is configured, but replicas cannot share a SQLite file. Set BELAY_DATABASE_URL to a postgres:// URL, or leave BELAY_TEMPORAL_ADDRESS unset",
    );
  }
  const { openCluster } = await import("./cluster/open-cluster.ts");
  const { Broadcast } = await import("./store/postgres/broadcast.ts");
  const store = given ?? (await openStore({ ...place, shared: true }));
  try {
    return { store, cluster: await openCluster(temporal, dir, { bus: new Broadcast(place.url), store, logger }) };
  } catch (error) {
    if (!given) await store.close();
    throw error;
  }
}
