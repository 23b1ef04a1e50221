import { z } from "zod";

const file = z.string().min(1);

export const proxySchema = z
  .union([z.literal("env"), z.url({ protocol: /^https?$/ })], { error: 'must be an http or https URL, or "env"' })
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

export interface NetworkSettings {
  proxy?: string | undefined;
  tls?: TlsSettings | undefined;
}

/** Returns the settings with each path passed through `resolve`, which makes it absolute. */
export function resolveTlsPaths(tls: TlsSettings, resolve: (path: string) => string): TlsSettings {
  return Object.fromEntries(Object.entries(tls).map(([key, path]) => [key, path && resolve(path)]));
}
