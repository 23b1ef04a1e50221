import type { Replies } from "../../server/replies.ts";
import { client } from "./client.ts";
import { signIn } from "./session.ts";
import { readStorage, writeStorage } from "./storage.ts";

/** What the tab keeps while it is at the issuer. `page` is where the person wanted to go. */
interface Visit {
  attempt: Replies["SignInStart"]["attempt"];
  page: string;
  remember: boolean;
}

const VISIT = "sign-in";

export async function goToIssuer(remember: boolean): Promise<void> {
  const { url, attempt } = await client.session.begin();
  const visit: Visit = { attempt, page: location.hash, remember };
  writeStorage("sessionStorage", VISIT, JSON.stringify(visit));
  location.assign(url);
}

export const isBackFromIssuer = (): boolean => new URLSearchParams(location.search).has("state");

/** Exchanges the code in the page's address for a session, and then loads the page that the person wanted. */
export async function finishSignIn(): Promise<void> {
  const query = location.search;
  const stored = readStorage("sessionStorage", VISIT);
  const visit: Visit | undefined = stored && JSON.parse(stored);
  writeStorage("sessionStorage", VISIT, undefined);
  history.replaceState(null, "", location.pathname + (visit?.page ?? ""));
  if (!visit) throw new Error("That sign-in was not begun in this tab. Please try again.");
  const { key } = await client.session.finish({ query, attempt: visit.attempt });
  signIn(key, visit);
}
