import "./servers.css";
import type { ReactNode } from "react";
import type { ServerSnapshot } from "../../mcp/snapshot.ts";
import { path, post } from "../api/client.ts";
import { refreshAll, useHasRole, useServers } from "../api/resources.ts";
import { counted } from "../ui/format.ts";
import { Icon } from "../ui/icon.tsx";
import { Page } from "../ui/page.tsx";
import { Badge, Empty, Failure, Loaded, Notice, Time, type Tone } from "../ui/parts.tsx";
import { ToolList } from "../ui/tool-list.tsx";
import { useAction } from "../ui/use-action.ts";
import { useReload } from "./reload.tsx";

/** In the order in which servers are listed: trouble first. */
const TONES: Record<ServerSnapshot["state"], Tone> = {
  down: "bad",
  connecting: "warn",
  connected: "good",
  idle: "plain",
  disabled: "plain",
};

function byUrgency(a: ServerSnapshot, b: ServerSnapshot): number {
  const states = Object.keys(TONES);
  return states.indexOf(a.state) - states.indexOf(b.state) || a.name.localeCompare(b.name);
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

function Server({ server }: { server: ServerSnapshot }): ReactNode {
  const { name, state, reason, lastError, tools } = server;
  const mayRefresh = useHasRole("operator") && state !== "disabled";
  const refresh = useAction(async () => {
    await post(path`/mcp/servers/${name}/refresh`);
    await refreshAll();
  });
  const facts = Object.entries({
    Transport: server.transport,
    Protocol: server.protocolVersion,
    Refreshes: server.refreshes,
    "Failed connects": server.failedRefreshes,
    Client: server.clientId,
  }).filter(([, value]) => value !== undefined);
  return (
    <section className="card panel server" aria-label={name}>
      <header>
        <h2>{name}</h2>
        <Badge tone={TONES[state]}>{state}</Badge>
        {server.breaker === "open" && <Badge tone="bad">calls fail fast</Badge>}
        {mayRefresh && (
          <button
            type="button"
            className="small"
            title="Connect anew, and list its tools"
            onClick={() => refresh.run()}
          >
            <Icon name={refresh.isBusy ? "spinner" : "refresh"} /> Refresh
          </button>
        )}
      </header>
      {server.description && <p className="muted">{server.description}</p>}
      <Failure title="It was not refreshed" error={refresh.error} />
      {state === "idle" && <p>It connects when you first use it.</p>}
      {reason && reason !== lastError?.message && (
        <Notice tone={TONES[state]}>{state === "disabled" ? reason : `${name} ${reason}`}</Notice>
      )}
      {lastError && (
        <Notice tone={state === "down" ? "bad" : "plain"}>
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
          <ToolList tools={tools} />
        </details>
      )}
    </section>
  );
}
