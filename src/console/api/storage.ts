/** `sessionStorage` lasts as long as the tab, and `localStorage` for good. */
type Area = "localStorage" | "sessionStorage";

/** A browser may forbid storage, or be out of room. The page then still works, but stores nothing. */
function using<T>(area: Area, work: (storage: Storage) => T): T | undefined {
  try {
    return work(window[area]);
  } catch {
    return undefined;
  }
}

export function readStorage(area: Area, name: string): string | undefined {
  return using(area, (storage) => storage.getItem(`belay.${name}`)) ?? undefined;
}

/** Stores `value`, or removes the entry if the value is empty. */
export function writeStorage(area: Area, name: string, value: string | undefined): void {
  using(area, (storage) => (value ? storage.setItem(`belay.${name}`, value) : storage.removeItem(`belay.${name}`)));
}

/** Removes all that the console has stored in `area`, except for the entries named in `except`. */
export function clearStorage(area: Area, except: string[] = []): void {
  const names = using(area, Object.keys)?.flatMap((key) => /^belay\.(.*)/s.exec(key)?.[1] ?? []) ?? [];
  for (const name of names) if (!except.includes(name)) writeStorage(area, name, undefined);
}
