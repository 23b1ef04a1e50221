import { once } from "node:events";
import net, { type Socket } from "node:net";
import nodeTls, { type SecureContext } from "node:tls";
import { explainTlsError } from "./network-error.ts";
import { openTunnel, proxyFor } from "./proxy.ts";
import type { NetworkSettings } from "./settings.ts";
import { secureContextOf } from "./tls.ts";
import { hostnameOf, portOf } from "./url.ts";

/** Opens a socket to an `http:` or `https:` origin. If it rejects, nothing has been sent to that origin. */
export type Connect = (origin: URL) => Promise<Socket>;

/** Connects through the settings' proxy and with their certificates. `timeoutMs` covers the tunnel and TLS too. */
export function connectorFor({ proxy: setting, tls }: NetworkSettings, timeoutMs: number): Connect {
  const currentContext = tls && secureContextOf(tls);
  return async (origin) => {
    const proxy = proxyFor(setting, origin);
    const context = proxy?.protocol === "https:" || origin.protocol === "https:" ? await currentContext?.() : undefined;
    const first = proxy ?? origin;
    let socket = net.connect({
      host: hostnameOf(first),
      port: portOf(first),
      noDelay: true,
      keepAlive: true,
      keepAliveInitialDelay: 30_000,
    });
    const timeOut = (): Error => Object.assign(new Error("the connection timed out"), { code: "ETIMEDOUT" });
    const timer = setTimeout(() => socket.destroy(timeOut()), timeoutMs);
    async function secure(peer: URL): Promise<void> {
      if (peer.protocol !== "https:") return;
      socket = startTls(socket, peer, context);
      await once(socket, "secureConnect");
    }
    let isAtProxy = proxy !== undefined;
    try {
      await once(socket, "connect");
      if (proxy) {
        await secure(proxy);
        await openTunnel(socket, proxy, origin);
        isAtProxy = false;
      }
      await secure(origin);
      return socket;
    } catch (cause) {
      socket.on("error", () => {}).destroy();
      if (!isAtProxy) throw cause;
      // The error gets no `code`, or callers would report the proxy's fault as the server's.
      throw new Error(`the proxy at ${first.host} failed: ${explainTlsError(cause, first.host)}`, { cause });
    } finally {
      clearTimeout(timer);
    }
  };
}

function startTls(socket: Socket, peer: URL, secureContext: SecureContext | undefined): Socket {
  const host = hostnameOf(peer);
  const servername = net.isIP(host) ? undefined : host;
  return nodeTls.connect({ socket, host, servername, secureContext, ALPNProtocols: ["http/1.1"] });
}
