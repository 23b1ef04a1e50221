import "./servers.css";
import { type ReactNode, useEffect, useState } from "react";
import type { Gap } from "../../core/gap.ts";
import type { ServerSnapshot } from "../../core/server.ts";
import { client, messageOf } from "../api/client.ts";
import { refreshAll, useHasRole, useServers } from "../api/resources.ts";
import { href, replaceAddress, useRoute } from "../shell/route.ts";
import { ActionButton, Feedback, useAction } from "../ui/action.tsx";
import { sentence } from "../ui/format.ts";
import { Notice } from "../ui/parts.tsx";

type SignIn = NonNullable<ServerSnapshot["signIn"]>;

const STATES: Record<SignIn["per"], Record<SignIn["state"], string>> = {
  user: {
    signed_out: "You are not signed in.",
    signed_in: "You are signed in.",
    insufficient: "Your sign-in is no longer enough.",
  },
  tenant: {
    signed_out: "Your tenant is not signed in.",
    signed_in: "Your tenant is signed in.",
    insufficient: "Your tenant's sign-in is no longer enough.",
  },
};

/** A server's sign-in, with the buttons that the viewer may use. `brief` offers only the one that is needed now. */
export function SignInControls({ name, signIn, brief }: { name: string; signIn: SignIn; brief?: boolean }): ReactNode {
  const { per, state } = signIn;
  const mayManage = useHasRole(per === "tenant" ? "admin" : undefined);
  const begin = useAction(async () => {
    const page = brief ? location.hash : href("servers", name);
    const { url } = await client.servers.beginSignIn(name, { page });
    location.assign(url);
  });
  const end = useAction(async () => {
    await client.servers.signOut(name);
    await refreshAll();
  });
  return (
    <>
      <p className="labels server-sign-in">
        {mayManage && state !== "signed_in" && (
          <ActionButton className="primary small" isBusy={begin.isBusy} onClick={begin.run}>
            Sign in to {name}
          </ActionButton>
        )}
        <span>
          {STATES[per][state]}
          {per === "tenant" &&
            state !== "signed_in" &&
            (mayManage ? " Everyone in it will use this sign-in." : " Ask an admin.")}
        </span>
        {mayManage && state !== "signed_out" && !brief && (
          <ActionButton icon="leave" className="small" isBusy={end.isBusy} onClick={end.run}>
            Sign out of {name}
          </ActionButton>
        )}
      </p>
      <Feedback on={begin} failure="The sign-in could not begin" />
      <Feedback on={end} failure="You were not signed out" />
    </>
  );
}

/** The way out of a gap of kind `sign_in`. It shows the viewer's own sign-in as it is now. */
export function SignInForGap({ server }: { server: string }): ReactNode {
  const signIn = useServers().data?.servers.find(({ name }) => name === server)?.signIn;
  return signIn && <SignInControls name={server} signIn={signIn} brief />;
}

/** Whether the viewer has since signed in to a server that these gaps ask for, so that asking again is worthwhile. */
export function useHasSignedInFor(gaps: Gap[]): boolean {
  const servers = useServers().data?.servers ?? [];
  return servers.some(
    ({ name, signIn }) =>
      signIn?.state === "signed_in" && gaps.some(({ kind, server }) => kind === "sign_in" && server === name),
  );
}

/** Finishes a sign-in whose browser came back without its cookie. The service checks that this user began it. */
export function FinishSignIn(): ReactNode {
  const query = useRoute().query.get("finish");
  const [error, setError] = useState<unknown>();
  useEffect(() => {
    if (!query) return;
    replaceAddress(href("servers"));
    client.servers
      .finishSignIn({ query })
      .then(async ({ server, page }) => {
        await refreshAll();
        replaceAddress(page ?? href("servers", server));
      })
      .catch(setError);
  }, [query]);
  if (!error) return null;
  return (
    <Notice tone="bad" title="You were not signed in">
      {sentence(messageOf(error))}
    </Notice>
  );
}
