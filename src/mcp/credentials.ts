import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { promisify } from "node:util";
import { z } from "zod";
import { messageOf } from "../core/errors.ts";
import { httpClients } from "../net/http-client.ts";
import { isOk, readBody } from "../net/response.ts";
import type { NetworkSettings } from "../net/settings.ts";
import { decodeText } from "../util/decode-text.ts";
import { parseJson } from "../util/json.ts";
import { Failure } from "./failure.ts";
import type { Secrets } from "./secrets.ts";
import type { BearerSettings, OAuthClientSettings, PrivateKeySettings } from "./settings.ts";

const TOKEN_TIMEOUT_MS = 10_000;
/** The share of a token's life after which the next is fetched. */
const RENEW_AT = 0.8;
const RENEW_PAUSE_MS = 2000;
const TOKEN_HEADERS = {
  accept: "application/json",
  "content-type": "application/x-www-form-urlencoded",
  "user-agent": "belay",
};
const MAX_TOKEN_REPLY_BYTES = 1024 * 1024;

const clientFor = httpClients({ connectTimeoutMs: TOKEN_TIMEOUT_MS, useNodeProxy: true });

export interface Issued {
  token: string;
  lifeMs?: number;
}

/** The token endpoint works, and will not give this client a token. */
export class ClientRefused extends Error {}

export type TokenSource = (secrets: Secrets) => Promise<Issued>;

/** One connection's token. It is replaced only by a newer one, so a failed renewal loses nothing. */
export class Credential {
  readonly #source: TokenSource;
  readonly #secrets: Secrets;
  #held: { token: string; renewAt: number; expiresAt: number } | undefined;
  #renewal: Promise<string> | undefined;

  constructor(source: TokenSource, secrets: Secrets) {
    this.#source = source;
    this.#secrets = secrets;
  }

  async token(): Promise<string> {
    const held = this.#held;
    const now = Date.now();
    if (!held || now >= held.expiresAt) return this.renew();
    if (now >= held.renewAt) {
      held.renewAt = now + RENEW_PAUSE_MS;
      // A failure shows only once the current token has expired.
      this.renew().catch(() => {});
    }
    return held.token;
  }

  /** Fetches a new token. Callers that overlap share one request. */
  renew(): Promise<string> {
    this.#renewal ??= this.#fetch().finally(() => {
      this.#renewal = undefined;
    });
    return this.#renewal;
  }

  async #fetch(): Promise<string> {
    try {
      const { token, lifeMs = lifeOfJwt(token) } = await this.#source(this.#secrets);
      this.#secrets.add(token);
      if (!/^[\x20-\x7e]+$/.test(token)) throw new Error("it is empty, or is not one line of plain text");
      const now = Date.now();
      this.#held = { token, renewAt: now + lifeMs * RENEW_AT, expiresAt: now + lifeMs };
      return token;
    } catch (error) {
      if (error instanceof Failure) throw error;
      throw new Failure(
        "unreachable",
        `needs a token, which could not be had: ${this.#secrets.quote(messageOf(error))}`,
        { step: "credentials", isCredentialRefused: error instanceof ClientRefused },
      );
    }
  }
}

/** A token with no `exp` never expires. Neither does one that seems expired already, as this machine's clock may be wrong. */
function lifeOfJwt(token: string): number {
  const claims = Buffer.from(token.split(".")[1] ?? "", "base64url").toString();
  const lifeMs = Number(/"exp"\s*:\s*(\d+)/.exec(claims)?.[1]) * 1000 - Date.now();
  return lifeMs > 0 ? lifeMs : Number.POSITIVE_INFINITY;
}

/** Gives nothing if the settings name no token. */
export function bearerSource({ token, file, command }: BearerSettings): TokenSource | undefined {
  const read = command
    ? () => outputOf(command).then((bytes) => decodeText(bytes, `the output of "${command[0]}"`))
    : file
      ? () => readFile(file).then((bytes) => decodeText(bytes, file))
      : token && (async () => token);
  return read ? async () => ({ token: (await read()).trim().replace(/^Bearer\s+/i, "") }) : undefined;
}

async function outputOf([program = "", ...args]: string[]): Promise<Buffer> {
  try {
    return (
      await promisify(execFile)(program, args, { timeout: TOKEN_TIMEOUT_MS, killSignal: "SIGKILL", encoding: "buffer" })
    ).stdout;
  } catch (error) {
    // Node's own message repeats the arguments and the output, where secrets may be.
    const { code } = z.object({ code: z.unknown() }).parse(error);
    throw new Error(`the command "${program}" failed (${code ?? "it did not end in time"})`);
  }
}

const tokenReply = z.object({
  access_token: z.string().optional(),
  expires_in: z.coerce.number().positive().optional().catch(undefined),
  error: z.string().optional().catch(undefined),
});

type TokenReply = z.infer<typeof tokenReply> & { status: number };

/** Gets tokens by OAuth's client-credentials grant. Gives nothing if the settings are not complete. */
export function oauthSource(settings: OAuthClientSettings, network: NetworkSettings = {}): TokenSource | undefined {
  const { tokenUrl, clientId, clientSecret = "", privateKey, scope, audience, resource } = settings;
  if (!tokenUrl || !clientId || !(clientSecret || privateKey)) return undefined;
  const basic = btoa(`${encodeURIComponent(clientId)}:${encodeURIComponent(clientSecret)}`);
  const grant = {
    grant_type: "client_credentials",
    ...(scope && { scope }),
    ...(audience && { audience }),
    ...(resource && { resource }),
  };
  const url = new URL(tokenUrl);
  const endpoint = `the token endpoint at ${url.host}`;
  const ask = async (proof?: Record<string, string>): Promise<TokenReply> => {
    const form = new URLSearchParams({ ...grant, ...proof });
    const headers = { ...TOKEN_HEADERS, ...(!proof && { authorization: `Basic ${basic}` }) };
    const signal = AbortSignal.timeout(TOKEN_TIMEOUT_MS);
    try {
      const response = await clientFor(network).request(url, { method: "POST", headers, body: String(form), signal });
      const { bytes } = await readBody(response, MAX_TOKEN_REPLY_BYTES);
      const reply = tokenReply.safeParse(parseJson(new TextDecoder().decode(bytes))).data;
      return { ...(isOk(response) ? reply : { error: reply?.error }), status: response.status };
    } catch (error) {
      throw new Error(`${endpoint} did not answer (${messageOf(error)})`);
    }
  };

  // Providers take the client's secret in a header or in the body. The way that worked is kept.
  let inBody = false;
  const askWithSecret = async (): Promise<TokenReply> => {
    const fields = { client_id: clientId, client_secret: clientSecret };
    const first = await ask(inBody ? fields : undefined);
    if (first.status !== 400 && first.status !== 401) return first;
    const second = await ask(inBody ? undefined : fields);
    if (second.access_token) inBody = !inBody;
    return second;
  };
  const askWithKey = async (key: PrivateKeySettings): Promise<TokenReply> =>
    ask(await (await import("./client-assertion.ts")).clientAssertion(clientId, tokenUrl, key));

  return async (secrets) => {
    secrets.add(clientSecret);
    const reply = await (privateKey && !clientSecret ? askWithKey(privateKey) : askWithSecret());
    if (!reply.access_token) {
      const message = `${endpoint} answered HTTP ${reply.status} (${reply.error ?? "with no token"})`;
      throw [400, 401, 403].includes(reply.status) ? new ClientRefused(message) : new Error(message);
    }
    return { token: reply.access_token, lifeMs: reply.expires_in && reply.expires_in * 1000 };
  };
}
