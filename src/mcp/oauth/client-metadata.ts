import type { OAuthClientMetadata } from "@modelcontextprotocol/client";

/** How Belay describes itself to an issuer. */
export function clientMetadataOf(redirectUri: string): OAuthClientMetadata {
  return {
    client_name: "Belay",
    redirect_uris: [redirectUri],
    grant_types: ["authorization_code", "refresh_token"],
    response_types: ["code"],
    token_endpoint_auth_method: "none",
  };
}
