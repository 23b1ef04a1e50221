import { query, startPostgres } from "../test/real/store/postgres-server.ts";
import { withServer } from "./service.mjs";

/**
 * Gives `work` a PostgreSQL server. Its plans for a new table are poor until it has gathered statistics. By default that
 * takes up to a minute, which is most of a benchmark, so this server does it each second.
 */
export function withPostgres(work) {
  return withServer(startPostgres, async (server) => {
    for (const statement of ["alter system set autovacuum_naptime = '1s'", "select pg_reload_conf()"]) {
      await query(server.urlOf("postgres"), statement);
    }
    return work(server);
  });
}
