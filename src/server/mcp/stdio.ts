import { serveStdio } from "@modelcontextprotocol/server/stdio";
import type { Caller } from "../../host/access.ts";
import type { Host } from "../../host/host.ts";
import { expertsServer } from "./experts-server.ts";
import { StdioTransport } from "./stdio-transport.ts";

/**
 * Serves `caller`'s experts on this process's stdin and stdout, to a client of either protocol generation. `closed`
 * resolves when the client has left; its calls that were still open are then cancelled. Nothing else may write to stdout.
 */
export async function serveExpertsOverStdio(host: Host, caller: Caller): Promise<{ closed: Promise<void> }> {
  const transport = new StdioTransport(process.stdin, process.stdout, host, caller);
  serveStdio(() => expertsServer(host, caller, { output: process.stdout, abortCancels: true }), {
    transport,
    onerror: (error) => host.logger.warn({}, `the MCP client's message was not served: ${error.message}`),
  });
  return { closed: transport.closed };
}
