import { type ReactNode, type SubmitEvent, useReducer, useState } from "react";
import { request } from "../api/client.ts";
import { pageKey, signIn } from "../api/session.ts";
import logo from "../logo.svg";
import { Feedback, useAction } from "../ui/action.tsx";
import { Checkable, Notice } from "../ui/parts.tsx";

export function SignIn(): ReactNode {
  const [typed, setTyped] = useState("");
  const [remember, toggleRemember] = useReducer((isOn: boolean) => !isOn, false);
  const submit = useAction(async () => {
    const key = typed.trim().replace(/^Bearer\s+/i, "");
    if (!/^[!-~]+$/.test(key)) throw new Error("A key has no spaces, and only ASCII characters.");
    await request("GET", "/me", { key });
    signIn(key, { remember });
  });
  const onSubmit = (event: SubmitEvent): void => {
    event.preventDefault();
    submit.run();
  };
  return (
    <main className="sign-in">
      <title>Sign in · Belay</title>
      <form className="card" onSubmit={onSubmit}>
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
        <Checkable type="checkbox" label="Stay signed in on this device" checked={remember} onChange={toggleRemember} />
        <Feedback on={submit} failure="Not signed in" />
        <button type="submit" className="primary" aria-busy={submit.isBusy}>
          Sign in
        </button>
      </form>
    </main>
  );
}

const focus = (input: HTMLInputElement | null): void => input?.focus();
