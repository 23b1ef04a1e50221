import type { Audience, Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { Interrupt } from "../core/events.ts";
import type { ThreadKey } from "../core/log.ts";
import type { Reader, ThreadAccess } from "../core/thread.ts";
import type { Write } from "../core/writes.ts";
import type { McpPool } from "../mcp/pool.ts";

/** An authenticated caller. `token` is their own bearer token, which goes only to servers that ask for it. */
export interface Caller extends Identity {
  readonly token?: string;
}

/** A question, with the user who started its run and the expert that they sent their message to. */
export type OpenQuestion = Interrupt & { user: string; expert: string };

/** What the rules need to know of the experts and the servers. A reload changes both. */
export interface Served {
  readonly experts: {
    usableBy(caller: Identity): string[];
    /** `owner` has the tools. It is `expert` itself, or one that `expert` calls on. */
    toolNames(caller: Caller, expert: string, owner: string): Promise<string[]>;
  };
  readonly pool: Pick<McpPool, "carriesIdentity">;
}

/** Decides what one caller may do with threads, questions and writes. `store/readers.ts` has the same for lists. */
export class Access {
  readonly #isAdmin: boolean;
  readonly #toolNames = new Map<string, Promise<string[]>>();

  constructor(
    readonly caller: Caller,
    private readonly served: Served,
  ) {
    this.#isAdmin = caller.roles.includes("admin");
  }

  /** A thread's key includes the caller's tenant, so no caller can reach the threads of another tenant. */
  keyOf(threadId: string): ThreadKey {
    return { tenant: this.caller.tenant, threadId };
  }

  /** Limits a list to the threads that the caller may use. An admin may use all of the tenant's. */
  get reader(): Reader | undefined {
    const { user, roles } = this.caller;
    return this.#isAdmin ? undefined : { user, roles, experts: this.served.experts.usableBy(this.caller) };
  }

  get readerOfWrites(): Reader | undefined {
    return this.caller.roles.includes("auditor") ? undefined : this.reader;
  }

  /** Whether the caller may read the thread, write to it and cancel its runs: as its owner, an admin or a member. */
  mayUse(thread: ThreadAccess): boolean {
    return this.#mayManage(thread) || this.#isMember(thread);
  }

  /** To anyone who may not use it, the thread does not exist. */
  requireUse(thread: ThreadAccess, threadId: string): void {
    if (!this.mayUse(thread)) throw notFound("thread", threadId);
  }

  /** Only the owner and the admins may rename, share or delete a thread. */
  requireManage(thread: ThreadAccess, threadId: string): void {
    this.requireUse(thread, threadId);
    if (!this.#mayManage(thread)) throw forbidden("only the thread's owner or an admin may change or delete it");
  }

  /** Bringing in an expert that is only for some roles closes the thread to others, which is not a member's to do. */
  requireExpert(thread: ThreadAccess, expert: Audience & { name: string }): void {
    if (expert.roles == null || thread.experts.has(expert.name) || this.#mayManage(thread)) return;
    throw forbidden(`"${expert.name}" is only for some roles, so only the thread's owner or an admin may bring it in`);
  }

  /**
   * Says why the caller may not answer a question, if they may not. A question that names a role is for the holders of
   * that role, in any thread of their tenant. Any other is for those who may use its thread, and is decided here.
   */
  async refusalToAnswer(question: OpenQuestion, isShared: boolean): Promise<BelayError | undefined> {
    const { id, role, user: starter } = question;
    const { user, roles } = this.caller;
    if (role !== undefined) {
      return roles.includes(role) ? undefined : forbidden(`only someone with the role "${role}" may answer ${id}`);
    }
    if (this.#isAdmin || user === starter) return undefined;
    const why = isShared ? await this.#whyNotMember(question) : `${starter} started this run`;
    return why ? forbidden(`only ${starter} or an admin may answer ${id}, because ${why}`) : undefined;
  }

  /** `mayUseThread` is about the write's own thread, and is false once that has been deleted. */
  requireSettle({ user, approvedBy }: Write, mayUseThread: boolean): void {
    if (this.#isAdmin || mayUseThread || [user, ...approvedBy].includes(this.caller.user)) return;
    throw forbidden("a write is settled by whoever asked for it or approved it, a member of its thread, or an admin");
  }

  #mayManage({ owner }: ThreadAccess): boolean {
    return owner !== undefined && (this.#isAdmin || owner === this.caller.user);
  }

  /** A thread holds what each of its experts has found, so a member must be allowed to use all of them. */
  #isMember({ shared, experts }: ThreadAccess): boolean {
    if (shared === false || (shared !== true && !this.caller.roles.some((role) => shared.includes(role)))) return false;
    const usable = this.served.experts.usableBy(this.caller);
    return [...experts].every((expert) => usable.includes(expert));
  }

  /** The call runs as the starter. A member may answer for it only if they could make the very same call themselves. */
  async #whyNotMember({ origin, toolCall, expert, user }: OpenQuestion): Promise<string | undefined> {
    // A question that an earlier release asked has no `origin`.
    const about = origin ?? (toolCall && { expert, tool: toolCall.name, server: toolCall.server });
    if (!about) return undefined;
    const starter = { tenant: this.caller.tenant, user, roles: [] };
    if (about.server !== undefined && (await this.served.pool.carriesIdentity(about.server, starter)))
      return `the call is made in ${user}'s name`;
    const key = `${expert}/${about.expert}`;
    const names = this.#toolNames.get(key) ?? this.served.experts.toolNames(this.caller, expert, about.expert);
    this.#toolNames.set(key, names);
    return (await names).includes(about.tool) ? undefined : `${about.tool} is not among your own tools`;
  }
}

/** The error for something that does not exist, and also for someone else's, so that a caller cannot tell which. */
export function notFound(
  kind:
    | "thread"
    | "run"
    | "write"
    | "expert"
    | "tool call"
    | "attachment"
    | "MCP server"
    | "notice"
    | "trigger that takes alerts",
  id: string,
): BelayError {
  return new BelayError("not_found", `there is no ${kind} "${id}"`);
}

export function requireOperator(caller: Identity): void {
  if (!caller.roles.includes("operator")) throw forbidden('this needs the "operator" role');
}

function forbidden(message: string): BelayError {
  return new BelayError("forbidden", message);
}
