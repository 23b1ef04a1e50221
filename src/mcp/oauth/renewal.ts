import { setTimeout as sleep } from "node:timers/promises";
import { OAuthError } from "@modelcontextprotocol/client";
import pRetry from "p-retry";
import { hasCode } from "../../core/errors.ts";
import { ClientRefused } from "../credentials.ts";
import { Failure } from "../failure.ts";
import type { ServerEntry } from "../settings.ts";
import { REFRESH_TIMEOUT_MS, REQUEST_TIMEOUT_MS } from "./fetch.ts";
import { reasonOf, refresh } from "./issuer.ts";
import type { SignIn, Stored, Tokens } from "./records.ts";

const SAVE_MS = 15_000;
/** A claim outlasts the request and the saving of its result. It runs out only if its process has died. */
const CLAIM_MS = REFRESH_TIMEOUT_MS + SAVE_MS + 5000;
const WAIT_MS = REQUEST_TIMEOUT_MS + 2000;
const POLL_MS = 50;
/** OAuth's code is `invalid_grant`. Some issuers have their own, such as `bad_refresh_token`. */
const DEAD_TOKEN = /^invalid_(grant|token)$|refresh_token/;

export interface Renewed extends Tokens {
  /** Whether the issuer was asked just now. If not, the tokens came from the store, and may be old. */
  isFresh: boolean;
}

/**
 * Gives tokens to replace `outdated`: those in the store if they are newer, and otherwise new ones from the issuer.
 * Only one caller asks the issuer, on any replica, because many issuers end a sign-in whose refresh token is used twice.
 */
export async function renew(
  entry: ServerEntry,
  read: () => Promise<Stored<SignIn> | undefined>,
  outdated: string | undefined,
): Promise<Renewed> {
  for (const deadline = Date.now() + WAIT_MS; Date.now() < deadline; await sleep(POLL_MS)) {
    const stored = await read();
    if (!stored) throw ended();
    const { accessToken, refreshToken, expiresAt = Infinity } = stored.value;
    if (accessToken !== outdated && Date.now() < expiresAt) return { ...stored.value, isFresh: false };
    if (!refreshToken) throw ended();
    if (await stored.claim(CLAIM_MS)) return { ...(await askIssuer(entry, stored, refreshToken)), isFresh: true };
  }
  throw new Error("another process began to renew it, and has not finished");
}

async function askIssuer(entry: ServerEntry, stored: Stored<SignIn>, refreshToken: string): Promise<Tokens> {
  const signIn = stored.value;
  const tokens = await refresh(entry, signIn.registration, refreshToken).catch(async (error: unknown) => {
    if (endsSignIn(error, entry)) {
      await stored.delete();
      throw ended();
    }
    await stored.replace(signIn);
    throw isRefusal(error) ? new ClientRefused(reasonOf(error)) : new Error(reasonOf(error));
  });
  // The old refresh token may be used up, so a short outage of the store must not lose the new one.
  await pRetry(() => stored.replace({ ...signIn, ...tokens }), {
    shouldRetry: ({ error }) => hasCode(error, "store_unavailable"),
    minTimeout: 250,
    maxRetryTime: SAVE_MS,
  });
  return tokens;
}

/** The SDK gives `server_error` also for a reply that it cannot read, such as a gateway's page. */
function isRefusal(error: unknown): boolean {
  return error instanceof OAuthError && !["server_error", "temporarily_unavailable"].includes(error.code);
}

/** A configured client that is refused has a wrong secret. Correcting that brings everyone's sign-in back. */
function endsSignIn(error: unknown, { auth }: ServerEntry): boolean {
  if (!(error instanceof OAuthError)) return false;
  const isConfigured = auth?.type === "oauth" && auth.clientId !== undefined;
  return DEAD_TOKEN.test(error.code) || (!isConfigured && /^(invalid|unauthorized)_client$/.test(error.code));
}

const ended = (): Failure => new Failure("sign_in", "needs a new sign-in");
