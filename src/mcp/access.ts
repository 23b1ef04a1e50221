import type { Identity } from "../core/context.ts";
import { fingerprint } from "../util/json.ts";
import { bearerSource, oauthSource, type TokenSource } from "./credentials.ts";
import { Failure } from "./failure.ts";
import { type OAuthClientSettings, perTenantOf, type ServerEntry, type SignInSettings } from "./settings.ts";

/** The key of the connection that serves all callers who need none of their own. */
export const SHARED = "";

/** How people sign in to this server, should it ask them to. An entry with a credential of another kind has no sign-in. */
export function signInSettingsOf({ url, auth, headers = {} }: ServerEntry): SignInSettings | undefined {
  if (!url || !URL.canParse(url)) return undefined;
  if (auth) return auth.type === "oauth" ? auth : undefined;
  const { username, password } = new URL(url);
  const hasHeader = Object.keys(headers).some((name) => name.toLowerCase() === "authorization");
  return hasHeader || username || password ? undefined : { type: "oauth" };
}

/** Says whose connection a caller uses: the shared one, its tenant's, or its own. */
export function ownerOf(entry: ServerEntry, { tenant, user }: Identity): string {
  const { auth, isolate } = entry;
  if (isolate === "user" || usesOwnToken(auth, tenant)) return JSON.stringify([tenant, user]);
  const ownValues = auth?.type === "oauth" || Object.hasOwn(perTenantOf(entry), tenant);
  return isolate === "tenant" || ownValues ? JSON.stringify([tenant]) : SHARED;
}

/** Callers share a connection only if their keys are equal. */
export function connectionKey(entry: ServerEntry, caller: Identity, callerToken: string | undefined): string {
  return ownerOf(entry, caller) + (forwardsToken(entry.auth, caller.tenant) ? fingerprint(callerToken) : "");
}

/** Whether the server is told, or can tell, which user a call is for. */
export function carriesIdentity({ auth, inject = {}, meta }: ServerEntry, tenant: string): boolean {
  return usesOwnToken(auth, tenant) || Object.values(inject).includes("user") || meta === true;
}

function usesOwnToken(auth: ServerEntry["auth"], tenant: string): boolean {
  return auth?.type === "oauth" ? auth.per !== "tenant" : forwardsToken(auth, tenant);
}

function forwardsToken(auth: ServerEntry["auth"], tenant: string): boolean {
  return auth?.type === "forward" && !valuesOf(auth.perTenant, tenant);
}

/** Whether there is a connection that can be made before any caller is known. */
export function isShared({ auth, isolate }: ServerEntry): boolean {
  if (isolate || auth?.type === "forward" || auth?.type === "oauth") return false;
  return !auth?.perTenant || (auth.type === "bearer" ? bearerSource(auth) : oauthSource(auth)) !== undefined;
}

/** Gives the source of a connection's token, if it needs one, or a `Failure` if the entry has none for this caller. */
export function tokenSourceFor(
  { auth, proxy, tls }: ServerEntry,
  tenant?: string,
  callerToken?: string,
): TokenSource | Failure | undefined {
  if (!auth) return undefined;
  if (auth.type === "oauth") return new Failure("sign_in", "needs a sign-in");
  const source =
    auth.type === "client_credentials"
      ? oauthSource(overlay(auth, valuesOf(auth.perTenant, tenant)), { proxy, tls })
      : bearerSource(valuesOf(auth.perTenant, tenant) ?? (auth.type === "bearer" ? auth : { token: callerToken }));
  if (source) return source;
  if (auth.type === "forward") return new Failure("refused", "needs the caller's own token, and this run has none");
  const needs =
    auth.type === "bearer" ? "token, file or command" : "tokenUrl, clientId and clientSecret (or privateKey)";
  const whose = auth.perTenant ? ` for tenant "${tenant}"` : "";
  return new Failure("refused", `has no credentials${whose}: its "auth" needs ${needs}`, { step: "credentials" });
}

/** A tenant's own private key takes the place of a secret that the others share. */
function overlay(common: OAuthClientSettings, own: OAuthClientSettings | undefined): OAuthClientSettings {
  return { ...common, ...(own?.privateKey && { clientSecret: undefined }), ...own };
}

function valuesOf<T>(perTenant: Record<string, T> | undefined, tenant: string | undefined): T | undefined {
  return perTenant && tenant !== undefined && Object.hasOwn(perTenant, tenant) ? perTenant[tenant] : undefined;
}
