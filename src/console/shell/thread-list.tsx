import type { ReactNode } from "react";
import useSWR from "swr";
import type { Identity } from "../../core/context.ts";
import type { RunStatus } from "../../core/events.ts";
import type { ThreadSummary } from "../../core/store.ts";
import { path } from "../api/client.ts";
import { useExpertSummary, useThreads } from "../api/resources.ts";
import { tabState, useTabState } from "../api/tab-state.ts";
import { titleOf } from "../experts/avatar.tsx";
import { Badge, reveal, Time, type Tone } from "../ui/parts.tsx";
import { href, useRoute } from "./route.ts";

export function ThreadList({ me }: { me: Identity }): ReactNode {
  const { data: pages, error, size, setSize } = useThreads();
  const [filter, setFilter] = useTabState(tabState("thread filter", ""));
  const [section, id] = useRoute().segments;
  const openId = section === "threads" ? id : undefined;
  // A thread that is updated between two requests is on two pages.
  const byId = new Map(pages?.flatMap((page) => page.threads).map((thread) => [thread.id, thread]));
  // The open thread is listed even if it is older than the pages that have been read.
  const older = useSWR<ThreadSummary>(pages && openId && !byId.has(openId) ? path`/threads/${openId}` : null);
  const threads = [...byId.values(), ...(older.data && !older.error ? [older.data] : [])];
  const shown = threads.filter(({ title, expert, user }) =>
    `${title} ${expert} ${user}`.toLowerCase().includes(filter.trim().toLowerCase()),
  );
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
      {error && <p className="muted">Threads could not be {pages ? "updated" : "loaded"}.</p>}
      {shown.map((thread) => (
        <ThreadLink key={thread.id} thread={thread} isOwn={thread.user === me.user} isOpen={thread.id === openId} />
      ))}
      {pages && shown.length === 0 && <p className="muted">{filter ? "None of these match." : "None yet."}</p>}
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

function ThreadLink({ thread, isOwn, isOpen }: { thread: ThreadSummary; isOwn: boolean; isOpen: boolean }): ReactNode {
  const status = STATUSES[thread.status];
  return (
    <a href={href("threads", thread.id)} aria-current={isOpen ? "page" : undefined} ref={isOpen ? reveal : undefined}>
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
