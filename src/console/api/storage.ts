/** `sessionStorage` lasts as long as the tab, and `localStorage` for good. */
type Area = "localStorage" | "sessionStorage";

/** A browser may forbid storage, or be out of room. The page then works on, and forgets. */
function using<T>(area: Area, work: (storage: Storage) => T): T | undefined {
  try {
    return work(window[area]);
  } catch {
    return undefined;
  }
}

export function recall(area: Area, name: string): string | undefined {
  return using(area, (storage) => storage.getItem(`belay.${name}`)) ?? undefined;
}

/** Keeps `value`, or forgets the name if it is empty. */
export function keep(area: Area, name: string, value: string | undefined): void {
  using(area, (storage) => (value ? storage.setItem(`belay.${name}`, value) : storage.removeItem(`belay.${name}`)));
}

/** Forgets all that the console has stored in `area`, but for the names in `except`. */
export function forgetAll(area: Area, except: string[] = []): void {
  const names = using(area, Object.keys)?.flatMap((key) => /^belay\.(.*)/s.exec(key)?.[1] ?? []) ?? [];
  for (const name of names) if (!except.includes(name)) keep(area, name, undefined);
}

/** `crypto.randomUUID` is missing from pages that are served over plain HTTP. */
export function randomId(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(3)), (n) => n.toString(36)).join("");
}
