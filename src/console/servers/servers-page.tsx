import "./servers.css";
import { type ReactNode, useEffect, useRef } from "react";
import type { ServerStatus } from "../../host/host.ts";
import { path, post } from "../api/client.ts";
import { refreshAll, useHasRole, useServers } from "../api/resources.ts";
import { ActionButton, Feedback, useAction } from "../ui/action.tsx";
import { counted } from "../ui/format.ts";
import { Icon } from "../ui/icon.tsx";
import { Page } from "../ui/page.tsx";
import { Badge, Empty, Loaded, Notice, reveal, Time, type Tone } from "../ui/parts.tsx";
import { ToolList } from "../ui/tool-list.tsx";
import { RENEW_TIMEOUT_MS, useReload } from "./reload.tsx";
import { troubleOf } from "./trouble.ts";

/** In the order in which servers are listed: trouble first. */
const TONES: Tone[] = ["bad", "warn", "good", "plain"];

function toneOf(server: ServerStatus): Tone {
  return troubleOf(server)?.tone ?? (server.state === "connected" ? "good" : "plain");
}

function byUrgency(a: ServerStatus, b: ServerStatus): number {
  return TONES.indexOf(toneOf(a)) - TONES.indexOf(toneOf(b)) || a.name.localeCompare(b.name);
}

export function ServersPage(): ReactNode {
  const reload = useReload();
  return (
    <Page title="Servers" actions={reload.button}>
      {reload.report}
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

function Server({ server }: { server: ServerStatus }): ReactNode {
  const { name, state, reason, lastError, tools } = server;
  const mayRefresh = useHasRole("operator") && state !== "disabled";
  const refresh = useAction(async () => {
    await post(path`/mcp/servers/${name}/refresh`, {}, AbortSignal.timeout(RENEW_TIMEOUT_MS));
    await refreshAll();
  }, server.clientId);
  const tone = toneOf(server);
  const card = useRef<HTMLElement>(null);
  const place = useRef(tone);
  // A change of tone moves the card in the list. Whoever has just used its button is taken along.
  useEffect(() => {
    if (place.current !== tone && card.current?.contains(document.activeElement)) reveal(card.current);
    place.current = tone;
  }, [tone]);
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
          <ActionButton
            isBusy={refresh.isBusy}
            className="small"
            title="Connect anew, and list its tools"
            onClick={() => refresh.run()}
          >
            <Icon name={refresh.isBusy ? "spinner" : "refresh"} /> Refresh
          </ActionButton>
        )}
      </header>
      {server.description && <p className="muted">{server.description}</p>}
      <Feedback on={refresh} failure="It was not refreshed" />
      {server.refreshFailed && state === "connected" && (
        <p>No new connection could be made. Calls still try the old one.</p>
      )}
      {state === "idle" && <p>It connects when you first use it.</p>}
      {reason && reason !== lastError?.message && (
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
        <details className="aside">
          <summary>
            <Icon name="chevron" /> {counted(tools.length, "tool")}
          </summary>
          <ToolList tools={tools.map((tool) => ({ ...tool, approval: tool.needsApproval ? "always" : "never" }))} />
        </details>
      )}
    </section>
  );
}
