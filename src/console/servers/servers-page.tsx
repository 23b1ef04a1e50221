import type { ServerSnapshot } from "../../core/server.ts";
import "./servers.css";
import { type ReactNode, useEffect, useRef } from "react";
import { client } from "../api/client.ts";
import { refreshAll, useHasRole, useServers } from "../api/resources.ts";
import { useRoute } from "../shell/route.ts";
import { ActionButton, Feedback, useAction } from "../ui/action.tsx";
import { counted } from "../ui/format.ts";
import { Page } from "../ui/page.tsx";
import { Badge, Disclosure, Empty, Loaded, Notice, reveal, Time, type Tone } from "../ui/parts.tsx";
import { ToolList } from "../ui/tool-list.tsx";
import { RECONNECT_TIMEOUT_MS, useReload } from "./reload.tsx";
import { FinishSignIn, SignInControls } from "./sign-in.tsx";
import { troubleOf } from "./trouble.ts";

const REFRESH = "Reconnect, and list its tools again";

/** Servers are listed in this order of their tones. */
const TONES: Tone[] = ["bad", "warn", "good", "plain"];

function toneOf(server: ServerSnapshot): Tone {
  return troubleOf(server)?.tone ?? (server.state === "connected" ? "good" : "plain");
}

function byUrgency(a: ServerSnapshot, b: ServerSnapshot): number {
  return TONES.indexOf(toneOf(a)) - TONES.indexOf(toneOf(b)) || a.name.localeCompare(b.name);
}

export function ServersPage(): ReactNode {
  const reload = useReload();
  return (
    <Page title="Servers" actions={reload.button}>
      {reload.report}
      <FinishSignIn />
      <Loaded from={useServers()}>
        {({ servers }) =>
          servers.length > 0 ? (
            servers.toSorted(byUrgency).map((server) => <Server key={server.name} server={server} />)
          ) : (
            <Empty icon="servers" title="There is no MCP server that you may use">
              <p>
                Put a file with an <code>mcpServers</code> entry in <code>mcp-config/</code>, and reload the files.
              </p>
            </Empty>
          )
        }
      </Loaded>
    </Page>
  );
}

function Server({ server }: { server: ServerSnapshot }): ReactNode {
  const { name, state, reason, lastError, tools, signIn } = server;
  const mayRefresh = useHasRole("operator") && state !== "disabled";
  const refresh = useAction(async () => {
    await client.servers.refresh(name, { timeoutMs: RECONNECT_TIMEOUT_MS });
    await refreshAll();
  }, server.clientId);
  const tone = toneOf(server);
  const card = useRef<HTMLElement>(null);
  const place = useRef(tone);
  // A change of tone moves the card in the list. If the card has the focus, the page scrolls to keep it in view.
  useEffect(() => {
    if (place.current !== tone && card.current?.contains(document.activeElement)) reveal(card.current);
    place.current = tone;
  }, [tone]);
  // A link can name one server, as in `#/servers/tickets`.
  const isNamed = useRoute().segments[1] === name;
  useEffect(() => {
    if (isNamed) reveal(card.current);
  }, [isNamed]);
  const needsSignIn = signIn !== undefined && signIn.state !== "signed_in" && state === "idle";
  const facts = Object.entries({
    Transport: server.transport,
    Protocol: server.protocolVersion,
    Refreshes: server.refreshes,
    "Failed connects": server.failedRefreshes,
    Client: server.clientId,
  }).filter(([, value]) => value !== undefined);
  return (
    <section className="card panel server" aria-label={name} ref={card}>
      <header>
        <h2>{name}</h2>
        <Badge tone={tone}>{troubleOf(server)?.label ?? state}</Badge>
        {server.breaker === "open" && <Badge tone="bad">calls fail fast</Badge>}
        {mayRefresh && (
          <ActionButton icon="refresh" className="small" title={REFRESH} isBusy={refresh.isBusy} onClick={refresh.run}>
            Refresh
          </ActionButton>
        )}
      </header>
      {server.description && <p className="muted">{server.description}</p>}
      <Feedback on={refresh} failure="It was not refreshed" />
      {server.refreshFailed && state === "connected" && (
        <p>No new connection could be made. Calls still try the old one.</p>
      )}
      {signIn && <SignInControls name={name} signIn={signIn} />}
      {state === "idle" && !needsSignIn && <p>It connects when you first use it.</p>}
      {reason && !needsSignIn && reason !== lastError?.message && (
        <Notice tone={tone}>{state === "disabled" ? reason : `${name} ${reason}`}</Notice>
      )}
      {lastError && (
        <Notice tone={tone === "bad" ? "bad" : "plain"}>
          Last error, <Time at={lastError.at} />: {name} {lastError.message}
        </Notice>
      )}
      {state !== "disabled" && (
        <dl>
          {facts.map(([term, value]) => (
            <div key={term}>
              <dt>{term}</dt>
              <dd>{value}</dd>
            </div>
          ))}
        </dl>
      )}
      {tools.length > 0 && (
        <Disclosure label={counted(tools.length, "tool")}>
          <ToolList tools={tools.map((tool) => ({ ...tool, approval: tool.needsApproval ? "always" : "never" }))} />
        </Disclosure>
      )}
    </section>
  );
}
