import { useSyncExternalStore } from "react";
import { useIsMounted } from "../ui/use-is-mounted.ts";

/** The address of a page. Pages live in the fragment, so the service has only `/` to serve. */
export function href(...segments: string[]): string {
  return `#/${segments.map(encodeURIComponent).join("/")}`;
}

/** Changes the page at once. Setting `location.hash` would do so later, and keys typed in between would go astray. */
function navigate(method: "pushState" | "replaceState", address: string): void {
  history[method](null, "", address);
  dispatchEvent(new Event("hashchange"));
}

/** Puts a choice that was made on this page in its address, so that a reload or a link keeps it. */
export function replaceAddress(address: string): void {
  navigate("replaceState", address);
}

/**
 * For going to another page when a request has ended. The function does so only if the person is still on the page of
 * the component that asked for it, and says whether it did.
 */
export function useGo(): (address: string) => boolean {
  const isMounted = useIsMounted();
  return (address) => {
    if (!isMounted()) return false;
    navigate("pushState", address);
    return true;
  };
}

function watch(changed: () => void): () => void {
  addEventListener("hashchange", changed);
  return () => removeEventListener("hashchange", changed);
}

/** The segments that `href` was given, and what follows a `?`. */
export function useRoute(): { segments: string[]; query: URLSearchParams } {
  const hash = useSyncExternalStore(watch, () => location.hash);
  const [, route = "", search] = /^#?([^?]*)(.*)/s.exec(hash) ?? [];
  return { segments: route.split("/").filter(Boolean).map(decoded), query: new URLSearchParams(search) };
}

function decoded(segment: string): string {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}
