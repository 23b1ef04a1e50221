import { createCipheriv, createDecipheriv, randomBytes, scryptSync } from "node:crypto";

const KEY_BYTES = 32;
const IV_BYTES = 12;
const TAG_BYTES = 16;

/** Encrypts a caller's token for the log, with AES-256-GCM. It opens only for the `owner` that it was sealed for. */
export class Seal {
  #key: Buffer | undefined;

  /** With no secret, the key is random and is never stored, so a token opens only in the process that sealed it. */
  constructor(private readonly secret: string | undefined) {}

  seal(token: string, owner: string): string {
    const iv = randomBytes(IV_BYTES);
    const cipher = createCipheriv("aes-256-gcm", this.#derive(), iv).setAAD(Buffer.from(owner));
    const body = Buffer.concat([cipher.update(token), cipher.final()]);
    return Buffer.concat([iv, cipher.getAuthTag(), body]).toString("base64url");
  }

  /** Gives nothing if the secret has changed since. */
  open(sealed: string, owner: string): string | undefined {
    const bytes = Buffer.from(sealed, "base64url");
    try {
      const decipher = createDecipheriv("aes-256-gcm", this.#derive(), bytes.subarray(0, IV_BYTES), {
        authTagLength: TAG_BYTES,
      });
      decipher.setAAD(Buffer.from(owner)).setAuthTag(bytes.subarray(IV_BYTES, IV_BYTES + TAG_BYTES));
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
