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

export function storedKey(): string | undefined {
  return recall("sessionStorage", "key") ?? recall("localStorage", "key");
}

/** Forgets the key, and every unsent message. */
export function forgetUser(): void {
  keep("localStorage", "key", undefined);
  using("sessionStorage", (storage) => storage.clear());
}
