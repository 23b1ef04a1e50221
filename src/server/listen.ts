import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import { BelayError, messageOf } from "../core/errors.ts";
import type { Config } from "../host/host.ts";
import { waitAtMost } from "../util/abort.ts";
import { isLoopback } from "./origin.ts";
import { listeningUrl } from "./public-url.ts";

/** Longer than the idle time of common load balancers, which otherwise send into a socket as it closes. */
const KEEP_ALIVE_MS = 75_000;
const LAST_REPLIES_MS = 500;

export interface Listener {
  url: string;
  close(): Promise<void>;
}

/** Throws if the service would be open to the network, and was not told that it may be. */
export function checkExposure({ host, auth, allowUnauthenticated }: Config): void {
  if (auth || allowUnauthenticated || isLoopback(host)) return;
  throw new BelayError(
    "invalid_config",
    `listening on ${host} with no authentication would let anyone on the network use your tools. Add auth to belay.yaml ("belay key" makes a key), or set allowUnauthenticated: true`,
  );
}

export async function listen(handler: RequestListener, config: Config): Promise<Listener> {
  const { host, port } = config;
  checkExposure(config);
  const server = createServer({ keepAliveTimeout: KEEP_ALIVE_MS }, handler);
  await once(server.listen({ host, port, backlog: 4096 }), "listening").catch((cause: NodeJS.ErrnoException) => {
    const why =
      cause.code === "EADDRINUSE" ? "it is in use; choose another with --port or BELAY_PORT" : messageOf(cause);
    throw new BelayError("invalid_config", `cannot listen on ${host}:${port}: ${why}`, { cause });
  });
  const address = server.address();
  return {
    url: listeningUrl(host, typeof address === "object" ? address?.port : port),
    async close() {
      const closed = once(server.close(), "close");
      const sweep = setInterval(() => server.closeIdleConnections(), 10);
      await waitAtMost(closed, LAST_REPLIES_MS);
      clearInterval(sweep);
      server.closeAllConnections();
      await closed;
    },
  };
}
