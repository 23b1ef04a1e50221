import { randomBytes } from "node:crypto";
import {
  assertSecureTokenEndpoint,
  computeScopeUnion,
  startAuthorization,
  validateAuthorizationResponseIssuer,
} from "@modelcontextprotocol/client";
import type { Identity } from "../../core/context.ts";
import { BelayError } from "../../core/errors.ts";
import { waitAtMost } from "../../util/abort.ts";
import { newId } from "../../util/ids.ts";
import { Secrets } from "../secrets.ts";
import { type Discovery, discover } from "./discovery.ts";
import { checkAddress } from "./fetch.ts";
import { exchangeCode, reasonOf, register, revoke } from "./issuer.ts";
import { type Attempt, isSameIssuer } from "./records.ts";
import type { ServerSignIns } from "./server-sign-ins.ts";

const REVOKE_WAIT_MS = 2000;

export interface SignInRequest {
  redirectUri: string;
  /** Where Belay publishes its own client metadata. */
  documentUrl: string;
  page?: string;
}

export interface BegunSignIn {
  /** Where the browser goes. */
  url: string;
  state: string;
  browserKey: string;
}

/** Finds the issuer, gets a client id, and stores an attempt. `challenge` is the server's answer to having no token. */
export async function begin(
  signIns: ServerSignIns,
  caller: Identity,
  request: SignInRequest,
  challenge: string | undefined,
): Promise<BegunSignIn> {
  const { server, entry, settings, records } = signIns;
  const { redirectUri, page } = request;
  const holder = signIns.holderOf(caller);
  const [later, earlier] = await Promise.all([records.get("challenges", holder), records.get("signIn", holder)]);
  try {
    const found = await discover(entry, settings, { first: challenge, later: later?.value ?? [] });
    await checkIssuerOfClient(signIns, found);
    const { issuer, metadata, resource } = found;
    // Asking for more must not lose what was granted before.
    const kept = earlier?.value.registration.issuer === issuer ? earlier.value.scope : undefined;
    const scope = computeScopeUnion(kept, found.scope);
    if (metadata) {
      for (const endpoint of [metadata.authorization_endpoint, metadata.token_endpoint])
        await checkAddress(new URL(endpoint), entry);
    }
    // The SDK checks this only when it exchanges the code, which is after the person has logged in.
    assertSecureTokenEndpoint(metadata?.token_endpoint ?? issuer);
    const { clientId } = settings;
    const client = clientId ? { client_id: clientId } : await register(entry, { ...found, scope }, request);
    const [state, browserKey] = [randomKey(), randomKey()];
    const options = { metadata, clientInformation: client, redirectUrl: redirectUri, scope, state, resource };
    const { authorizationUrl, codeVerifier } = await startAuthorization(issuer, options);
    const { tenant, user } = caller;
    const registration = { issuer, metadata, client, resource };
    const begunBy = { tenant, user, holder, browserKey, page };
    await records.set("attempt", state, { server, ...begunBy, redirectUri, codeVerifier, registration, scope });
    return { url: authorizationUrl.href, state, browserKey };
  } catch (error) {
    throw explain(signIns, error);
  }
}

/** Turns the issuer's answer into a sign-in. The caller has taken the attempt, and checked whose it is. */
export async function finish(signIns: ServerSignIns, attempt: Attempt, query: URLSearchParams): Promise<void> {
  const { entry, settings, records } = signIns;
  const { holder, registration, scope } = attempt;
  try {
    if (!query.get("code")) throw refusalIn(query, attempt);
    const tokens = await exchangeCode(entry, attempt, query);
    if (settings.clientId) await records.set("issuer", signIns.key, registration.issuer);
    await records.set("signIn", holder, { id: newId("signin"), registration, scope, ...tokens });
    await records.delete("challenges", holder);
  } catch (error) {
    throw explain(signIns, error);
  }
}

/** Forgets the tokens. It succeeds also if the issuer cannot be told. */
export async function signOut(signIns: ServerSignIns, caller: Identity): Promise<void> {
  const { entry, records } = signIns;
  const holder = signIns.holderOf(caller);
  const stored = await signIns.stored(holder);
  await records.delete("signIn", holder);
  await records.delete("challenges", holder);
  await signIns.read(caller);
  if (stored) {
    const revoking = revoke(entry, stored.value).catch(() => {});
    await waitAtMost(revoking, REVOKE_WAIT_MS);
  }
}

/** A server could otherwise collect a configured client's secret, by naming an issuer of its own one day. */
async function checkIssuerOfClient({ settings, records, key }: ServerSignIns, { issuer }: Discovery): Promise<void> {
  const known = settings.clientId && !settings.issuer && (await records.get("issuer", key))?.value;
  if (!known || isSameIssuer(known, issuer)) return;
  throw new Error(
    `its "clientId" belongs to ${known}, but it now names ${issuer}. If that is right, give it as "issuer" in the entry's "auth"`,
  );
}

function refusalIn(query: URLSearchParams, { registration: { metadata } }: Attempt): BelayError {
  // An error from another issuer than the one that was asked is not to be shown as this one's.
  validateAuthorizationResponseIssuer({
    iss: query.get("iss") ?? undefined,
    expectedIssuer: metadata?.issuer,
    issParameterSupported: metadata?.authorization_response_iss_parameter_supported === true,
  });
  const said = [query.get("error") ?? "with no code", query.get("error_description")].filter(Boolean).join(": ");
  return new BelayError("forbidden", `the issuer answered ${said}`);
}

function explain({ server, entry }: ServerSignIns, error: unknown): BelayError {
  const code = error instanceof BelayError ? error.code : "invalid_config";
  return new BelayError(code, `signing in to server "${server}" failed: ${new Secrets(entry).quote(reasonOf(error))}`);
}

const randomKey = (): string => randomBytes(32).toString("base64url");
