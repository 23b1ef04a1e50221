import { once } from "node:events";
import { createServer } from "node:http";
import { type AddressInfo, isIPv6 } from "node:net";
import { hostHeaderValidation, originValidation, toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, localhostAllowedHostnames, type McpServer } from "@modelcontextprotocol/server";
import { coded } from "../core/errors.ts";
import { keepingDigits } from "../util/json-fetch.ts";

export interface Address {
  /** 127.0.0.1 if not given. There is no authentication: whoever can reach the address can call every tool. */
  host?: string;
  /** 0 takes any free port. */
  port: number;
}

export interface RunningServer {
  /** The MCP endpoint, if it is served over HTTP. */
  url?: string;
  close(): Promise<void>;
}

const asHostname = (host: string): string => (isIPv6(host) ? `[${host}]` : host.toLowerCase());

/** Serves `/mcp` to requests that name this machine as they reached it, which a page on another site cannot do. */
export async function serveHttp(
  factory: () => McpServer,
  { host = "127.0.0.1", port }: Address,
): Promise<RunningServer> {
  const mcp = createMcpHandler(factory);
  const handle = toNodeHandler({ fetch: keepingDigits(mcp.fetch) });
  const server = createServer((request, response) => {
    const reached = (request.socket.localAddress ?? host).replace(/^::ffff:/, "");
    const names = [...localhostAllowedHostnames(), asHostname(host), asHostname(reached)];
    if (!hostHeaderValidation(names)(request, response) || !originValidation(names)(request, response)) return;
    if (/^\/mcp\/?(\?|$)/.test(request.url ?? "")) void handle(request, response);
    else response.writeHead(404, { "content-type": "text/plain" }).end("The MCP endpoint is /mcp.\n");
  });
  await once(server.listen(port, host), "listening").catch((error: unknown) => {
    throw coded(error, "invalid_config", `Cannot listen on ${asHostname(host)}:${port}`);
  });
  return {
    url: `http://${asHostname(host)}:${(server.address() as AddressInfo).port}/mcp`,
    async close() {
      await mcp.close();
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
    },
  };
}
