import "./shell.css";
import { Component, type ReactNode, useSyncExternalStore } from "react";
import { SWRConfig } from "swr";
import { currentConnection, watchConnection } from "../api/client.ts";
import { POLLING, useMe } from "../api/resources.ts";
import { NewThreadPage } from "../chat/new-thread-page.tsx";
import { ThreadPage } from "../chat/thread-page.tsx";
import { ExpertPage } from "../experts/expert-page.tsx";
import { ExpertsPage } from "../experts/experts-page.tsx";
import { KpiPage } from "../kpi/kpi-page.tsx";
import { IncidentsPage } from "../on-call/incidents-page.tsx";
import { TriggersPage } from "../on-call/triggers-page.tsx";
import { InboxPage } from "../questions/inbox-page.tsx";
import { ServersPage } from "../servers/servers-page.tsx";
import { Icon } from "../ui/icon.tsx";
import { LateFailure } from "../ui/late-failure.tsx";
import { Page } from "../ui/page.tsx";
import { Empty, NotLoaded } from "../ui/parts.tsx";
import { WritesPage } from "../writes/writes-page.tsx";
import { href, useRoute } from "./route.ts";
import { Sidebar } from "./sidebar.tsx";
import { SignIn } from "./sign-in.tsx";

export function App(): ReactNode {
  const connection = useSyncExternalStore(watchConnection, currentConnection);
  return (
    <SWRConfig value={POLLING}>
      {connection === "signed-out" ? <SignIn /> : <Shell isDown={connection === "down"} />}
    </SWRConfig>
  );
}

function Shell({ isDown }: { isDown: boolean }): ReactNode {
  const { segments } = useRoute();
  const { data: me, error } = useMe();
  if (!me) {
    return (
      <main>
        <h1 className="unseen">Belay</h1>
        <NotLoaded error={error} />
      </main>
    );
  }
  // Choosing an expert changes the address of the new thread, which stays the same page.
  const [section = "new"] = segments;
  return (
    <div className="shell">
      <Sidebar me={me} />
      <main>
        {isDown && (
          <p className="outage" role="alert">
            <Icon name="spinner" /> Belay is not answering. Reconnecting…
          </p>
        )}
        <LateFailure />
        <ErrorBoundary key={section === "new" ? section : href(...segments)}>{pageAt(segments)}</ErrorBoundary>
      </main>
    </div>
  );
}

function pageAt([section = "new", name]: string[]): ReactNode {
  if (section === "new") return <NewThreadPage expert={name} />;
  if (section === "threads" && name) return <ThreadPage id={name} />;
  if (section === "inbox") return <InboxPage />;
  if (section === "incidents") return <IncidentsPage />;
  if (section === "triggers") return <TriggersPage />;
  if (section === "writes") return <WritesPage />;
  if (section === "experts") return name ? <ExpertPage name={name} /> : <ExpertsPage />;
  if (section === "servers") return <ServersPage />;
  if (section === "kpi") return <KpiPage />;
  return <ErrorPage title="Not found" reason="The console has no page at this address." />;
}

function ErrorPage({ title, reason }: { title: string; reason: string }): ReactNode {
  return (
    <Page title={title}>
      <Empty icon="alert" title={title}>
        <p>{reason}</p>
        <a href={href()}>Start a new thread</a>
      </Empty>
    </Page>
  );
}

/** Keeps a page that cannot be drawn from taking the others with it. */
class ErrorBoundary extends Component<{ children: ReactNode }, { reason?: string }> {
  override state: { reason?: string } = {};

  static getDerivedStateFromError(error: unknown): { reason: string } {
    return { reason: String(error) };
  }

  override render(): ReactNode {
    const { reason } = this.state;
    return reason ? <ErrorPage title="This page could not be shown" reason={reason} /> : this.props.children;
  }
}
