import { createRemoteJWKSet, customFetch, errors, type JWTPayload, type JWTVerifyGetKey, jwtVerify } from "jose";
import type { Identity } from "../../core/context.ts";
import { BelayError, messageOf } from "../../core/errors.ts";
import { identityIn } from "./claims.ts";
import { discover, fetchFromIssuer, lazily, namesOf, type Oidc } from "./issuer.ts";

const CLOCK_TOLERANCE_S = 30;
/** If a token names an unknown key, the keys are fetched again, but at most this often. */
const KEYS_COOLDOWN_MS = 1000;

/** Checks a bearer token's signature, issuer, audience and expiry, and gives its claims. */
export function tokenVerifier(oidc: Oidc): (token: string) => Promise<JWTPayload> {
  const keys = lazily(() => findKeys(oidc));
  const getKey: JWTVerifyGetKey = async (header, token) => {
    try {
      return await (await keys())(header, token);
    } catch (cause) {
      const isTokensFault = [errors.JWKSNoMatchingKey, errors.JWKSMultipleMatchingKeys, errors.JOSENotSupported];
      if (isTokensFault.some((kind) => cause instanceof kind)) throw cause;
      throw new BelayError("auth_unavailable", `the keys of ${oidc.issuer} cannot be read: ${messageOf(cause)}`, {
        cause,
      });
    }
  };
  const { audience } = oidc;
  const expected = { issuer: namesOf(oidc), audience, requiredClaims: ["exp"], clockTolerance: CLOCK_TOLERANCE_S };

  return async (token) => {
    if (!audience) throw new BelayError("unauthenticated", "tokens are not accepted, since auth.oidc has no audience");
    const { payload } = await jwtVerify(token, getKey, expected).catch((error: unknown) => {
      throw error instanceof BelayError
        ? error
        : new BelayError("unauthenticated", `the token is not valid: ${messageOf(error)}`);
    });
    return payload;
  };
}

/** Gives the caller that a bearer token stands for. */
export function identityVerifier(oidc: Oidc): (token: string) => Promise<Identity> {
  const verify = tokenVerifier(oidc);
  return async (token) => identityIn(await verify(token), oidc);
}

async function findKeys({ issuer, jwksUrl }: Oidc): Promise<JWTVerifyGetKey> {
  const url = new URL(jwksUrl ?? (await discover(issuer)).jwks_uri);
  return createRemoteJWKSet(url, { cooldownDuration: KEYS_COOLDOWN_MS, [customFetch]: fetchFromIssuer });
}
