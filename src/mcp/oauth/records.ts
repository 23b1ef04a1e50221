import { hash } from "node:crypto";
import type { AuthorizationServerMetadata, OAuthClientInformationMixed } from "@modelcontextprotocol/client";
import type { SealedStore } from "../../core/sealed.ts";

/** Where sign-ins are kept, and how they are encrypted. */
export interface Vault {
  store: SealedStore;
  /** Is called when a record is first read or written. It throws if there is no key, and none can be made. */
  cipher(): {
    encrypt(text: string, id: string): string;
    decrypt(encrypted: string, id: string): string | undefined;
  };
}

/** All that is needed to ask an issuer for one server's tokens. It is fixed when a sign-in begins. */
export interface Registration {
  issuer: string;
  /** A server of revision 2025-03-26 may publish none, and then has its endpoints at fixed paths. */
  metadata?: AuthorizationServerMetadata;
  /** The secret of a configured client is not stored, so that it can be changed without signing anyone out. */
  client: OAuthClientInformationMixed;
  resource: string;
}

export function isSameIssuer(one: string, other: string): boolean {
  return one.replace(/\/$/, "") === other.replace(/\/$/, "");
}

/** Times are in milliseconds since 1970. */
export interface Tokens {
  accessToken: string;
  refreshToken?: string;
  expiresAt?: number;
}

export interface SignIn extends Tokens {
  /** Stays the same while the tokens are renewed. */
  id: string;
  registration: Registration;
  scope?: string;
}

/** A sign-in that has begun, and whose browser has not come back yet. */
export interface Attempt {
  server: string;
  tenant: string;
  user: string;
  /** Whose sign-in it will be. See `holderOf`. */
  holder: string;
  /** A secret that only the browser which began the attempt was given. */
  browserKey: string;
  /** The console's page to return to. */
  page?: string;
  redirectUri: string;
  codeVerifier: string;
  registration: Registration;
  scope?: string;
}

interface Kinds {
  /** By holder. */
  signIn: SignIn;
  /** By holder: what the server has asked for since the last sign-in. */
  challenges: string[];
  /** By `state`. */
  attempt: Attempt;
  /** By server and configured client: the issuer that the client was first used with. */
  issuer: string;
}

const LIFETIME_MS: Partial<Record<keyof Kinds, number>> = { attempt: 10 * 60_000, challenges: 7 * 86_400_000 };
const NEVER = "9999-12-31T00:00:00.000Z";

/** A record as it was read. It can be changed only for as long as the store still holds this version. */
export interface Stored<Value> {
  value: Value;
  claim(ms: number): Promise<boolean>;
  /** Also ends the claim. */
  replace(value: Value): Promise<void>;
  delete(): Promise<boolean>;
}

/** Reads and writes the records of signing in. Each is encrypted for its own id, so none can stand in for another. */
export class Records {
  readonly #pending = new Set<Promise<unknown>>();

  constructor(private readonly vault: Vault) {}

  /** Makes `settled` wait for work that must get to store its result, such as a renewal that has used its token up. */
  keepOpenFor<T>(work: Promise<T>): Promise<T> {
    this.#pending.add(work);
    return work.finally(() => this.#pending.delete(work));
  }

  async settled(): Promise<void> {
    await Promise.allSettled(this.#pending);
  }

  /** Throws if nothing could be written for lack of a key. */
  checkKey(): void {
    this.vault.cipher();
  }

  /** A record that was encrypted with another key counts as absent, and is left as it is. */
  async get<Kind extends keyof Kinds>(kind: Kind, key: string): Promise<Stored<Kinds[Kind]> | undefined> {
    const { store } = this.vault;
    const id = idOf(kind, key);
    const sealed = await store.get(id);
    const text = sealed && this.vault.cipher().decrypt(sealed, id);
    if (!sealed || !text) return undefined;
    return {
      value: JSON.parse(text),
      claim: (ms) => store.claim(id, sealed, ms),
      replace: (value) => store.replace(id, this.#seal(value, id), sealed),
      delete: () => store.delete(id, sealed),
    };
  }

  async set<Kind extends keyof Kinds>(kind: Kind, key: string, value: Kinds[Kind]): Promise<void> {
    const id = idOf(kind, key);
    const ms = LIFETIME_MS[kind];
    await this.vault.store.add(id, this.#seal(value, id), ms ? new Date(Date.now() + ms).toISOString() : NEVER);
  }

  async delete(kind: keyof Kinds, key: string): Promise<void> {
    await this.vault.store.delete(idOf(kind, key));
  }

  #seal(value: unknown, id: string): string {
    return this.vault.cipher().encrypt(JSON.stringify(value), id);
  }
}

function idOf(kind: keyof Kinds, key: string): string {
  return hash("sha256", `${kind} ${key}`, "base64url");
}
