import type { Identity } from "../../core/context.ts";
import type { ServerSnapshot } from "../../core/server.ts";
import { TRIGGER_USER_PREFIX } from "../../core/triggers.ts";
import { ownerOf } from "../access.ts";
import type { Issued, TokenSource } from "../credentials.ts";
import { Failure } from "../failure.ts";
import type { ServerEntry, SignInSettings } from "../settings.ts";
import { isSameIssuer, type Records, type SignIn, type Stored } from "./records.ts";

const MAX_CHALLENGES = 20;

/** One connection's use of a sign-in. */
export interface SignInUse {
  signInId: string;
  source: TokenSource;
  /** Where the connection's token came from. It is not set while a renewal is under way, or after one has failed. */
  origin?: "issuer" | "store";
}

/**
 * Who has signed in to one server, as this process last read it from the store. The code that speaks OAuth is loaded
 * only when a sign-in is begun or used.
 */
export class ServerSignIns {
  /** Whether the server is known to want a sign-in. Until then, a run does not look for one. */
  isWanted: boolean;
  /** Each holder's sign-in, by its id. */
  readonly #ids = new Map<string, string>();

  constructor(
    readonly server: string,
    readonly entry: ServerEntry,
    readonly settings: SignInSettings,
    readonly records: Records,
    private readonly onEnded: (signInId: string) => void,
  ) {
    this.isWanted = entry.auth !== undefined;
  }

  /** Holds the address and the client, so that no token goes to another address after the entry is edited. */
  get key(): string {
    return JSON.stringify([this.server, this.entry.url, this.settings.clientId]);
  }

  /** Names the sign-in that a caller uses: their own, or their tenant's. */
  holderOf({ tenant, user }: Pick<Identity, "tenant" | "user">): string {
    return this.key + JSON.stringify(this.settings.per === "tenant" ? [tenant] : [tenant, user]);
  }

  /** Says whose connection a caller uses once they have signed in. */
  ownerOf(caller: Identity): string {
    return ownerOf({ ...this.entry, auth: this.settings }, caller);
  }

  idFor(caller: Identity): string | undefined {
    return this.#ids.get(this.holderOf(caller));
  }

  /** A sign-in at another issuer than the entry now names counts as absent, so that one never gets the client's secret. */
  async stored(holder: string): Promise<Stored<SignIn> | undefined> {
    const stored = await this.records.get("signIn", holder);
    const { issuer } = this.settings;
    return stored && (!issuer || isSameIssuer(issuer, stored.value.registration.issuer)) ? stored : undefined;
  }

  /** Reads the caller's sign-in, which any replica may have changed, and gives its id. */
  async read(caller: Identity): Promise<string | undefined> {
    const holder = this.holderOf(caller);
    const id = (await this.stored(holder))?.value.id;
    const before = this.#ids.get(holder);
    if (id) this.#ids.set(holder, id);
    else this.#ids.delete(holder);
    this.isWanted ||= id !== undefined;
    if (before && before !== id) this.onEnded(before);
    return id;
  }

  /** Gives a new connection the means to get the caller's tokens, if the caller has signed in. */
  use(caller: Identity): SignInUse | undefined {
    const [holder, signInId] = [this.holderOf(caller), this.idFor(caller)];
    if (!signInId) return undefined;
    const read = async (): Promise<Stored<SignIn> | undefined> => {
      const stored = await this.stored(holder);
      // A later sign-in may be that of another account, so it does not take over this connection's session.
      return stored?.value.id === signInId ? stored : undefined;
    };
    let held: string | undefined;
    const source = async (): Promise<Issued> => {
      use.origin = undefined;
      const renewal = import("./renewal.ts").then(({ renew }) => renew(this.entry, read, held));
      const { accessToken, expiresAt, isFresh } = await this.records.keepOpenFor(renewal);
      held = accessToken;
      use.origin = isFresh ? "issuer" : "store";
      return { token: accessToken, lifeMs: expiresAt && expiresAt - Date.now() };
    };
    const use: SignInUse = { signInId, source };
    return use;
  }

  /** Is called when the server has refused a request. Says whether the store has another sign-in than the one `used`. */
  async hasNewer(caller: Identity, used: string | undefined): Promise<boolean> {
    this.isWanted = true;
    const id = await this.read(caller);
    return id !== undefined && id !== used;
  }

  /** Keeps what the server asked for, so that the caller's next sign-in asks the issuer for it, on any replica. */
  async keepChallenge(caller: Identity, { details: { challenge } }: Failure): Promise<void> {
    if (!challenge) return;
    const holder = this.holderOf(caller);
    const known = (await this.records.get("challenges", holder))?.value ?? [];
    if (!known.includes(challenge))
      await this.records.set("challenges", holder, [...known, challenge].slice(-MAX_CHALLENGES));
  }

  /** Gives nothing for a server that has shown no need of a sign-in. `isRefused` tells of the caller's connection. */
  async statusFor(caller: Identity, isRefused: () => boolean): Promise<ServerSnapshot["signIn"]> {
    const [id, challenges] = await Promise.all([
      this.read(caller),
      this.records.get("challenges", this.holderOf(caller)),
    ]);
    const isNeeded = challenges !== undefined || isRefused();
    if (this.entry.disabled || !(isNeeded || this.isWanted)) return undefined;
    const state = id === undefined ? "signed_out" : isNeeded ? "insufficient" : "signed_in";
    return { per: this.settings.per ?? "user", state };
  }

  /** Says who has to sign in. `cause` is what the server or the issuer answered. */
  failureFor(caller: Identity, cause?: Failure): Failure {
    const isPerUser = this.settings.per !== "tenant";
    if (isPerUser && caller.user.startsWith(TRIGGER_USER_PREFIX)) {
      const advice = 'give it "auth": { "type": "oauth", "per": "tenant" }, and have an admin sign in';
      return new Failure("sign_in", `needs each user to sign in, which a trigger cannot do; ${advice}`);
    }
    const again = this.idFor(caller) ? " again" : "";
    const what = isPerUser ? `the user to sign in${again}` : `an admin to sign in${again} for the tenant`;
    return new Failure("sign_in", `needs ${what}${cause?.details.status === 403 ? ", to grant more access" : ""}`);
  }
}
