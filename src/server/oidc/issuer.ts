import { z } from "zod";
import type { Config } from "../../host/host.ts";
import { HttpClient } from "../../net/http-client.ts";
import { ACCEPT_ENCODING, readBody } from "../../net/response.ts";

export type Oidc = NonNullable<NonNullable<Config["auth"]>["oidc"]>;

export const ISSUER_TIMEOUT_MS = 5000;
const MAX_REDIRECTS = 20;
const MAX_REPLY_BYTES = 5_000_000;

const http = new HttpClient({ connectTimeoutMs: ISSUER_TIMEOUT_MS, useNodeProxy: true });

interface Init {
  method?: string;
  headers?: Headers | Record<string, string>;
  body?: unknown;
  signal?: AbortSignal;
}

/** A `fetch` for the libraries that talk to the issuer. It follows no redirect. */
export async function fetchFromIssuer(url: string, { method, headers: given, body, signal }: Init): Promise<Response> {
  const own = { accept: "application/json", "accept-encoding": ACCEPT_ENCODING, "user-agent": "Belay" };
  const headers = { ...own, ...Object.fromEntries(new Headers(given)) };
  const response = await http.request(new URL(url), { method, headers, body: body?.toString(), signal });
  const { bytes } = await readBody(response, MAX_REPLY_BYTES);
  return new Response(bytes.toString() || null, response);
}

const metadataSchema = z.looseObject({ issuer: z.string().optional(), jwks_uri: z.url() });

/** Reads the issuer's discovery document. */
export async function discover(issuer: string): Promise<z.infer<typeof metadataSchema>> {
  const signal = AbortSignal.timeout(ISSUER_TIMEOUT_MS);
  let url = `${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`;
  for (let redirects = 0; ; redirects++) {
    const response = await fetchFromIssuer(url, { signal });
    if (response.ok) return metadataSchema.parse(await response.json());
    const location = response.status < 400 && redirects < MAX_REDIRECTS && response.headers.get("location");
    if (!location)
      throw new Error(`${url} answered ${response.status}; set auth.oidc.jwksUrl if there is no discovery`);
    url = new URL(location, url).href;
  }
}

/** Some issuers end their name with a slash and some do not, so both forms are accepted. */
export function namesOf({ issuer }: Oidc): string[] {
  return [issuer.replace(/\/$/, ""), issuer.replace(/\/?$/, "/")];
}

/** Calls `load` when its result is first needed, and again only if it failed. */
export function lazily<T>(load: () => Promise<T>): () => Promise<T> {
  let result: Promise<T> | undefined;
  return () => {
    result ??= load().catch((error: unknown) => {
      result = undefined;
      throw error;
    });
    return result;
  };
}
