import type { ReactNode } from "react";
import type { Identity } from "../../core/context.ts";
import { useFiring, useInbox, useMaySeeTriggers, useProblems, useServers } from "../api/resources.ts";
import { pageKey, signOut } from "../api/session.ts";
import logo from "../logo.svg";
import { troubleOf } from "../servers/trouble.ts";
import { counted } from "../ui/format.ts";
import { Icon, IconButton, type IconName } from "../ui/icon.tsx";
import { Badge } from "../ui/parts.tsx";
import { closeDrawer, Drawer } from "./drawer.tsx";
import { href, useRoute } from "./route.ts";
import { ThemeButton } from "./theme.tsx";
import { ThreadList } from "./thread-list.tsx";

export function Sidebar({ me }: { me: Identity }): ReactNode {
  const inbox = useInbox();
  const waiting = inbox.data?.interrupts.length ?? 0;
  const down = useServers().data?.servers.filter((server) => troubleOf(server)?.tone === "bad").length ?? 0;
  const firing = useFiring().data;
  const maySeeTriggers = useMaySeeTriggers();
  const problems = useProblems();
  const isBroken = problems.some(({ severity }) => severity === "error");
  return (
    <Drawer>
      <aside className="sidebar">
        <button type="button" className="skip" onClick={() => document.querySelector("h1")?.focus()}>
          Skip to the page
        </button>
        <div className="brand">
          <img src={logo} alt="" width={26} height={26} />
          Belay
          <IconButton icon="cross" label="Close the menu" className="close" onClick={closeDrawer} />
        </div>
        <nav aria-label="Pages">
          <PageLink section="new" icon="plus" label="New thread" />
          <PageLink section="inbox" icon="inbox" label="Inbox">
            {inbox.error ? (
              <Badge>unknown</Badge>
            ) : (
              waiting > 0 && <Badge tone="warn">{`${waiting}${inbox.data?.nextCursor ? "+" : ""}`}</Badge>
            )}
          </PageLink>
          <PageLink section="incidents" icon="bell" label="Incidents">
            {firing && firing.threads.length > 0 && (
              <Badge tone="bad">{`${firing.threads.length}${firing.nextCursor ? "+" : ""} firing`}</Badge>
            )}
          </PageLink>
          <PageLink section="writes" icon="pen" label="Writes" />
          <PageLink section="experts" icon="experts" label="Experts">
            {problems.length > 0 && (
              <Badge tone={isBroken ? "bad" : "warn"}>{counted(problems.length, "problem")}</Badge>
            )}
          </PageLink>
          <PageLink section="servers" icon="servers" label="Servers">
            {down > 0 && <Badge tone="bad">{down} down</Badge>}
          </PageLink>
          {maySeeTriggers && <PageLink section="triggers" icon="bolt" label="Triggers" />}
          <PageLink section="kpi" icon="chart" label="KPIs" />
        </nav>
        <ThreadList me={me} />
        <footer>
          <span className="me" title={`Roles: ${me.roles.join(", ") || "none"}`}>
            {me.user}
            {me.tenant !== me.user && <span className="muted"> · {me.tenant}</span>}
          </span>
          <ThemeButton />
          {pageKey && <IconButton icon="leave" label="Sign out" onClick={signOut} />}
        </footer>
      </aside>
    </Drawer>
  );
}

function PageLink(props: { section: string; icon: IconName; label: string; children?: ReactNode }): ReactNode {
  const [current = "new"] = useRoute().segments;
  return (
    <a href={href(props.section)} aria-current={current === props.section ? "page" : undefined}>
      <Icon name={props.icon} />
      <span>{props.label}</span>
      {props.children}
    </a>
  );
}
