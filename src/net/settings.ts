import { z } from "zod";

const file = z.string().min(1);

const proxyRules = z.strictObject({
  https: z.string().optional().describe("The proxy for https and wss addresses, as in HTTPS_PROXY."),
  http: z.string().optional().describe("The proxy for http and ws addresses, as in HTTP_PROXY."),
  except: z.string().optional().describe("The hosts that are reached directly, as in NO_PROXY."),
});

const proxySchema = z
  .union([
    z.literal("env"),
    proxyRules,
    z.url({ protocol: /^https?$/, error: 'must be an http or https URL, or "env"' }),
  ])
  .describe('The URL of an HTTP proxy, or "env" for HTTPS_PROXY, HTTP_PROXY and NO_PROXY.');

export const tlsSchema = z
  .strictObject({
    caFile: file.optional().describe("A PEM file of authorities to trust, besides the usual ones."),
    certFile: file.optional().describe("A PEM file with the certificate that Belay presents."),
    keyFile: file.optional().describe("A PEM file with that certificate's key."),
  })
  .refine(({ certFile, keyFile }) => (certFile === undefined) === (keyFile === undefined), {
    error: "needs both certFile and keyFile, or neither",
  });

/** The keys that say how an address is reached. Spread them into the schema of anything that has an address. */
export const networkKeys = { proxy: proxySchema.optional(), tls: tlsSchema.optional() };

export type TlsSettings = z.infer<typeof tlsSchema>;

export type ProxyRules = z.infer<typeof proxyRules>;

export interface NetworkSettings {
  proxy?: string | ProxyRules | undefined;
  tls?: TlsSettings | undefined;
}

/** What `proxy: env` stands for. */
export function proxyRulesOf(env: Readonly<Record<string, string | undefined>>): ProxyRules {
  return {
    https: env.https_proxy || env.HTTPS_PROXY,
    http: env.http_proxy || env.HTTP_PROXY,
    except: env.no_proxy || env.NO_PROXY,
  };
}
