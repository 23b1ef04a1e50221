import { createHash, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { type Identity, LOCAL_IDENTITY } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { SealedStore } from "../core/sealed.ts";
import { TRIGGER_USER_PREFIX } from "../core/triggers.ts";
import type { Caller } from "../host/access.ts";
import type { Config } from "../host/host.ts";
import type { Sessions } from "./oidc/sessions.ts";

type Auth = NonNullable<Config["auth"]>;
type Verify = (token: string) => Promise<Identity>;

/** Where callers are known from. Without a store, nobody can use a session of the console. */
interface Source {
  readonly config: Config;
  readonly store?: { sessions: SealedStore };
}

const SESSION_PREFIX = "belay_session.";

/** These are made anew when a reload brings other settings. */
const verifiers = new WeakMap<Auth, Verify>();
const sessions = new WeakMap<Auth, Promise<Sessions>>();

type Request = Pick<IncomingMessage, "headers">;

/** Who sent the request. This is the only place where an identity comes from. */
export async function authenticate(req: Request, source: Source): Promise<Caller> {
  const caller = await identify(req, source);
  const { user } = caller;
  // Whoever could choose such a name at the issuer would own the trigger's threads.
  if (
    user.startsWith(TRIGGER_USER_PREFIX) &&
    Object.hasOwn(source.config.triggers, user.slice(TRIGGER_USER_PREFIX.length))
  ) {
    throw new BelayError("forbidden", `the user name "${user}" belongs to a trigger`);
  }
  return caller;
}

async function identify(req: Request, source: Source): Promise<Caller> {
  const { auth, localRoles } = source.config;
  const token = bearerTokenOf(req);
  if (!auth) return { ...LOCAL_IDENTITY, roles: [...LOCAL_IDENTITY.roles, ...localRoles], token };
  if (!token) throw new BelayError("unauthenticated", 'send an API key or a token, as "Authorization: Bearer …"');
  const signedIn = token.startsWith(SESSION_PREFIX) && sessionsOf(source);
  if (signedIn) return (await signedIn).callerOf(token);
  const verify = verifiers.get(auth) ?? verifierFor(auth);
  verifiers.set(auth, verify);
  return { ...(await verify(token)), token };
}

export function bearerTokenOf({ headers }: Request): string | undefined {
  return /^Bearer +(\S+) *$/i.exec(headers.authorization ?? "")?.[1];
}

/** Gives nothing unless signing in to the console is configured. */
export function sessionsOf({ config: { auth }, store }: Source): Promise<Sessions> | undefined {
  const oidc = auth?.oidc;
  if (!oidc?.clientId || !auth || !store) return undefined;
  const loading =
    sessions.get(auth) ??
    import("./oidc/sessions.ts").then(({ Sessions }) => new Sessions(oidc, store.sessions, SESSION_PREFIX));
  sessions.set(auth, loading);
  return loading;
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
    verifyJwt ??= import("./oidc/verify.ts").then(({ identityVerifier }) => identityVerifier(oidc));
    return (await verifyJwt)(token);
  };
}
