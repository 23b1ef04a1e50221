import type { JWTPayload } from "jose";
import * as client from "openid-client";
import { BelayError, hasCode, messageOf } from "../../core/errors.ts";
import { discover, fetchFromIssuer, ISSUER_TIMEOUT_MS, lazily, namesOf, type Oidc } from "./issuer.ts";
import { tokenVerifier } from "./verify.ts";

/** Each of these is asked for if the issuer says that it knows it. */
const SCOPES = ["profile", "email", "groups", "roles", "offline_access"];
const DEFAULT_LIFETIME_S = 3600;
/** Tokens are renewed when this share of their life is over, so that a short outage of the issuer goes unnoticed. */
const RENEW_AT = 0.75;
const RETRY_MS = 30_000;
/** These OAuth errors are about the issuer or about Belay's settings. Any other refuses the person. */
const NOT_REFUSALS = ["temporarily_unavailable", "server_error", "invalid_client"];

/** The secrets of one attempt to sign in. The browser keeps them while it visits the issuer. */
export interface Attempt {
  state: string;
  nonce: string;
  verifier: string;
}

/** What the issuer has granted. Times are in milliseconds since 1970. */
export interface Grant {
  claims: JWTPayload;
  accessToken: string;
  refreshToken?: string;
  renewAt: number;
  expiresAt: number;
}

type Tokens = client.TokenEndpointResponse & client.TokenEndpointResponseHelpers;

/** OpenID Connect's authorization code flow with PKCE, against one issuer. */
export class CodeFlow {
  readonly #config: () => Promise<client.Configuration>;
  readonly #verify: ReturnType<typeof tokenVerifier>;

  constructor(private readonly oidc: Oidc) {
    this.#config = lazily(() => configure(oidc).catch((error: unknown) => this.#fail(error)));
    this.#verify = tokenVerifier(oidc);
  }

  /** Gives the address at the issuer to send the browser to. */
  async begin(redirectUri: string): Promise<{ url: string; attempt: Attempt }> {
    const config = await this.#config();
    const attempt = {
      state: client.randomState(),
      nonce: client.randomNonce(),
      verifier: client.randomPKCECodeVerifier(),
    };
    const { scopes_supported: known = ["profile", "email"] } = config.serverMetadata();
    const { signInParams: own = {} } = this.oidc;
    const scope = own.scope ?? ["openid", ...SCOPES.filter((name) => known.includes(name))].join(" ");
    const params = Object.entries({
      // The standard lets an issuer ignore `offline_access` unless consent is asked for.
      prompt: scope.includes("offline_access") ? "consent" : "",
      ...own,
      scope,
      redirect_uri: redirectUri,
      state: attempt.state,
      nonce: attempt.nonce,
      code_challenge: await client.calculatePKCECodeChallenge(attempt.verifier),
      code_challenge_method: "S256",
    });
    const url = client.buildAuthorizationUrl(config, Object.fromEntries(params.filter(([, value]) => value)));
    return { url: url.href, attempt };
  }

