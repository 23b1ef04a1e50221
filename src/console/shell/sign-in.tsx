import { type ReactNode, type SubmitEvent, useEffect, useReducer, useState } from "react";
import useSWRImmutable from "swr/immutable";
import { client, clientWith } from "../api/client.ts";
import { isSessionKey, pageKey, signIn } from "../api/session.ts";
import { finishSignIn, goToIssuer, isBackFromIssuer } from "../api/single-sign-on.ts";
import logo from "../logo.svg";
import { Feedback, useAction } from "../ui/action.tsx";
import { Checkable, Notice } from "../ui/parts.tsx";

export function SignIn(): ReactNode {
  const [typed, setTyped] = useState("");
  const [remember, toggleRemember] = useReducer((isOn: boolean) => !isOn, false);
  const oidc = useSWRImmutable("sign-in", () => client.session.methods(), { refreshInterval: 0 }).data?.oidc;
  const submit = useAction(async () => {
    const key = typed.trim().replace(/^Bearer\s+/i, "");
    if (!/^[!-~]+$/.test(key)) throw new Error("A key has no spaces, and only ASCII characters.");
    await clientWith(key).me();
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
        {pageKey && !submit.error && <Notice tone="warn">{whySignedOut(pageKey)}</Notice>}
        {oidc && <SingleSignOn consoleUrl={oidc.consoleUrl} remember={remember} />}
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
        <button type="submit" className={oidc ? undefined : "primary"} aria-busy={submit.isBusy}>
          Sign in
        </button>
      </form>
    </main>
  );
}

function whySignedOut(key: string): string {
  return isSessionKey(key) ? "Your session has ended." : "Your key has expired, or was withdrawn.";
}

function SingleSignOn({ consoleUrl, remember }: { consoleUrl: string; remember: boolean }): ReactNode {
  const { run, ...state } = useAction((step: () => Promise<void>) => step());
  useEffect(() => {
    if (isBackFromIssuer()) run(finishSignIn);
  });
  // The issuer sends the browser back to `consoleUrl`, where it could not read what a page of another origin had kept.
  if (new URL(consoleUrl).origin !== location.origin) {
    return (
      <p>
        For single sign-on, open the console at <a href={consoleUrl + location.hash}>{consoleUrl}</a>.
      </p>
    );
  }
  return (
    <>
      <button
        type="button"
        className="primary"
        aria-busy={state.isBusy}
        onClick={() => run(() => goToIssuer(remember))}
      >
        Continue with single sign-on
      </button>
      <Feedback on={state} failure="Not signed in" />
    </>
  );
}

const focus = (input: HTMLInputElement | null): void => input?.focus();
