import { isIP } from "node:net";
import ipaddr from "ipaddr.js";

type Address = ipaddr.IPv4 | ipaddr.IPv6;

/** `true`, or host names (`wiki.internal`, `*.internal`), addresses and CIDR ranges. */
export type PrivateAllowance = boolean | readonly string[];

const GLOBAL_V6 = ipaddr.parseCIDR("2000::/3");
const NAT64 = ipaddr.parseCIDR("64:ff9b::/96");

/** Where clouds hand out a machine's credentials. Only a rule that gives the address opens these. */
const METADATA = ["169.254.0.0/16", "100.100.100.200", "168.63.129.16", "192.0.0.192", "fe80::/10", "fd00:ec2::/32"];

/** Whether `host`, having resolved to `address`, may be connected to. What is not plainly public counts as private. */
export function mayConnect(host: string, address: string, allowPrivate: PrivateAllowance = false): boolean {
  if (!ipaddr.isValid(address)) return false;
  const ip = unwrapped(ipaddr.parse(address));
  const rules = typeof allowPrivate === "boolean" ? [] : allowPrivate;
  if (rules.some((rule) => isInRange(ip, rule))) return true;
  if (METADATA.some((range) => isInRange(ip, range))) return false;
  const isPublic = ip.range() === "unicast" && (ip.kind() === "ipv4" || ip.match(GLOBAL_V6));
  return isPublic || allowPrivate === true || rules.some((rule) => isHost(host, rule));
}

/** Whether a rule covers `host` as a URL gives it: a name by a name, and an address by an address or a range. */
export function isListed(host: string, rules: readonly string[]): boolean {
  const ip = isIP(host) ? unwrapped(ipaddr.parse(host)) : undefined;
  return rules.some((rule) => isHost(host, rule) || (ip && isInRange(ip, rule)));
}

/** Whether `host` is the one that `rule` names, or for `*.example.com` any below it. */
function isHost(host: string, rule: string): boolean {
  const [name = "", wanted = ""] = [host, rule].map((each) => each.toLowerCase().replace(/\.$/, ""));
  return wanted.startsWith("*.") ? name.endsWith(wanted.slice(1)) : name === wanted;
}

/** Whether `rule` is a host name, an address or a range, and not for instance a URL. */
export function isRule(rule: string): boolean {
  return ipaddr.isValid(rule) || ipaddr.isValidCIDR(rule) || /^(\*\.)?[\w.-]+$/.test(rule);
}

/** The IPv4 address that an IPv6 one stands for, if it does. */
function unwrapped(ip: Address): Address {
  const isWrapper = ip instanceof ipaddr.IPv6 && (ip.isIPv4MappedAddress() || ip.match(NAT64));
  return isWrapper ? ipaddr.fromByteArray(ip.toByteArray().slice(12)) : ip;
}

function isInRange(ip: Address, rule: string): boolean {
  const range = ipaddr.isValid(rule) ? `${rule}/${rule.includes(":") ? 128 : 32}` : rule;
  if (!ipaddr.isValidCIDR(range)) return false;
  const [base, bits] = ipaddr.parseCIDR(range);
  return base.kind() === ip.kind() && ip.match(base, bits);
}