  /** `callback` is the address that the issuer sent the browser back to. */
  async finish(callback: URL, { state, nonce, verifier }: Attempt): Promise<Grant> {
    const checks = { expectedState: state, expectedNonce: nonce, pkceCodeVerifier: verifier };
    const asking = client.authorizationCodeGrant(await this.#config(), callback, checks);
    const tokens = await asking.catch((error: unknown) => this.#fail(error));
    return grantOf(tokens, await this.#claimsOf(tokens).catch((error: unknown) => this.#fail(error)));
  }

  /** Throws `unauthenticated` if the issuer has ended the grant, and `auth_unavailable` if it cannot be asked. */
  async renew(old: Grant & { refreshToken: string }): Promise<Grant> {
    const asking = client.refreshTokenGrant(await this.#config(), old.refreshToken);
    const tokens = await asking.catch((error: unknown) => this.#fail(error));
    const claims = await this.#claimsOf(tokens, old.claims).catch(() => undefined);
    const grant = grantOf(tokens, claims ?? old.claims, old.refreshToken);
    if (claims) return grant;
    // The old refresh token may be used up, so the new one is kept. The old claims get no more time than they had.
    return { ...grant, expiresAt: old.expiresAt, renewAt: Math.min(old.expiresAt, Date.now() + RETRY_MS) };
  }

  /** Tells the issuer that the grant is no longer needed. Not every issuer has a way to do that. */
  async revoke({ refreshToken, accessToken }: Grant): Promise<void> {
    await client.tokenRevocation(await this.#config(), refreshToken ?? accessToken);
  }

  /** Issuers differ in where they put roles and groups, so all three places are read. */
  async #claimsOf(tokens: Tokens, old: JWTPayload = {}): Promise<JWTPayload> {
    const { access_token: accessToken } = tokens;
    // A renewal need not bring an ID token. The person's name is then kept, but never their old roles or groups.
    const { roles, groups } = this.oidc.claims;
    const isKept = ([name]: [string, unknown]): boolean =>
      ![roles, groups].some((path) => `${path}.`.startsWith(`${name}.`));
    const idClaims: JWTPayload = tokens.claims() ?? Object.fromEntries(Object.entries(old).filter(isKept));
    const config = await this.#config();
    const ofAccessToken = await this.#verify(accessToken).catch((error: unknown) => {
      if (!hasCode(error, "unauthenticated")) throw error;
    });
    // An access token that is meant for Belay's API may be refused by the issuer's own.
    const userInfo = config.serverMetadata().userinfo_endpoint
      ? await client.fetchUserInfo(config, accessToken, idClaims.sub ?? "").catch((error: unknown) => {
          if (!ofAccessToken) throw error;
        })
      : undefined;
    return { ...userInfo, ...idClaims, ...ofAccessToken };
  }

  #fail(cause: unknown): never {
    const isAnswer = cause instanceof client.ResponseBodyError && cause.status < 429;
    const isRefusal =
      (isAnswer || cause instanceof client.AuthorizationResponseError) && !NOT_REFUSALS.includes(cause.error);
    const said =
      cause instanceof client.AuthorizationResponseError || cause instanceof client.ResponseBodyError
        ? [cause.error, cause.error_description].filter(Boolean).join(": ")
        : messageOf(cause instanceof Error && cause.cause instanceof Error ? cause.cause : cause);
    if (isRefusal) throw new BelayError("unauthenticated", `the issuer refused the sign-in (${said})`, { cause });
    const advice =
      cause instanceof client.WWWAuthenticateChallengeError ? ". Check clientId and clientSecret in auth.oidc" : "";
    throw new BelayError("auth_unavailable", `signing in through ${this.oidc.issuer} failed: ${said}${advice}`, {
      cause,
    });
  }
}

function grantOf(tokens: Tokens, claims: JWTPayload, oldRefreshToken?: string): Grant {
  const lifetimeMs = (tokens.expires_in ?? DEFAULT_LIFETIME_S) * 1000;
  return {
    claims,
    accessToken: tokens.access_token,
    refreshToken: tokens.refresh_token ?? oldRefreshToken,
    renewAt: Date.now() + lifetimeMs * RENEW_AT,
    expiresAt: Date.now() + lifetimeMs,
  };
}

async function configure(oidc: Oidc): Promise<client.Configuration> {
  const { clientId = "", clientSecret } = oidc;
  const { issuer = "", ...rest } = await discover(oidc.issuer);
  if (!namesOf(oidc).includes(issuer)) throw new Error(`its discovery document names another issuer, "${issuer}"`);
  const metadata: client.ServerMetadata = { ...rest, issuer };
  const takesPost = metadata.token_endpoint_auth_methods_supported?.includes("client_secret_basic") === false;
  const withSecret = takesPost ? client.ClientSecretPost : client.ClientSecretBasic;
  const config = new client.Configuration(
    metadata,
    clientId,
    {},
    clientSecret ? withSecret(clientSecret) : client.None(),
  );
  config[client.customFetch] = fetchFromIssuer;
  config.timeout = ISSUER_TIMEOUT_MS / 1000;
  if (oidc.issuer.startsWith("http:")) client.allowInsecureRequests(config);
  return config;
}
