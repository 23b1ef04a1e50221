export const MINUTE_MS = 60_000;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

/** The time `ms` from now, in ISO 8601. A negative `ms` lies in the past. */
export function fromNow(ms = 0): string {
  return new Date(Date.now() + ms).toISOString();
}
