import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { BlockList, isIP, type Socket } from "node:net";
import { type NetworkSettings, proxyRulesOf } from "./settings.ts";
import { basicAuth, hostnameOf, portOf } from "./url.ts";

/** The proxy that the setting names for this address, if any. */
export function proxyFor(setting: NetworkSettings["proxy"], target: URL): URL | undefined {
  if (setting === undefined) return undefined;
  if (setting === "env") return proxyFor(proxyRulesOf(process.env), target);
  if (typeof setting === "string") return new URL(setting);
  const { http, https, except = "" } = setting;
  const named = target.protocol === "https:" ? https || http : http || https;
  const exceptions = except.toLowerCase().split(/[,\s]+/);
  if (!named || exceptions.some((pattern) => isExcepted(target, pattern))) return undefined;
  const url = named.includes("://") ? named : `http://${named}`;
  // The value is not quoted, since it may hold a password.
  if (!/^https?:/i.test(url) || !URL.canParse(url))
    throw new Error('the proxy that "proxy" or HTTPS_PROXY names is not an http or https URL');
  return new URL(url);
}

/** A pattern of `NO_PROXY` is `*`, a range such as `10.0.0.0/8`, or a host with its subdomains and perhaps a port. */
function isExcepted(target: URL, pattern: string): boolean {
  const hostname = hostnameOf(target);
  const [network = "", bits] = pattern.split("/");
  const version = isIP(network);
  if (version !== 0) {
    const [family, allBits] = version === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
    const prefix = Number(bits || allBits);
    if (!Number.isInteger(prefix) || prefix < 0 || prefix > allBits) return false;
    const range = new BlockList();
    range.addSubnet(network, prefix, family);
    return range.check(hostname, family);
  }
  const suffix = `.${pattern.replace(/^\*?\./, "")}`;
  const names = [`.${target.hostname}`, `.${target.hostname}:${portOf(target)}`];
  return pattern === "*" || (pattern !== "" && names.some((name) => name.endsWith(suffix)));
}

/**
 * Asks the proxy at the other end of `socket` to connect it to `target`. Plain HTTP goes through a tunnel too, because
 * a proxy's own error would otherwise look like the server's reply, and nobody could tell whether a write had arrived.
 */
export async function openTunnel(socket: Socket, proxy: URL, target: URL): Promise<void> {
  const host = `${target.hostname}:${portOf(target)}`;
  const authorization = basicAuth(proxy);
  const headers = { host, connection: "keep-alive", ...(authorization && { "proxy-authorization": authorization }) };
  const connect = request({ method: "CONNECT", path: host, headers, createConnection: () => socket }).end();
  const [{ statusCode: status = 0 }] = (await once(connect, "connect")) as [IncomingMessage];
  if (status >= 200 && status < 300) return;
  const advice = status === 407 ? '; check the user and password in the URL of "proxy"' : "";
  throw new Error(`it refused a tunnel to ${host} (HTTP ${status})${advice}`);
}
