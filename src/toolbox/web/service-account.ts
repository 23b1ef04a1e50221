import { readFile } from "node:fs/promises";
import { Mutex } from "async-mutex";
import { z } from "zod";
import { hasCode } from "../../core/errors.ts";
import { decodeText } from "../../util/decode-text.ts";
import { askService, endpoint } from "./search-api.ts";

const SCOPE = "https://www.googleapis.com/auth/cloud-platform";
const EARLY_MS = 60_000;

const keyFile = z.object({ client_email: z.string(), private_key: z.string(), token_uri: endpoint });
const tokenReply = z.object({ access_token: z.string(), expires_in: z.number().default(3600) });

/** Access tokens for a Google service account, from its JSON key. The file is read anew for each token. */
export class ServiceAccount {
  readonly #renewing = new Mutex();
  #held: { token: string; until: number } | undefined;

  constructor(private readonly file: string) {}

  /** Calls that ask together share one request. */
  token(signal: AbortSignal): Promise<string> {
    return this.#renewing.runExclusive(async () => {
      if (!this.#held || this.#held.until < Date.now()) this.#held = await this.#request(signal);
      return this.#held.token;
    });
  }

  /** For a token that was refused. */
  forget(token: string): void {
    if (this.#held?.token === token) this.#held = undefined;
  }

  async #request(signal: AbortSignal): Promise<{ token: string; until: number }> {
    const { SignJWT, importPKCS8 } = await import("jose");
    const { account, key } = await readFile(this.file)
      .then((bytes) => keyFile.parse(JSON.parse(decodeText(bytes, this.file))))
      .then(async (read) => ({ account: read, key: await importPKCS8(read.private_key, "RS256") }))
      .catch((error: unknown) => {
        if (hasCode(error, "invalid_config")) throw error;
        // Not the cause, which may quote the key.
        throw new Error("credentialsFile cannot be read as the JSON key of a service account");
      });
    const assertion = await new SignJWT({ scope: SCOPE, iss: account.client_email, aud: account.token_uri })
      .setProtectedHeader({ alg: "RS256", typ: "JWT" })
      .setIssuedAt()
      .setExpirationTime("1h")
      .sign(key);
    const body = new URLSearchParams({ grant_type: "urn:ietf:params:oauth:grant-type:jwt-bearer", assertion });
    const reply = await askService(new URL(account.token_uri), { body, secret: assertion, signal }, tokenReply);
    return { token: reply.access_token, until: Date.now() + reply.expires_in * 1000 - EARLY_MS };
  }
}
