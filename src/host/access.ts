import type { Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { Interrupt, Reply } from "../core/events.ts";
import type { ThreadState } from "../runs/thread-state.ts";

/** An authenticated caller. `token` is their own bearer token, which goes only to servers that ask for it. */
export interface Caller extends Identity {
  readonly token?: string;
}

/** Tenants are kept apart by the store's keys. Within one, a thread is its owner's and the admins'. */
export function mayUseThread(caller: Identity, owner: string | undefined): boolean {
  return owner !== undefined && (owner === caller.user || isAdmin(caller));
}

export function isAdmin(caller: Identity): boolean {
  return caller.roles.includes("admin");
}

/** The same for what does not exist as for what is someone else's, so that neither can be told from the other. */
export function notFound(kind: "thread" | "run" | "expert" | "tool call" | "MCP server", id: string): BelayError {
  return new BelayError("not_found", `there is no ${kind} "${id}"`);
}

export function requireOperator(caller: Identity): void {
  if (!caller.roles.includes("operator")) throw new BelayError("forbidden", 'this needs the "operator" role');
}

/**
 * A question that names a role is for those who hold it, in any thread of their tenant, and for nobody else. Any other
 * is for an admin, or for whoever started the run, since that is whom the run acts as.
 */
export function mayAnswer(caller: Identity, { role }: Interrupt, { owner, openRuns: [run] }: ThreadState): boolean {
  if (role !== undefined) return caller.roles.includes(role);
  return isAdmin(caller) || (caller.user === owner && caller.user === run?.accepted.user);
}

/** What an approver from outside a thread is told of its run. */
export function statusOnly({ threadId, runId, status }: Pick<Reply, "threadId" | "runId" | "status">): Reply {
  const usage = { inputTokens: 0, outputTokens: 0 };
  return { threadId, runId, status, answer: "", toolCalls: [], gaps: [], interrupts: [], usage };
}
