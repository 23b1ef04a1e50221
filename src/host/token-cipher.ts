import { createCipheriv, createDecipheriv, randomBytes, scryptSync } from "node:crypto";
import type { Identity } from "../core/context.ts";

const KEY_BYTES = 32;
const IV_BYTES = 12;
const TAG_BYTES = 16;

/** A user, or the id of a stored record. */
type Owner = Identity | string;

/** Encrypts tokens for the store, with AES-256-GCM. A token can be decrypted only for the same owner. */
export class TokenCipher {
  #key: Buffer | undefined;

  /** With no secret, the key is random and is never stored, so only this process can decrypt a token. */
  constructor(private readonly secret: string | undefined) {}

  encrypt(token: string, owner: Owner): string {
    const iv = randomBytes(IV_BYTES);
    const cipher = createCipheriv("aes-256-gcm", this.#derive(), iv).setAAD(idOf(owner));
    const body = Buffer.concat([cipher.update(token), cipher.final()]);
    return Buffer.concat([iv, cipher.getAuthTag(), body]).toString("base64url");
  }

  /** Gives `undefined` if the secret has changed since the token was encrypted. */
  decrypt(encrypted: string, owner: Owner): string | undefined {
    const bytes = Buffer.from(encrypted, "base64url");
    try {
      const decipher = createDecipheriv("aes-256-gcm", this.#derive(), bytes.subarray(0, IV_BYTES), {
        authTagLength: TAG_BYTES,
      });
      decipher.setAAD(idOf(owner)).setAuthTag(bytes.subarray(IV_BYTES, IV_BYTES + TAG_BYTES));
      return Buffer.concat([decipher.update(bytes.subarray(IV_BYTES + TAG_BYTES)), decipher.final()]).toString();
    } catch {
      return undefined;
    }
  }

  #derive(): Buffer {
    this.#key ??= this.secret ? scryptSync(this.secret, "belay sealed tokens", KEY_BYTES) : randomBytes(KEY_BYTES);
    return this.#key;
  }
}

function idOf(owner: Owner): Buffer {
  return Buffer.from(JSON.stringify(typeof owner === "string" ? owner : [owner.tenant, owner.user]));
}
