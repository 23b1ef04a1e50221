import type { JWTPayload } from "jose";
import type { Identity } from "../../core/context.ts";
import { BelayError } from "../../core/errors.ts";
import { isObject } from "../../util/json.ts";
import type { Oidc } from "./issuer.ts";

/** Reads the caller from claims that the issuer has vouched for. */
export function identityIn(claims: JWTPayload, oidc: Oidc): Identity {
  const { tenant, user, roles, groups } = oidc.claims;
  const used = [...(oidc.tenant ? [] : [tenant]), user, roles, ...(oidc.roleMap ? [groups] : [])];
  for (const path of used) refuseUnverified(claims, path);
  return { tenant: oidc.tenant ?? nameAt(claims, tenant), user: nameAt(claims, user), roles: rolesIn(claims, oidc) };
}

/** With `roleMap`, a group is not a role by itself, or anyone who can name a group "admin" would be one. */
function rolesIn(claims: JWTPayload, { claims: { roles, groups }, roleMap }: Oidc): string[] {
  const own = namesAt(claims, roles);
  if (!roleMap) return own;
  const held = [...own, ...namesAt(claims, groups)];
  const mapped = Object.entries(roleMap).flatMap(([group, given]) => (held.includes(group) ? given : []));
  return [...new Set([...(roles === groups ? [] : own), ...mapped])];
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
function namesAt(claims: JWTPayload, path: string): string[] {
  const claim = claimAt(claims, path);
  const roles = typeof claim === "string" && /^(scope|scp)$/.test(path) ? claim.split(" ") : [claim].flat();
  return roles.filter((role): role is string => typeof role === "string" && role !== "");
}

function nameAt(claims: JWTPayload, path: string): string {
  const [name, ...more] = [claimAt(claims, path)].flat();
  if (more.length === 0 && (typeof name === "number" || (typeof name === "string" && name))) return String(name);
  throw new BelayError("unauthenticated", `the token's "${path}" claim must hold one name`);
}
