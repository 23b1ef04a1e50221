import { createRemoteJWKSet, customFetch, errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from "jose";
import { z } from "zod";
import type { Identity } from "../core/context.ts";
import { BelayError, messageOf } from "../core/errors.ts";
import type { Config } from "../host/host.ts";
import { HttpClient } from "../net/http-client.ts";
import { ACCEPT_ENCODING, readBody } from "../net/response.ts";
import { isObject } from "../util/json.ts";

type Oidc = NonNullable<NonNullable<Config["auth"]>["oidc"]>;

const TIMEOUT_MS = 5000;
const MAX_REDIRECTS = 20;
const MAX_REPLY_BYTES = 5_000_000;
const CLOCK_TOLERANCE_S = 30;
/** If a token names an unknown key, the keys are fetched again, but at most this often. */
const KEYS_COOLDOWN_MS = 1000;

const http = new HttpClient({ connectTimeoutMs: TIMEOUT_MS, useNodeProxy: true });

/** Checks a bearer token's signature, issuer, audience and expiry, and reads the caller from its claims. */
export function oidcVerifier(oidc: Oidc): (token: string) => Promise<Identity> {
  let keys: Promise<JWTVerifyGetKey> | undefined;
  const getKey: JWTVerifyGetKey = async (header, token) => {
    keys ??= findKeys(oidc).catch((error: unknown) => {
      keys = undefined;
      throw error;
    });
    try {
      return await (await keys)(header, token);
    } catch (cause) {
      const isTokensFault = [errors.JWKSNoMatchingKey, errors.JWKSMultipleMatchingKeys, errors.JOSENotSupported];
      if (isTokensFault.some((kind) => cause instanceof kind)) throw cause;
      throw new BelayError("auth_unavailable", `the keys of ${oidc.issuer} cannot be read: ${messageOf(cause)}`, {
        cause,
      });
    }
  };
  // Some issuers end their name with a slash and some do not, so both forms are accepted.
  const issuer = [oidc.issuer.replace(/\/$/, ""), oidc.issuer.replace(/\/?$/, "/")];
  const expected = { issuer, audience: oidc.audience, requiredClaims: ["exp"], clockTolerance: CLOCK_TOLERANCE_S };

  return async (token) => {
    const { payload } = await jwtVerify(token, getKey, expected).catch((error: unknown) => {
      throw error instanceof BelayError
        ? error
        : new BelayError("unauthenticated", `the token is not valid: ${messageOf(error)}`);
    });
    const { tenant, user, roles } = oidc.claims;
    for (const path of oidc.tenant ? [user, roles] : [tenant, user, roles]) refuseUnverified(payload, path);
    return {
      tenant: oidc.tenant ?? nameAt(payload, tenant),
      user: nameAt(payload, user),
      roles: rolesAt(payload, roles),
    };
  };
}

async function findKeys({ issuer, jwksUrl }: Oidc): Promise<JWTVerifyGetKey> {
  return createRemoteJWKSet(new URL(jwksUrl ?? (await discover(issuer))), {
    cooldownDuration: KEYS_COOLDOWN_MS,
    [customFetch]: (url, { signal }) => get(new URL(url), signal),
  });
}

async function discover(issuer: string): Promise<string> {
  const url = `${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`;
  const response = await get(new URL(url), AbortSignal.timeout(TIMEOUT_MS), MAX_REDIRECTS);
  if (!response.ok)
    throw new Error(`${url} answered ${response.status}; set auth.oidc.jwksUrl if there is no discovery`);
  return z.object({ jwks_uri: z.url() }).parse(await response.json()).jwks_uri;
}

async function get(url: URL, signal: AbortSignal, redirectsLeft = 0): Promise<Response> {
  const accept = "application/json, application/jwk-set+json";
  const headers = { accept, "accept-encoding": ACCEPT_ENCODING, "user-agent": "Belay" };
  const response = await http.request(url, { headers, signal });
  const { bytes } = await readBody(response, MAX_REPLY_BYTES);
  const location = response.status >= 300 && response.status < 400 && response.headers.location;
  if (location && redirectsLeft > 0) return get(new URL(location, url), signal, redirectsLeft - 1);
  return new Response(bytes.toString(), { status: response.status });
}

/** A claim's own name may have dots in it, as a URL does, so the whole path is tried first. */
function claimAt(claims: unknown, path: string): unknown {
  if (!isObject(claims)) return undefined;
  if (Object.hasOwn(claims, path)) return claims[path];
  const key = Object.keys(claims).find((name) => path.startsWith(`${name}.`));
  return key === undefined ? undefined : claimAt(claims[key], path.slice(key.length + 1));
}

/**
 * At many issuers, anyone can enter any email address or phone number, and a claim such as `email_verified` says whether
 * it was proved. It also speaks for claims that come from the address, such as `email_domain`. Some issuers write it as
 * text, and some leave it out because their own administrators set each address.
 */
function refuseUnverified(claims: JWTPayload, path: string): void {
  const flags = [`${path}_verified`, ...(/mail[^./]*$/i.test(path) ? ["email_verified"] : [])];
  const denial = flags.find((flag) => String(claimAt(claims, flag) ?? true).toLowerCase() !== "true");
  if (!denial) return;
  throw new BelayError(
    "unauthenticated",
    `the token's "${path}" claim cannot be used, since "${denial}" is not true; verify it with the issuer, and sign in again`,
  );
}

/** Only OAuth's scopes are a list with spaces between. Any other text is one role, such as "Billing admin". */
function rolesAt(claims: JWTPayload, path: string): string[] {
  const claim = claimAt(claims, path);
  const roles = typeof claim === "string" && /^(scope|scp)$/.test(path) ? claim.split(" ") : [claim].flat();
  return roles.filter((role): role is string => typeof role === "string" && role !== "");
}

function nameAt(claims: JWTPayload, path: string): string {
  const [name, ...more] = [claimAt(claims, path)].flat();
  if (more.length === 0 && (typeof name === "number" || (typeof name === "string" && name))) return String(name);
  throw new BelayError("unauthenticated", `the token's "${path}" claim must hold one name`);
}
