import { StdioServerTransport, serveStdio } from "@modelcontextprotocol/server/stdio";
import type { Caller } from "../../host/access.ts";
import type { Host } from "../../host/host.ts";
import { expertsServer } from "./experts-server.ts";

/**
 * Serves `caller`'s experts on this process's stdin and stdout, to a client of either protocol generation. `closed`
 * resolves when the client has left; its calls that were still open are then cancelled. Nothing else may write to stdout.
 */
export async function serveExpertsOverStdio(host: Host, caller: Caller): Promise<{ closed: Promise<void> }> {
  const closed = new Promise<void>((resolve) => {
    // `serveStdio` takes the transport's `onclose` for itself.
    class Transport extends StdioServerTransport {
      override close(): Promise<void> {
        return super.close().finally(resolve);
      }
    }
    serveStdio(() => expertsServer(host, caller, { abortCancels: true }), {
      transport: new Transport(process.stdin, process.stdout, { maxBufferSize: host.config.limits.bodyBytes }),
      onerror: (error) => host.logger.warn({}, `the MCP client's message was not served: ${error.message}`),
    });
  });
  return { closed };
}
