import { z } from "zod";
import { BelayError } from "../core/errors.ts";

const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000, w: 604_800_000 };
const DURATION = String.raw`(?:\d{1,9}(?:\.\d{1,3})?(?:ms|[smhdw])){1,6}`;
const RELATIVE = new RegExp(`^(?:now|(?:now)?-(${DURATION}))$`);
const absolute = z.union([
  z.iso.datetime({ offset: true }),
  z.iso.datetime({ offset: true, precision: -1 }),
  z.iso.date(),
]);

/** A length of time, as Prometheus writes it. */
export const duration = z.string().regex(new RegExp(`^${DURATION}$`), 'must be like "30s", "2h" or "1d12h"');

/** The milliseconds of a text that `duration` has accepted. */
export function durationMs(text: string): number {
  const parts = Array.from(text.matchAll(/([\d.]+)([a-z]+)/g), ([, n, unit = ""]) => Number(n) * (UNIT_MS[unit] ?? 0));
  return Math.round(parts.reduce((sum, part) => sum + part, 0));
}

export const TIME_FORMS = 'ISO 8601 with its zone, "now", or relative to now, as "-30m"';

/** Reads the argument `name` as milliseconds since 1970. A time with no zone is refused, since any guess may be hours off. */
export function timeMs(name: string, text: string, now: number): number {
  const relative = RELATIVE.exec(text);
  if (relative) return Math.max(0, now - durationMs(relative[1] ?? ""));
  if (absolute.safeParse(text).success) return Date.parse(text);
  throw new BelayError("invalid_request", `${name} must be ${TIME_FORMS}.`);
}

/** ISO 8601 in UTC, with a fraction only if there is one. */
export function isoTime(ms: number): string {
  return new Date(Math.round(ms)).toISOString().replace(".000Z", "Z");
}
