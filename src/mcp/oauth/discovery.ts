import {
  checkResourceAllowed,
  computeScopeUnion,
  discoverAuthorizationServerMetadata,
  discoverOAuthProtectedResourceMetadata,
  extractWWWAuthenticateParams,
  type OAuthProtectedResourceMetadata,
} from "@modelcontextprotocol/client";
import { BelayError } from "../../core/errors.ts";
import type { ServerEntry, SignInSettings } from "../settings.ts";
import { fetchFor, resourceUrlOf } from "./fetch.ts";
import { isSameIssuer, type Registration } from "./records.ts";

export interface Discovery extends Omit<Registration, "client"> {
  scope: string | undefined;
}

/** What a server has said that it wants: to a request with no token, and to the holder's later requests. */
export interface Challenges {
  first: string | undefined;
  later: string[];
}

/** Finds a server's issuer, and the scope to ask it for. Nothing is cached, since a server may move to another issuer. */
export async function discover(entry: ServerEntry, settings: SignInSettings, said: Challenges): Promise<Discovery> {
  const server = resourceUrlOf(entry);
  const [first, later] = [parse(said.first), said.later.map(parse)];
  const named = [first, ...later.toReversed()].find((each) => each.resourceMetadataUrl)?.resourceMetadataUrl;
  const resourceMetadata = await readResourceMetadata(entry, named);
  // A query may hold a secret, so the issuer is not told it.
  const { resource = server.origin + server.pathname, authorization_servers: issuers = [] } = resourceMetadata ?? {};
  if (!checkResourceAllowed({ requestedResource: server, configuredResource: resource }))
    throw new Error(`its metadata is that of another server, ${resource}`);

  const chosen = chooseIssuer(issuers, settings.issuer);
  const issuer = chosen ?? `${server.origin}/`;
  const metadata = await discoverAuthorizationServerMetadata(issuer, { fetchFn: fetchFor(entry) });
  if (!metadata && chosen) throw new Error(`its issuer, ${issuer}, publishes no OAuth metadata`);

  const asked = computeScopeUnion(...later.map(({ scope }) => scope));
  const usual = settings.scope ?? first.scope ?? (asked ? undefined : resourceMetadata?.scopes_supported?.join(" "));
  const needed = computeScopeUnion(usual, asked);
  // Some issuers give a refresh token only for this scope. Asked for alone, it would replace their default scope.
  const offline = needed && metadata?.scopes_supported?.includes("offline_access") ? "offline_access" : undefined;
  return { issuer: metadata?.issuer ?? issuer, metadata, resource, scope: computeScopeUnion(needed, offline) };
}

function parse(challenge = ""): ReturnType<typeof extractWWWAuthenticateParams> {
  return extractWWWAuthenticateParams(new Response(null, { headers: { "www-authenticate": challenge } }));
}

/** Gives nothing for a server that has none at the usual addresses. One of revision 2025-03-26 is its own issuer. */
async function readResourceMetadata(
  entry: ServerEntry,
  resourceMetadataUrl: URL | undefined,
): Promise<OAuthProtectedResourceMetadata | undefined> {
  try {
    return await discoverOAuthProtectedResourceMetadata(resourceUrlOf(entry), { resourceMetadataUrl }, fetchFor(entry));
  } catch (error) {
    if (resourceMetadataUrl || error instanceof BelayError) throw error;
    return undefined;
  }
}

function chooseIssuer(listed: string[], configured: string | undefined): string | undefined {
  if (!configured || listed.length === 0) return configured ?? listed[0];
  const match = listed.find((issuer) => isSameIssuer(issuer, configured));
  if (match) return match;
  throw new Error(`it names ${listed[0]} as its issuer, but the entry's "issuer" is ${configured}`);
}
