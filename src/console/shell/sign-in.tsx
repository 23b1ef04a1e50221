import { type ReactNode, useEffect, useState } from "react";
import { request } from "../api/client.ts";
import { pageKey, signIn } from "../api/session.ts";
import logo from "../logo.svg";
import { Feedback, useAction } from "../ui/action.tsx";
import { Notice } from "../ui/parts.tsx";

export function SignIn(): ReactNode {
  const [typed, setTyped] = useState("");
  const [remember, setRemember] = useState(false);
  const submit = useAction(async () => {
    const key = typed.trim().replace(/^Bearer\s+/i, "");
    if (!/^[!-~]+$/.test(key)) throw new Error("A key has no spaces, and only ASCII characters.");
    await request("GET", "/me", { key });
    signIn(key, { remember });
  });
  useEffect(() => {
    document.title = "Sign in · Belay";
  }, []);
  return (
    <main className="sign-in">
      <form
        className="card"
        onSubmit={(event) => {
          event.preventDefault();
          submit.run();
        }}
      >
        <img src={logo} alt="" width={40} height={40} />
        <h1>Sign in to Belay</h1>
        {pageKey && !submit.error && <Notice tone="warn">Your key has expired, or was withdrawn.</Notice>}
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
        <Feedback on={submit} failure="Not signed in" />
        <button type="submit" className="primary" aria-busy={submit.isBusy}>
          Sign in
        </button>
      </form>
    </main>
  );
}

const focus = (input: HTMLInputElement | null): void => input?.focus();
