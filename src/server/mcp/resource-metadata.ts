import type { Request } from "express";
import { BelayError } from "../../core/errors.ts";
import type { Config } from "../../host/host.ts";
import type { Replies } from "../replies.ts";
import { addressOf } from "../reply-text.ts";

export const RESOURCE_METADATA_PATH = "/.well-known/oauth-protected-resource";

/** Tells an MCP client, such as an editor, which issuer gives tokens for `/mcp`. The format is that of RFC 9728. */
export function resourceMetadataOf(req: Request, config: Config): Replies["ResourceMetadata"] {
  const oidc = config.auth?.oidc;
  if (!oidc?.audience)
    throw new BelayError("not_found", "/mcp takes no issuer's tokens, since auth.oidc has no audience");
  return {
    resource: `${addressOf(req, config)}/mcp`,
    resource_name: "Belay",
    authorization_servers: [oidc.issuer],
    bearer_methods_supported: ["header"],
    scopes_supported: oidc.mcpScopes,
  };
}

/** The `WWW-Authenticate` header of a 401. At `/mcp`, it leads a client to the metadata. */
export function challengeFor(req: Request, config: Config): string {
  const challenge = 'Bearer realm="belay"';
  if (!config.auth?.oidc?.audience || !/^\/mcp\/?$/i.test(req.path)) return challenge;
  const url = `${addressOf(req, config)}${RESOURCE_METADATA_PATH}/mcp`;
  return `${challenge}, resource_metadata="${url.replace(/[^!#-[\]-~]/g, encodeURIComponent)}"`;
}
