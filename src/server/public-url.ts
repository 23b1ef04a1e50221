import { isIPv6 } from "node:net";
import type { Request } from "express";
import type { Config } from "../host/host.ts";

export function listeningUrl(host: string, port: number | undefined): string {
  return `http://${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

/** The address of the console, with a slash at its end. Unlike a request's headers, no client can choose it. */
export function consoleUrlOf({ publicUrl, host }: Config, { socket, baseUrl }: Request): string {
  return withSlash(publicUrl ?? listeningUrl(host, socket.localPort) + baseUrl);
}

export function withSlash(url: string): string {
  return url.replace(/\/*$/, "/");
}
