import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, type RequestId, type Server } from "@modelcontextprotocol/server";
import type { Request, Response } from "express";
import { z } from "zod";
import type { RunSummary } from "../../core/store.ts";
import type { Caller } from "../../host/access.ts";
import type { Host } from "../../host/host.ts";
import { newId } from "../../util/ids.ts";
import { fingerprint, isObject } from "../../util/json.ts";
import { keepingDigits, tagged } from "../../util/json-fetch.ts";
import { addressOf } from "../reply-text.ts";
import { expertsServer } from "./experts-server.ts";
import { checkIds } from "./message.ts";

const cancellation = z.object({
  method: z.literal("notifications/cancelled"),
  params: z.object({ requestId: z.union([z.string(), z.number()]) }),
});

/**
 * Serves one request of either protocol generation, and keeps nothing of it in memory.
 *
 * A client of 2026 cancels a call by closing its connection. An older one sends a request of its own, which may reach
 * another replica, and names the call by a number that all clients use. So each older client is given a session id that
 * is only a label, and a call's run is stored under that label and that number.
 */
export async function serveMcp(host: Host, caller: Caller, body: unknown, req: Request, res: Response): Promise<void> {
  const messages = [body].flat();
  // The request has been counted once, and each further message of a batch counts as another.
  for (const _message of messages.slice(1)) host.quotas.countRequest(caller.tenant);
  messages.forEach(checkIds);

  const session = req.get("mcp-session-id");
  const keyOf = (id: RequestId): string => `mcp:${fingerprint([session, id])}`;
  const runOf = async (id: RequestId): Promise<RunSummary | undefined> =>
    session ? host.store.runByIdempotencyKey(caller.tenant, caller.user, keyOf(id)) : undefined;
  // A client that uses a number twice must get a new answer, not the old one.
  const keyFor = async (id: RequestId): Promise<string | undefined> =>
    session && !(await runOf(id)) ? keyOf(id) : undefined;

  const method = isObject(body) && body.method;
  if (method === "initialize") res.setHeader("mcp-session-id", newId("session"));
  for (const message of messages) {
    const { data } = cancellation.safeParse(message);
    const run = data && (await runOf(data.params.requestId));
    if (run && run.status !== "interrupted") await host.threads.cancel(caller, run.threadId, run.id);
  }

  const link = { address: addressOf(req, host.config), output: res, wrap: tagged };
  const serverFor = ({ era }: { era: string }): Server =>
    expertsServer(host, caller, {
      ...link,
      ...(era === "modern" ? { abortCancels: true } : { abortCancels: false, keyFor }),
    });
  const handler = createMcpHandler(serverFor, {
    // A stream has keep-alives, without which a proxy would cut a long call.
    responseMode: method === "tools/call" ? "sse" : "auto",
    onerror: (error) => host.logger.debug({}, `an MCP request was not served: ${error.message}`),
  });
  await toNodeHandler({ fetch: keepingDigits(handler.fetch) })(req, res, body);
}
