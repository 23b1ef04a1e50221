import type { Writable } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import {
  type CallToolResult,
  ProtocolError,
  ProtocolErrorCode,
  type RequestId,
  Server,
  type ServerContext,
  type Tool,
} from "@modelcontextprotocol/server";
import { z } from "zod";
import { messageOf } from "../../core/errors.ts";
import { type Reply, type RunEvent, replyIn, replySchema } from "../../core/events.ts";
import type { Caller } from "../../host/access.ts";
import type { Host, Subscription } from "../../host/host.ts";
import { untilAborted } from "../../util/abort.ts";
import type { JsonObject } from "../../util/json.ts";
import { manifest } from "../../util/manifest.ts";
import { compileSchema } from "../../util/schema.ts";
import { refuseUnknownKeys } from "../../util/suggest.ts";
import { parsed } from "../body.ts";
import { problemOf } from "../problem.ts";
import { answerOf, notesOn } from "../reply-text.ts";
import { drained } from "../send.ts";

/** Well within the minute after which clients give up on a call that shows no progress. */
const HEARTBEAT_MS = 10_000;

const input = z.strictObject({
  message: z.string().regex(/\S/, "must not be empty").describe("The question or task, in full."),
  threadId: z.string().optional().describe("From an earlier result, to go on with that conversation."),
});
const inputSchema: Tool["inputSchema"] = { ...compileSchema(input).json, type: "object" };
const outputSchema: Tool["outputSchema"] = { ...compileSchema(replySchema).json, type: "object" };

/** What differs between the ways in which a client can be connected. */
export interface Link {
  /** That of the HTTP service, if one is listening. */
  address?: string;
  /** Where the transport writes to the client. */
  output: Writable;
  /** What to give the transport in place of `value`, if it cannot write long integers. */
  wrap?(value: JsonObject): JsonObject;
  /** Whether a request that is aborted was cancelled, and did not just lose its connection. */
  abortCancels: boolean;
  /** An idempotency key for the run of a request, by which it can be found again. */
  keyFor?(requestId: RequestId): Promise<string | undefined>;
}

/** An MCP server whose tools are the experts that `caller` may use, as they are at each request. */
export function expertsServer(host: Host, caller: Caller, link: Link): Server {
  const server = new Server({ name: "belay", version: manifest.version }, { capabilities: { tools: {} } });
  server.setRequestHandler("tools/list", () => ({
    tools: host.experts
      .list(caller)
      .map(({ name, nickname, description }) => ({ name, title: nickname, description, inputSchema, outputSchema })),
  }));
  server.setRequestHandler("tools/call", async ({ params }, { mcpReq: request }) => {
    try {
      host.experts.find(caller, params.name);
    } catch (error) {
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, messageOf(error));
    }
    try {
      refuseUnknownKeys(params.arguments ?? {}, Object.keys(input.shape), `"${params.name}"`, "invalid_request");
      // Models write an argument that they do not need as null, or as empty.
      const chat = parsed(input, { ...params.arguments, threadId: params.arguments?.threadId || undefined });
      const idempotencyKey = await link.keyFor?.(request.id);
      const run = await host.chats.start(caller, params.name, { ...chat, idempotencyKey });
      const reply = await follow(run, request, link.output);
      if (reply) return resultOf(reply, link);
      if (link.abortCancels) await host.threads.cancel(caller, run.threadId, run.runId);
      // Nobody is left to read it.
      return { content: [], isError: true };
    } catch (error) {
      const { code, detail } = problemOf(error, host.logger);
      return { content: [{ type: "text", text: `[${code}] ${detail}` }], isError: true };
    }
  });
  return server;
}

/** Reports the run's progress, if that was asked for. Gives its reply, or nothing if the request is aborted first. */
async function follow(
  run: Subscription,
  request: ServerContext["mcpReq"],
  output: Writable,
): Promise<Reply | undefined> {
  const progressToken = request._meta?.progressToken;
  let progress = 0;
  const report = async (message: string | undefined): Promise<void> => {
    if (progressToken === undefined || message === undefined) return;
    const params = { progressToken, progress: ++progress, message };
    await request.notify({ method: "notifications/progress", params }).catch(() => {}); // The client has left.
  };
  if (request.signal.aborted) run.close();
  request.signal.addEventListener("abort", () => run.close(), { once: true });
  const heartbeat = setInterval(() => output.writableNeedDrain || void report("Still at work"), HEARTBEAT_MS);
  try {
    for await (const events of run) {
      for (const event of events) {
        if (event.type === "run.finished") return replyIn(event);
        await report(progressOf(event));
      }
      // An abort has closed the subscription, which ends this loop.
      if (progressToken !== undefined) await untilAborted(caughtUp(output), request.signal).catch(() => {});
    }
    return undefined;
  } finally {
    clearInterval(heartbeat);
  }
}

/**
 * Waits until the client has taken what was sent. Over HTTP, the SDK queues messages without a limit, and passes them
 * on as `output` drains. So its queue is empty only if `output` still has room a turn later.
 */
async function caughtUp(output: Writable): Promise<void> {
  do await drained(output).then(nextTurn);
  while (output.writableNeedDrain && !output.destroyed);
}

function progressOf(event: RunEvent): string | undefined {
  switch (event.type) {
    case "run.started":
      return `${event.expert} is at work in thread ${event.threadId}`;
    case "tool.started":
      return `Calling ${event.name}`;
    case "tool.progress":
      return event.message ?? ([event.progress, event.total].filter((n) => n !== undefined).join(" of ") || undefined);
    case "tool.finished":
      return `${event.name}: ${event.outcome}`;
    default:
      return undefined;
  }
}

/** Many clients show their model only the text, so that has the thread's id as well. */
function resultOf(reply: Reply, { address, wrap = (value) => value }: Link): CallToolResult {
  const isError = reply.status === "failed" || reply.status === "cancelled";
  const text = [isError ? "" : answerOf(reply), ...notesOn(reply, address)].filter(Boolean).join("\n\n");
  return {
    content: [
      { type: "text", text },
      { type: "text", text: `threadId: ${reply.threadId}` },
    ],
    structuredContent: wrap({ ...reply }),
    isError,
  };
}
