import type { IncomingMessage } from "node:http";
import { isIP } from "node:net";
import { BelayError } from "../core/errors.ts";
import type { Config } from "../host/host.ts";

export function isLoopback(host: string): boolean {
  const name = bare(host);
  return name === "localhost" || name === "::1" || (isIP(name) === 4 && name.startsWith("127."));
}

export function isListedOrigin(origin: string | undefined, { cors }: Config): boolean {
  return origin !== undefined && (cors?.origins.includes(origin) ?? false);
}

/**
 * With no authentication, whoever reaches the service is trusted, so a web page must not reach it: neither by a request
 * from another origin, nor by a name of its own that it has pointed at this machine. The pages in
 * `cors.origins` are trusted too.
 */
export function refuseForeignPages({ headers }: Pick<IncomingMessage, "headers">, config: Config): void {
  const isListed = (name: string): boolean => config.allowedHosts.some((allowed) => hostnameOf(allowed) === name);
  const name = hostnameOf(headers.host ?? "localhost");
  const isOurs =
    isLoopback(name) || isListed(name) || name === bare(config.host) || (config.allowUnauthenticated && isIP(name) > 0);
  if (!isOurs)
    throw new BelayError(
      "forbidden",
      "the Host header names another machine; if it is this one, add it to allowedHosts",
    );
  const { origin } = headers;
  if (origin === undefined || origin.replace(/^https?:\/\//, "") === headers.host) return;
  if (isListed(hostnameOf(origin)) || isListedOrigin(origin, config)) return;
  throw new BelayError("forbidden", "requests from other web pages are refused, unless cors.origins lists them");
}

function hostnameOf(address: string): string {
  const url = address.includes("://") ? address : `http://${address}`;
  return URL.canParse(url) && !url.includes("@") ? bare(new URL(url).hostname) : "";
}

function bare(host: string): string {
  return host.toLowerCase().replace(/^\[|\]$/g, "");
}
