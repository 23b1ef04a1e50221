import { admits, type Identity } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { ServerSnapshot } from "../core/server.ts";
import { clientMetadataOf } from "../mcp/oauth/client-metadata.ts";
import type { BegunSignIn, SignInRequest } from "../mcp/oauth/flow.ts";
import type { Attempt, Records } from "../mcp/oauth/records.ts";
import type { ServerSignIns } from "../mcp/oauth/server-sign-ins.ts";
import type { McpPool } from "../mcp/pool.ts";
import { notFound } from "./access.ts";

/** What shows that a request comes from whoever began a sign-in: their identity, or the key that their browser was given. */
export type Proof = { caller: Identity } | { browserKey: string };

export interface FinishedSignIn {
  server: string;
  /** The console's page on which it was begun. */
  page?: string;
}

const flow = (): Promise<typeof import("../mcp/oauth/flow.ts")> => import("../mcp/oauth/flow.ts");

/** Decides who may sign in to an MCP server, and who may finish a sign-in. */
export class SignIns {
  constructor(
    private readonly pool: McpPool,
    private readonly records: Records,
  ) {}

  /** Gives nothing for a server that has shown no need of a sign-in, and also if the store cannot be read. */
  async statusOf(caller: Identity, name: string): Promise<ServerSnapshot["signIn"]> {
    const isRefused = (): boolean => this.pool.demandOn(name, caller) !== undefined;
    return this.pool
      .signInsTo(name)
      ?.statusFor(caller, isRefused)
      .catch(() => undefined);
  }

  async begin(caller: Identity, name: string, request: SignInRequest): Promise<BegunSignIn> {
    const signIns = this.#managedBy(caller, name);
    if (signIns.entry.disabled) throw new BelayError("invalid_request", `server "${name}" is disabled`);
    this.records.checkKey();
    const [{ begin }, challenge] = await Promise.all([flow(), this.pool.challengeOf(name)]);
    return begin(signIns, caller, request, challenge);
  }

  /**
   * `query` is what the issuer sent the browser back with. Anyone can send another person the address of their own
   * attempt, and would get that person's access if the `state` were enough. So it needs `proof`, and works once.
   */
  async finish(query: URLSearchParams, proof: Proof): Promise<FinishedSignIn> {
    const stored = await this.records.get("attempt", query.get("state") ?? "");
    if (!stored || !(await stored.delete())) throw gone();
    const attempt = stored.value;
    if (!isOwnAttempt(attempt, proof)) {
      const advice =
        "If someone sent you its link, they may be after your access. To sign in, begin on the servers page";
      throw new BelayError("forbidden", `this sign-in was begun by someone else, so it has been cancelled. ${advice}`);
    }
    const { server, page, holder } = attempt;
    const signIns = this.pool.signInsTo(server);
    if (signIns?.holderOf(attempt) !== holder)
      throw new BelayError(
        "invalid_request",
        `server "${server}" has been changed since this sign-in began; begin again`,
      );
    await (await flow()).finish(signIns, attempt, query);
    await signIns.read({ ...attempt, roles: [] });
    return { server, page };
  }

  readonly clientMetadata = clientMetadataOf;

  /** Throws unless an attempt with this `state` is waiting for its browser. */
  async checkOpen(state: string): Promise<void> {
    if (!(await this.records.get("attempt", state))) throw gone();
  }

  async signOut(caller: Identity, name: string): Promise<void> {
    const signIns = this.#managedBy(caller, name);
    await (await flow()).signOut(signIns, caller);
  }

  #managedBy(caller: Identity, name: string): ServerSignIns {
    const entry = this.pool.entry(name);
    const signIns = this.pool.signInsTo(name);
    const isForTenant = signIns?.settings.per === "tenant";
    const isAdmin = caller.roles.includes("admin");
    // An admin signs in for the whole tenant, and need not have the roles of those who use the server.
    if (!entry || !admits(isForTenant && isAdmin ? { tenants: entry.tenants } : entry, caller))
      throw notFound("MCP server", name);
    if (!signIns) {
      const why = entry.url ? "its entry gives a credential of its own" : "it has no URL";
      throw new BelayError("invalid_request", `server "${name}" has no sign-in, since ${why}`);
    }
    if (isForTenant && !isAdmin)
      throw new BelayError(
        "forbidden",
        `server "${name}" has one sign-in for the tenant, which needs the "admin" role`,
      );
    return signIns;
  }
}

function isOwnAttempt({ tenant, user, browserKey }: Attempt, proof: Proof): boolean {
  if ("caller" in proof) return proof.caller.tenant === tenant && proof.caller.user === user;
  return proof.browserKey === browserKey;
}

function gone(): BelayError {
  return new BelayError("invalid_request", "this sign-in has expired, or has been finished already; begin again");
}
