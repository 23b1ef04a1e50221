/**
 * A page belongs to one user from when it loads until it is left. It never changes users: when the user changes, it
 * loads anew, which is what makes sure that nothing of the last one is left in it.
 */
import type { Identity } from "../../core/context.ts";
import { forgetAll, keep, randomId, recall } from "./storage.ts";

/**
 * An id that the browser has from the first sign-in until the next sign-out. Each tab keeps a copy, so that it learns
 * of a sign-out even if it was closed or asleep at the time.
 */
const SESSION = "session";

/** The key that all of this page's requests are sent with, whatever another tab stores later. */
export const pageKey: string | undefined = joinSession();

let owner = recall("sessionStorage", "owner");
let isLeaving = false;

function storedKey(): string | undefined {
  return recall("sessionStorage", "key") ?? recall("localStorage", "key");
}

function wasSignedOut(): boolean {
  const id = recall("sessionStorage", SESSION);
  return id !== undefined && id !== recall("localStorage", SESSION);
}

function joinSession(): string | undefined {
  if (wasSignedOut()) forgetTab();
  const key = storedKey();
  if (key) {
    const id = recall("localStorage", SESSION) ?? randomId();
    keep("localStorage", SESSION, id);
    keep("sessionStorage", SESSION, id);
  }
  return key;
}

/** The address goes too, since it may name one of the user's threads. */
function forgetTab(except?: string[]): void {
  forgetAll("sessionStorage", except);
  history.replaceState(null, "", location.pathname + location.search);
}

/** Hides the page at once, because loading it anew may be slow. */
function loadAnew(): void {
  isLeaving = true;
  document.body.hidden = true;
  document.title = "Belay";
  location.reload();
}

/** False once the user has changed. What is still in flight then must store nothing. */
export const isUserPresent = (): boolean => !isLeaving;

/** Follows sign-ins and sign-outs in other tabs. */
export function watchSession(): void {
  const check = (): void => {
    if (wasSignedOut() || (pageKey !== undefined && storedKey() !== pageKey)) loadAnew();
  };
  addEventListener("storage", check);
  addEventListener("pageshow", check);
}

/** Takes the service's word on who the key stands for. What the tab holds stays only if that is still the same user. */
export function confirmUser({ tenant, user }: Identity): void {
  const last = owner;
  owner = JSON.stringify([tenant, user]);
  if (last !== undefined && last !== owner) {
    forgetTab(["key", SESSION]);
    keep("localStorage", "expert", undefined);
    loadAnew();
  }
  keep("sessionStorage", "owner", owner);
}

export function signIn(key: string, { remember }: { remember: boolean }): void {
  keep("sessionStorage", "key", remember ? undefined : key);
  keep("localStorage", "key", remember ? key : undefined);
  if (storedKey() !== key) throw new Error("This browser does not let the page keep the key. Allow site data for it.");
  loadAnew();
}

/** Signs out every tab of this browser. */
export function signOut(): void {
  forgetAll("localStorage", ["theme"]);
  forgetTab();
  loadAnew();
}
