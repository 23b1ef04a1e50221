import { useSyncExternalStore } from "react";
import { subscribeTo } from "../api/subscribe.ts";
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
 * Gives a function that goes to another page after a request has ended. If the person has left the calling component's
 * page meanwhile, the function does nothing and returns false.
 */
export function useGo(): (address: string) => boolean {
  const isMounted = useIsMounted();
  return (address) => {
    if (!isMounted()) return false;
    navigate("pushState", address);
    return true;
  };
}

const subscribe = subscribeTo(window, "hashchange");

/** The segments that `href` was given, and what follows a `?`. */
export function useRoute(): { segments: string[]; query: URLSearchParams } {
  const hash = useSyncExternalStore(subscribe, () => location.hash);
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
