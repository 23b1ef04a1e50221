const SIZES = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const ACRONYMS = /\b(cpu|id|pid|os|url|uri|ip|jvm|kpi|http|uuid|api|mcp|rss)\b/g;

interface Unit {
  /** This is tested against a key's words. Its first group, if any, is left out of the label, since the value shows it. */
  key: RegExp;
  /** A value that only looks like a number has no format, because version "1.10" is not 1.1. */
  format?(value: number): string;
}

/** A unit is used only if the key spells it out. A guess, such as bytes for `size`, could misstate a figure. */
const UNITS: Unit[] = [
  { key: /((?: in)? bytes) per sec(?:ond)?$/, format: size },
  { key: /((?: in)? bytes)$|^bytes\b/, format: size },
  {
    key: /((?: in)? (?:ms|millis|milliseconds))$/,
    format: (ms) => (ms > 1e12 && ms < 1e13 ? new Date(ms).toISOString() : duration(ms)),
  },
  { key: /((?: in)?(?<! per) (?:seconds|secs))$/, format: (seconds) => duration(seconds * 1000) },
  { key: /\b(?:percent|percentage|pct)\b/, format: (share) => `${number(share)}%` },
  {
    key: /\b(?:error|failure|success|hit) rate$/,
    format: (rate) => (rate <= 1 ? `${number(rate * 100)}%` : number(rate)),
  },
  { key: /\b(?:id|pid|ppid|uid|gid|port|year|code|version|time|timestamp|epoch)$/ },
];

/** Turns a key path into a heading: `["heapUsedInBytes"]` is "Heap used". */
export function label(path: readonly string[], capital = true): string {
  const text = path
    .map((key) => {
      if (!isIdentifier(key)) return key;
      const words = wordsOf(key);
      const unit = UNITS.map((known) => known.key.exec(words)).find(Boolean)?.[1];
      const short = (unit ? words.replace(unit, "") : words).replace(/ (percent(age)?|pct)$/, " %");
      return short.replace(ACRONYMS, (word) => word.toUpperCase());
    })
    .join(" ");
  return capital && isIdentifier(path[0] ?? "") ? text.charAt(0).toUpperCase() + text.slice(1) : text;
}

/** Formats a scalar in the unit that its key names. A key such as `p95` or `max` takes its parent's unit. */
export function humanise(value: unknown, path: readonly string[]): string {
  if (value === null || value === undefined || value === "") return "–";
  if (typeof value === "boolean") return value ? "yes" : "no";
  // Many APIs send their numbers as strings.
  const numeric = typeof value === "number" || (typeof value === "string" && /^\d{1,15}(\.\d+)?$/.test(value));
  if (!numeric) return String(value);
  const inherits = /^(p\d+|min|max|mean|avg|average|median|sum|total|used|free|available)$/i.test(path.at(-1) ?? "");
  const keys = path
    .slice(inherits ? -2 : -1)
    .reverse()
    .filter(isIdentifier)
    .map(wordsOf);
  const unit = keys.map((words) => UNITS.find(({ key }) => key.test(words))).find(Boolean);
  if (unit) return unit.format?.(Number(value)) ?? String(value);
  return typeof value === "number" ? number(value) : value;
}

/** Keys such as `logs-2024` or `/dev/sda` are data, and stay as they are. */
function isIdentifier(key: string): boolean {
  return /^_?[a-z][\w.]{0,80}$/i.test(key);
}

function wordsOf(key: string): string {
  return key
    .replace(/([a-z\d])([A-Z])/g, "$1 $2")
    .replace(/[_.]+/g, " ")
    .trim()
    .toLowerCase();
}

function number(value: number): string {
  return value.toLocaleString(
    "en-US",
    Math.abs(value) < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 },
  );
}

function size(bytes: number): string {
  const power = Math.min(SIZES.length - 1, Math.floor(Math.log2(Math.max(1, Math.abs(bytes))) / 10));
  return `${number(Number((bytes / 1024 ** power).toFixed(1)))} ${SIZES[power]}`;
}

function duration(ms: number): string {
  if (ms < 1000) return `${number(ms)} ms`;
  if (ms < 60_000) return `${number(ms / 1000)} s`;
  const [seconds, minutes, hours] = [Math.floor(ms / 1000), Math.floor(ms / 60_000), Math.floor(ms / 3_600_000)];
  if (hours === 0) return `${minutes} min ${seconds % 60} s`;
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}
