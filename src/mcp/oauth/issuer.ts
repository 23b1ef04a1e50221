import {
  exchangeAuthorization,
  type FetchLike,
  type OAuthClientInformationMixed,
  OAuthError,
  type OAuthTokens,
  RegistrationRejectedError,
  refreshAuthorization,
  registerClient,
  resolveClientMetadata,
  selectClientAuthMethod,
} from "@modelcontextprotocol/client";
import { z } from "zod";
import { messageOf } from "../../core/errors.ts";
import { Secrets } from "../secrets.ts";
import type { ServerEntry } from "../settings.ts";
import { clientMetadataOf } from "./client-metadata.ts";
import type { Discovery } from "./discovery.ts";
import { fetchFor, REFRESH_TIMEOUT_MS } from "./fetch.ts";
import type { Attempt, Registration, SignIn, Tokens } from "./records.ts";

/** Belay needs no secret, so it registers without one where it may. */
const AUTH_METHODS = ["none", "client_secret_basic", "client_secret_post"];

/**
 * Gets a client id for one attempt. An issuer that has forgotten a client tells only the browser, so a registration is
 * never used for a second sign-in. `documentUrl` is where Belay publishes its own metadata.
 */
export async function register(
  entry: ServerEntry,
  { issuer, metadata, scope }: Discovery,
  { redirectUri, documentUrl }: { redirectUri: string; documentUrl: string },
): Promise<OAuthClientInformationMixed> {
  if (metadata && !metadata.registration_endpoint) {
    // The issuer has to fetch the document, which it cannot do from a private network. So this is the second choice.
    if (metadata.client_id_metadata_document_supported && documentUrl.startsWith("https:"))
      return { client_id: documentUrl };
    throw new Error(`its issuer, ${issuer}, does not register clients. ${registerByHand(redirectUri)}`);
  }
  const method = AUTH_METHODS.find((each) => metadata?.token_endpoint_auth_methods_supported?.includes(each));
  const wanted = { ...clientMetadataOf(redirectUri), token_endpoint_auth_method: method };
  const clientMetadata = resolveClientMetadata({ clientMetadata: wanted, redirectUrl: redirectUri });
  try {
    return await registerClient(issuer, { metadata, clientMetadata, scope, fetchFn: fetchFor(entry) });
  } catch (error) {
    if (!(error instanceof RegistrationRejectedError)) throw error;
    if (!metadata)
      throw new Error('it publishes no OAuth metadata. If it takes a token, give that in the entry\'s "auth"');
    const said = new Secrets(entry).quote(error.body);
    throw new Error(
      `its issuer refused to register Belay (HTTP ${error.status}: ${said}). ${registerByHand(redirectUri)}`,
    );
  }
}

function registerByHand(redirectUri: string): string {
  return `Register a client there with the redirect address ${redirectUri}, and give its "clientId" in the entry's "auth"`;
}

/** Exchanges the code that the browser came back with. The SDK first checks that `iss` names this very issuer. */
export async function exchangeCode(entry: ServerEntry, attempt: Attempt, query: URLSearchParams): Promise<Tokens> {
  const { registration, codeVerifier, redirectUri } = attempt;
  const [authorizationCode, iss] = [query.get("code") ?? "", query.get("iss") ?? undefined];
  const options = { ...optionsOf(entry, registration), authorizationCode, iss, codeVerifier, redirectUri };
  return tokensOf(await exchangeAuthorization(registration.issuer, options));
}

/** The result keeps the old refresh token if the issuer sends no new one. */
export async function refresh(entry: ServerEntry, registration: Registration, refreshToken: string): Promise<Tokens> {
  const options = { ...optionsOf(entry, registration), refreshToken, fetchFn: fetchFor(entry, REFRESH_TIMEOUT_MS) };
  const tokens = await refreshAuthorization(registration.issuer, options);
  return { ...tokensOf(tokens), refreshToken: tokens.refresh_token || refreshToken };
}

/** Tells the issuer that the tokens are no longer needed, if it has a way to be told. */
export async function revoke(entry: ServerEntry, { registration, accessToken, refreshToken }: SignIn): Promise<void> {
  const endpoint = z.object({ revocation_endpoint: z.url() }).safeParse(registration.metadata).data;
  if (!endpoint) return;
  const { addClientAuthentication, fetchFn } = optionsOf(entry, registration);
  const headers = new Headers({ "content-type": "application/x-www-form-urlencoded" });
  const body = new URLSearchParams({ token: refreshToken ?? accessToken });
  addClientAuthentication(headers, body);
  await fetchFn(endpoint.revocation_endpoint, { method: "POST", headers, body });
}

/** Says why a request to an issuer failed. Of an issuer's own words, which may repeat a token, only the code is kept. */
export function reasonOf(error: unknown): string {
  if (error instanceof OAuthError) return `the issuer answered ${/^\w{1,50}$/.exec(error.code)?.[0] ?? "an error"}`;
  const isUnreadable = error instanceof SyntaxError || (error instanceof Error && error.name === "ZodError");
  return isUnreadable ? "a reply was not in the form that OAuth gives it" : messageOf(error);
}

interface RequestOptions extends Pick<Registration, "metadata" | "resource"> {
  clientInformation: OAuthClientInformationMixed;
  addClientAuthentication(headers: Headers, body: URLSearchParams): void;
  fetchFn: FetchLike;
}

function optionsOf(entry: ServerEntry, { metadata, resource, client }: Registration): RequestOptions {
  const { client_id: id } = client;
  const secret = client.client_secret ?? (entry.auth?.type === "oauth" ? entry.auth.clientSecret : undefined);
  const clientInformation = { ...client, client_secret: secret };
  const method = selectClientAuthMethod(clientInformation, metadata?.token_endpoint_auth_methods_supported ?? []);
  // The SDK's own does not encode the two parts of a Basic header, so a secret with a "+" in it would be refused.
  const addClientAuthentication = (headers: Headers, body: URLSearchParams): void => {
    if (secret && method === "client_secret_basic") {
      headers.set("authorization", `Basic ${btoa([id, secret].map(encodeURIComponent).join(":"))}`);
      return;
    }
    body.set("client_id", id);
    if (secret && method === "client_secret_post") body.set("client_secret", secret);
  };
  return { metadata, resource, clientInformation, addClientAuthentication, fetchFn: fetchFor(entry) };
}

function tokensOf({ access_token, refresh_token, expires_in }: OAuthTokens): Tokens {
  const expiresAt = expires_in && expires_in > 0 ? Date.now() + expires_in * 1000 : undefined;
  return { accessToken: access_token, refreshToken: refresh_token, expiresAt };
}
