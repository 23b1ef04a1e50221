import { hash, randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { CompactEncrypt, compactDecrypt } from "jose";
import { BelayError, hasCode } from "../../core/errors.ts";
import type { SealedStore } from "../../core/sealed.ts";
import type { Caller } from "../../host/access.ts";
import { identityIn } from "./claims.ts";
import { type Attempt, CodeFlow, type Grant } from "./code-flow.ts";
import type { Oidc } from "./issuer.ts";

const LIFETIME_MS = 30 * 86_400_000;
/** How long a request may take to renew a session, before another may try. It covers every request to the issuer. */
const CLAIM_MS = 30_000;
const POLL_MS = 100;
const WAIT_MS = 5000;

/**
 * Sign-ins to the console. The browser gets a random key, and sends it as it would an API key. The issuer's tokens stay
 * in the store, encrypted with that key, so neither the browser nor a copy of the database has them.
 */
export class Sessions {
  readonly flow: CodeFlow;

  constructor(
    private readonly oidc: Oidc,
    private readonly store: SealedStore,
    private readonly keyPrefix: string,
  ) {
    this.flow = new CodeFlow(oidc);
  }

  /** Finishes an attempt to sign in, and gives the new session's key. */
  async create(callback: URL, attempt: Attempt): Promise<string> {
    const grant = await this.flow.finish(callback, attempt);
    identityIn(grant.claims, this.oidc);
    const key = this.keyPrefix + randomBytes(32).toString("base64url");
    await this.store.add(this.#idOf(key), await seal(grant, key), new Date(Date.now() + LIFETIME_MS).toISOString());
    return key;
  }

  /** The caller's token is the issuer's, so that is what a server with `forward` authentication gets. */
  async callerOf(key: string): Promise<Caller> {
    const { claims, accessToken } = await this.#currentGrant(key);
    return { ...identityIn(claims, this.oidc), token: accessToken };
  }

  async end(key: string): Promise<void> {
    const sealed = await this.store.get(this.#idOf(key));
    if (!sealed) return;
    await this.store.delete(this.#idOf(key));
    void this.flow.revoke(await unseal(sealed, key)).catch(() => {});
  }

  /** Only one request renews a session, on any replica, because many issuers end a grant whose token is used twice. */
  async #currentGrant(key: string): Promise<Grant> {
    const id = this.#idOf(key);
    for (const deadline = Date.now() + WAIT_MS; Date.now() < deadline; await sleep(POLL_MS)) {
      const sealed = await this.store.get(id);
      if (!sealed) throw ended();
      const grant = await unseal(sealed, key);
      const { refreshToken, renewAt, expiresAt } = grant;
      if (refreshToken && Date.now() >= renewAt && (await this.store.claim(id, sealed, CLAIM_MS))) {
        const renewed = await this.#renew(key, { ...grant, refreshToken });
        if (Date.now() < renewed.expiresAt) return renewed;
        break;
      }
      if (Date.now() < expiresAt) return grant;
      if (!refreshToken) throw ended();
    }
    throw new BelayError("auth_unavailable", `${this.oidc.issuer} has not renewed the session yet`);
  }

  async #renew(key: string, old: Grant & { refreshToken: string }): Promise<Grant> {
    const id = this.#idOf(key);
    try {
      const grant = await this.flow.renew(old);
      await this.store.replace(id, await seal(grant, key));
      return grant;
    } catch (error) {
      if (hasCode(error, "unauthenticated")) {
        await this.store.delete(id);
        throw ended();
      }
      // An outage signs nobody out. While the old tokens last, the claim is kept as a pause before the next try.
      if (Date.now() < old.expiresAt) return old;
      await this.store.replace(id, await seal(old, key));
      throw error;
    }
  }

  /** A change of the issuer or the client ends every session. */
  #idOf(key: string): string {
    return hash("sha256", JSON.stringify([this.oidc.issuer, this.oidc.clientId, key]), "base64url");
  }
}

const ended = (): BelayError => new BelayError("unauthenticated", "the session has ended; sign in again");

const secretOf = (key: string): Buffer => hash("sha256", key, "buffer");

function seal(grant: Grant, key: string): Promise<string> {
  const header = { alg: "dir", enc: "A256GCM" };
  return new CompactEncrypt(Buffer.from(JSON.stringify(grant))).setProtectedHeader(header).encrypt(secretOf(key));
}

async function unseal(sealed: string, key: string): Promise<Grant> {
  return JSON.parse(Buffer.from((await compactDecrypt(sealed, secretOf(key))).plaintext).toString());
}
