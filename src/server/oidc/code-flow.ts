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

/** The secrets of one attempt to sign in. The browser keeps them while it visits the issuer. */
export interface Attempt {
  state: string;
  nonce: string;
  verifier: string;
}

/** What the issuer has granted. Times are in milliseconds since 1970. */
export interface Grant {
  claims: JWTPayload;
  /** Those of the latest ID token. An issuer need not send a new one at each renewal. */
  idClaims: JWTPayload;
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
    const tokens = client.authorizationCodeGrant(await this.#config(), callback, checks);
    const grant = this.#grantOf(await tokens.catch((error: unknown) => this.#fail(error)));
    return { ...grant, claims: await this.#claimsOf(grant).catch((error: unknown) => this.#fail(error)) };
  }

  /** Throws `unauthenticated` if the issuer has ended the grant, and `auth_unavailable` if it cannot be asked. */
  async renew(old: Grant & { refreshToken: string }): Promise<Grant> {
    const tokens = client.refreshTokenGrant(await this.#config(), old.refreshToken);
    const grant = this.#grantOf(await tokens.catch((error: unknown) => this.#fail(error)), old);
    // The old refresh token may be used up, so the new one is kept even if the claims cannot be read again now.
    return { ...grant, claims: await this.#claimsOf(grant).catch(() => old.claims) };
  }

  /** Tells the issuer that the grant is no longer needed. Not every issuer has a way to do that. */
  async revoke({ refreshToken, accessToken }: Grant): Promise<void> {
    await client.tokenRevocation(await this.#config(), refreshToken ?? accessToken);
  }

  #grantOf(tokens: Tokens, old?: Grant): Omit<Grant, "claims"> {
    const lifetimeMs = (tokens.expires_in ?? DEFAULT_LIFETIME_S) * 1000;
    return {
      idClaims: tokens.claims() ?? old?.idClaims ?? {},
      accessToken: tokens.access_token,
      refreshToken: tokens.refresh_token ?? old?.refreshToken,
      renewAt: Date.now() + lifetimeMs * RENEW_AT,
      expiresAt: Date.now() + lifetimeMs,
    };
  }

  /** Issuers differ in where they put roles and groups, so all three places are read. */
  async #claimsOf({ idClaims, accessToken }: Omit<Grant, "claims">): Promise<JWTPayload> {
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
    const isRefusal =
      cause instanceof client.AuthorizationResponseError ||
      (cause instanceof client.ResponseBodyError && cause.error === "invalid_grant");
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
