import { useSyncExternalStore } from "react";

/** The address of a page. Pages live in the fragment, so the service has only `/` to serve. */
export function href(...segments: string[]): string {
  return `#/${segments.map(encodeURIComponent).join("/")}`;
}

export function go(...segments: string[]): void {
  location.hash = href(...segments);
}

function watch(changed: () => void): () => void {
  addEventListener("hashchange", changed);
  return () => removeEventListener("hashchange", changed);
}

/** The segments that `href` was given. */
export function useRoute(): string[] {
  const hash = useSyncExternalStore(watch, () => location.hash);
  const segments = hash.replace(/^#\/?/, "").split("/").filter(Boolean);
  try {
    return segments.map(decodeURIComponent);
  } catch {
    return segments;
  }
}
