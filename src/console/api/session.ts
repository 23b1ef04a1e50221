/**
 * A page belongs to one user from when it loads until it is left. When the user changes, the page reloads, which makes
 * sure that nothing of the last user remains in memory.
 */

import { createClient, type Fetch } from "../../client.ts";
import type { Identity } from "../../core/context.ts";
import { randomId } from "../../util/random-id.ts";
import { clearStorage, readStorage, writeStorage } from "./storage.ts";

/**
 * An id that the browser has from the first sign-in until the next sign-out. Each tab keeps a copy, so that it learns
 * of a sign-out even if it was closed or asleep at the time.
 */
const SESSION = "session";

/** The key that all of this page's requests are sent with, whatever another tab stores later. */
export const pageKey: string | undefined = joinSession();

let owner = readStorage("sessionStorage", "owner");
let isLeaving = false;

function storedKey(): string | undefined {
  return readStorage("sessionStorage", "key") ?? readStorage("localStorage", "key");
}

function wasSignedOut(): boolean {
  const id = readStorage("sessionStorage", SESSION);
  return id !== undefined && id !== readStorage("localStorage", SESSION);
}

/** Whether the key comes from single sign-on. */
export function isSessionKey(key: string | undefined): boolean {
  return key?.startsWith("belay_session.") ?? false;
}

/** Tells the service to end the session that `key` stands for. It leaves an API key as it is. */
function endSession(key: string | undefined): void {
  if (!isSessionKey(key)) return;
  // `keepalive` lets the request outlive the page. If it fails, the key is erased all the same.
  const lasting: Fetch = (url, request) => fetch(url, { ...request, keepalive: true });
  const { session } = createClient({ url: ".", apiKey: key, fetch: lasting });
  session.end().catch(() => {});
}

function joinSession(): string | undefined {
  if (wasSignedOut()) {
    endSession(readStorage("sessionStorage", "key"));
    clearTab();
  }
  const key = storedKey();
  if (key) {
    const id = readStorage("localStorage", SESSION) ?? randomId();
    writeStorage("localStorage", SESSION, id);
    writeStorage("sessionStorage", SESSION, id);
  }
  return key;
}

/** Erases what the tab has stored, and also its address, which may name one of the user's threads. */
function clearTab(except?: string[]): void {
  clearStorage("sessionStorage", except);
  history.replaceState(null, "", location.pathname + location.search);
}

/** Hides the page first, because reloading may be slow. */
function reloadPage(): void {
  isLeaving = true;
  document.body.hidden = true;
  document.title = "Belay";
  location.reload();
}

/** False once the user has changed. A request that ends after that must store nothing. */
export const isUserPresent = (): boolean => !isLeaving;

/** Follows sign-ins and sign-outs in other tabs. */
export function watchSession(): void {
  const check = (): void => {
    if (wasSignedOut() || (pageKey !== undefined && storedKey() !== pageKey)) reloadPage();
  };
  addEventListener("storage", check);
  addEventListener("pageshow", check);
}

/** Records who the service says that the key belongs to, and erases the tab if that is a different user. */
export function confirmUser({ tenant, user }: Identity): void {
  const last = owner;
  owner = JSON.stringify([tenant, user]);
  if (last !== undefined && last !== owner) {
    clearTab(["key", SESSION]);
    writeStorage("localStorage", "expert", undefined);
    reloadPage();
  }
  writeStorage("sessionStorage", "owner", owner);
}

export function signIn(key: string, { remember }: { remember: boolean }): void {
  writeStorage("sessionStorage", "key", remember ? undefined : key);
  writeStorage("localStorage", "key", remember ? key : undefined);
  if (storedKey() !== key) throw new Error("This browser does not let the page keep the key. Allow site data for it.");
  reloadPage();
}

/** Signs out every tab of this browser. */
export function signOut(): void {
  for (const key of new Set([pageKey, readStorage("localStorage", "key")])) endSession(key);
  clearStorage("localStorage", ["theme"]);
  clearTab();
  reloadPage();
}
