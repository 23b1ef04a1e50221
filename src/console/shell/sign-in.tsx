import { type ReactNode, useState } from "react";
import { request } from "../api/client.ts";
import { forgetUser, keep, storedKey } from "../api/storage.ts";
import logo from "../logo.svg";
import { Failure, Notice } from "../ui/parts.tsx";
import { useAction } from "../ui/use-action.ts";

/** Loading the page anew is what makes sure that nothing of this user's is left in it. */
export function signOut(): void {
  forgetUser();
  location.hash = "";
  location.reload();
}

export function SignIn(): ReactNode {
  const [typed, setTyped] = useState("");
  const [remember, setRemember] = useState(false);
  const hadKey = storedKey() !== undefined;
  const signIn = useAction(async () => {
    const key = typed.trim().replace(/^Bearer\s+/i, "");
    if (!/^[!-~]+$/.test(key)) throw new Error("A key has no spaces, and only ASCII characters.");
    await request("GET", "/me", { key });
    keep("sessionStorage", "key", remember ? undefined : key);
    keep("localStorage", "key", remember ? key : undefined);
    if (storedKey() !== key)
      throw new Error("This browser does not let the page keep the key. Allow site data for it.");
    location.reload();
  });
  return (
    <main className="sign-in">
      <form
        className="card"
        onSubmit={(event) => {
          event.preventDefault();
          signIn.run();
        }}
      >
        <img src={logo} alt="" width={40} height={40} />
        <h1>Sign in to Belay</h1>
        {hadKey && !signIn.error && <Notice tone="warn">Your key has expired, or was withdrawn.</Notice>}
        <label className="field">
          <span>API key or token</span>
          <input
            type="password"
            autoComplete="current-password"
            required
            ref={focus}
            value={typed}
            onChange={(event) => setTyped(event.target.value)}
          />
          <small>
            Whoever runs this service sets keys under <code>auth</code> in <code>belay.yaml</code>.
          </small>
        </label>
        <label className="choice">
          <input type="checkbox" checked={remember} onChange={(event) => setRemember(event.target.checked)} />
          Stay signed in on this device
        </label>
        <Failure title="Not signed in" error={signIn.error} />
        <button type="submit" className="primary" disabled={signIn.isBusy}>
          Sign in
        </button>
      </form>
    </main>
  );
}

const focus = (input: HTMLInputElement | null): void => input?.focus();
