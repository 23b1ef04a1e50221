import type { Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { Reply } from "../core/events.ts";
import type { ThreadKey } from "../core/log.ts";

/** An authenticated caller. `token` is their own bearer token, which goes only to servers that ask for it. */
export interface Caller extends Identity {
  readonly token?: string;
}

/** A thread's key includes the caller's tenant, so no caller can reach the threads of another tenant. */
export function keyOf({ tenant }: Identity, threadId: string): ThreadKey {
  return { tenant, threadId };
}

/** Within a tenant, only a thread's owner and the admins may use it. */
export function mayUseThread(caller: Identity, owner: string | undefined): boolean {
  return owner !== undefined && (owner === caller.user || isAdmin(caller));
}

export function isAdmin(caller: Identity): boolean {
  return caller.roles.includes("admin");
}

/** The error for something that does not exist, and also for someone else's, so that a caller cannot tell which. */
export function notFound(kind: "thread" | "run" | "expert" | "tool call" | "MCP server", id: string): BelayError {
  return new BelayError("not_found", `there is no ${kind} "${id}"`);
}

export function requireOperator(caller: Identity): void {
  if (!caller.roles.includes("operator")) throw new BelayError("forbidden", 'this needs the "operator" role');
}

/** The reply for an approver from outside the thread, who may see only the run's status. */
export function statusOnly({ threadId, runId, status }: Pick<Reply, "threadId" | "runId" | "status">): Reply {
  const usage = { inputTokens: 0, outputTokens: 0 };
  return { threadId, runId, status, answer: "", toolCalls: [], gaps: [], interrupts: [], usage };
}
