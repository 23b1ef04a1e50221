import { type MouseEvent, type ReactNode, useState } from "react";
import type { Identity } from "../../core/context.ts";
import type { RunStatus } from "../../core/events.ts";
import type { ThreadSummary } from "../../core/store.ts";
import { useExpertSummary, useInbox, useServers, useThreads } from "../api/resources.ts";
import { storedKey } from "../api/storage.ts";
import { titleOf } from "../experts/avatar.tsx";
import logo from "../logo.svg";
import { Icon, type IconName } from "../ui/icon.tsx";
import { Badge, Time, type Tone } from "../ui/parts.tsx";
import { href, useRoute } from "./route.ts";
import { signOut } from "./sign-in.tsx";
import { ThemeButton } from "./theme.tsx";

/** On a narrow screen the sidebar is a popover, which has to make way for the page that was chosen. */
function closeDrawer(event: MouseEvent): void {
  event.currentTarget.closest<HTMLElement>(":popover-open")?.hidePopover();
}

export function Sidebar({ me }: { me: Identity }): ReactNode {
  const inbox = useInbox().data;
  const waiting = inbox?.interrupts.length ?? 0;
  const down = useServers().data?.servers.filter(({ state }) => state === "down").length ?? 0;
  return (
    <aside id="sidebar" popover="auto">
      <div className="brand">
        <img src={logo} alt="" width={26} height={26} />
        Belay
      </div>
      <nav aria-label="Pages">
        <PageLink section="new" icon="plus" label="New thread" />
        <PageLink section="inbox" icon="inbox" label="Inbox">
          {waiting > 0 && <Badge tone="warn">{`${waiting}${inbox?.nextCursor ? "+" : ""}`}</Badge>}
        </PageLink>
        <PageLink section="experts" icon="experts" label="Experts" />
        <PageLink section="servers" icon="servers" label="Servers">
          {down > 0 && <Badge tone="bad">{down} down</Badge>}
        </PageLink>
        <PageLink section="kpi" icon="chart" label="KPIs" />
      </nav>
      <Threads me={me} />
      <footer>
        <span className="me" title={`Roles: ${me.roles.join(", ") || "none"}`}>
          {me.user}
          {me.tenant !== me.user && <span className="muted"> · {me.tenant}</span>}
        </span>
        <ThemeButton />
        {storedKey() && (
          <button type="button" className="quiet" aria-label="Sign out" title="Sign out" onClick={signOut}>
            <Icon name="leave" />
          </button>
        )}
      </footer>
    </aside>
  );
}

function PageLink(props: { section: string; icon: IconName; label: string; children?: ReactNode }): ReactNode {
  const [current = "new"] = useRoute();
  return (
    <a href={href(props.section)} aria-current={current === props.section ? "page" : undefined} onClick={closeDrawer}>
      <Icon name={props.icon} />
      <span>{props.label}</span>
      {props.children}
    </a>
  );
}

function Threads({ me }: { me: Identity }): ReactNode {
  const { data: pages, error, size, setSize } = useThreads();
  const [filter, setFilter] = useState("");
  // A thread that is updated between two requests is on two pages.
  const threads = [...new Map(pages?.flatMap((page) => page.threads).map((thread) => [thread.id, thread])).values()];
  const shown = threads.filter(({ title, expert, user }) =>
    `${title} ${expert} ${user}`.toLowerCase().includes(filter.trim().toLowerCase()),
  );
  const whyNone = !pages ? error && "Threads could not be loaded." : filter ? "None of these match." : "None yet.";
  return (
    <nav className="threads" aria-label="Threads">
      <h2>Threads</h2>
      {(threads.length > 8 || filter) && (
        <input
          type="search"
          placeholder="Filter"
          aria-label="Filter threads"
          value={filter}
          onChange={(event) => setFilter(event.target.value)}
        />
      )}
      {shown.map((thread) => (
        <ThreadLink key={thread.id} thread={thread} isOwn={thread.user === me.user} />
      ))}
      {shown.length === 0 && <p className="muted">{whyNone}</p>}
      {pages?.at(-1)?.nextCursor && (
        <button type="button" className="quiet" onClick={() => void setSize(size + 1)}>
          Show older threads
        </button>
      )}
    </nav>
  );
}

const STATUSES: Partial<Record<RunStatus, [Tone, string]>> = {
  queued: ["good", "queued"],
  running: ["good", "running"],
  interrupted: ["warn", "waiting"],
  failed: ["bad", "failed"],
};

function ThreadLink({ thread, isOwn }: { thread: ThreadSummary; isOwn: boolean }): ReactNode {
  const [section, id] = useRoute();
  const status = STATUSES[thread.status];
  const isCurrent = section === "threads" && id === thread.id;
  return (
    <a href={href("threads", thread.id)} aria-current={isCurrent ? "page" : undefined} onClick={closeDrawer}>
      <span>
        <span title={thread.title}>{thread.title || "Untitled"}</span>
        <small>
          {titleOf(useExpertSummary(thread.expert))} · {!isOwn && `${thread.user} · `}
          <Time at={thread.updatedAt} />
        </small>
      </span>
      {status && <Badge tone={status[0]}>{status[1]}</Badge>}
    </a>
  );
}
