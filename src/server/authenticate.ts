import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { type Identity, LOCAL_IDENTITY } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { Caller } from "../host/access.ts";
import type { Config } from "../host/host.ts";

type Auth = NonNullable<Config["auth"]>;
type Verify = (token: string) => Promise<Identity>;

/** Made anew when a reload brings other settings. */
const verifiers = new WeakMap<Auth, Verify>();

/** Who sent the request. This is the only place where an identity comes from. */
export async function authenticate(
  { headers }: Pick<IncomingMessage, "headers">,
  auth: Auth | undefined,
): Promise<Caller> {
  const token = /^Bearer +(\S+) *$/i.exec(headers.authorization ?? "")?.[1];
  if (!auth) return { ...LOCAL_IDENTITY, token };
  if (!token) throw new BelayError("unauthenticated", 'send an API key or a token, as "Authorization: Bearer …"');
  const verify = verifiers.get(auth) ?? verifierFor(auth);
  verifiers.set(auth, verify);
  return { ...(await verify(token)), token };
}

function verifierFor({ apiKeys, oidc }: Auth): Verify {
  const digest = (key: string): Buffer => createHash("sha256").update(key).digest();
  const keys = apiKeys.map(({ key, keyHash, tenant, user, roles = [] }) => ({
    hash: keyHash ? Buffer.from(keyHash.slice("sha256:".length), "hex") : digest(key ?? ""),
    identity: { tenant, user, roles },
  }));
  let verifyJwt: Promise<Verify> | undefined;
  return async (token) => {
    const hash = digest(token);
    // Every key is compared, so that the time taken says nothing of which one matched.
    const [match] = keys.filter((key) => timingSafeEqual(key.hash, hash));
    if (match) return match.identity;
    if (!oidc || token.split(".").length !== 3) throw new BelayError("unauthenticated", "the API key is not valid");
    verifyJwt ??= import("./oidc.ts").then(({ oidcVerifier }) => oidcVerifier(oidc));
    return (await verifyJwt)(token);
  };
}
