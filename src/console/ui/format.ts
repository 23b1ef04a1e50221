import { encodeJson } from "../../util/json-text.ts";
import { abridge, escapeInvisible } from "../../util/text.ts";

const relative = new Intl.RelativeTimeFormat("en", { style: "narrow" });

export const formatCount = (count: number): string => count.toLocaleString("en");

/** Uses enough digits that a rare failure is never rounded to 0%, nor a rare success to 100%. */
export function formatPercent(share: number): string {
  const distance = Math.min(share, 1 - share) * 100;
  const maximumFractionDigits = distance > 0 && distance < 1 ? 1 - Math.floor(Math.log10(distance)) : 1;
  return share.toLocaleString("en", { style: "percent", maximumFractionDigits });
}

/** `1 tool`, `2 tools`. */
export function counted(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatDuration(ms: number): string {
  if (ms < 999.5) return `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))} s`;
  const seconds = Math.round(ms / 1000);
  return `${Math.floor(seconds / 60)} min${seconds % 60 ? ` ${seconds % 60} s` : ""}`;
}

/** `5m ago`, `in 2h`. */
export function formatRelative(time: string, now: number): string {
  const seconds = (Date.parse(time) - now) / 1000;
  const units = [
    ["day", 86_400],
    ["hour", 3600],
    ["minute", 60],
  ] as const;
  const found = units.find(([, size]) => Math.abs(seconds) >= size);
  if (found) return relative.format(Math.trunc(seconds / found[1]), found[0]);
  return seconds > 5 ? "in under a minute" : "just now";
}

/** Gives a message of the API a capital and a full stop. A message that begins with a path or a code is unchanged. */
export function sentence(text: string): string {
  return /^[a-z]+ /.test(text) ? text.replace(/^./, (first) => first.toUpperCase()).replace(/[^.?!]$/, "$&.") : text;
}

/** Indented JSON with no invisible characters, so that what is approved is what is seen. */
export function showJson(value: unknown, indent = 2): string {
  return escapeInvisible(encodeJson(value, indent) ?? "");
}

/** The start of a call's arguments on one line, such as `index="logs" force=true`. */
export function briefArguments(args: object = {}): string {
  const pairs = Object.entries(args).map(([name, value]) => `${name}=${showJson(value, 0)}`);
  return abridge(pairs.join(" "), 200);
}
