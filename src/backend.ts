import type { Project } from "./config/project.ts";
import { BelayError } from "./core/errors.ts";
import type { Logger } from "./core/logger.ts";
import type { Store } from "./core/store.ts";
import type { Cluster } from "./host/cluster.ts";
import { locateStore, openStore, type StoreOptions } from "./store/open-store.ts";
import { refuseIfLost } from "./store/sqlite/files.ts";

/** Opens the service's own store, and says in the log which it is and what is wrong with it. */
async function openOwnStore(options: StoreOptions, logger: Logger): Promise<Store> {
  if ("file" in options) refuseIfLost(options.file);
  const store = await openStore({ ...options, logger });
  logger.info({ database: store.location }, store.isNew ? "created a new, empty database" : "opened the database");
  // A failure is logged. The service starts all the same, to serve what it can and to let threads be deleted.
  await store.probe().catch(() => {});
  return store;
}

/** Opens the configured store, unless one is `given`, and the cluster if there is one. Each is loaded only if it is used. */
export async function openBackend(
  { config: { database, temporal }, dir }: Project,
  logger: Logger,
  given: Store | undefined,
): Promise<{ store: Store; cluster?: Cluster }> {
  const place = locateStore(database);
  if (!temporal) return { store: given ?? (await openOwnStore(place, logger)) };
  if (!("url" in place)) {
    throw new BelayError(
      "invalid_config",
      "Temporal is configured, but replicas cannot share a SQLite file. Set BELAY_DATABASE_URL to a postgres:// URL, or leave BELAY_TEMPORAL_ADDRESS unset",
    );
  }
  const { openCluster } = await import("./cluster/open-cluster.ts");
  const { Broadcast } = await import("./store/postgres/broadcast.ts");
  const store = given ?? (await openOwnStore({ ...place, shared: true }, logger));
  try {
    return { store, cluster: await openCluster(temporal, dir, { bus: new Broadcast(place.url), store, logger }) };
  } catch (error) {
    if (!given) await store.close();
    throw error;
  }
}
