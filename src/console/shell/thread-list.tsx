import type { ReactNode } from "react";
import useSWR from "swr";
import type { Identity } from "../../core/context.ts";
import type { ThreadSummary } from "../../core/thread.ts";
import { client } from "../api/client.ts";
import { useExpertSummary, usePages } from "../api/resources.ts";
import { tabState, useTabState } from "../api/tab-state.ts";
import { titleOf } from "../experts/avatar.tsx";
import { Badge, reveal, Time, type Tone } from "../ui/parts.tsx";
import { useDebounced } from "../ui/use-debounced.ts";
import { href, useRoute } from "./route.ts";

const VIEWS = ["All", "Mine", "Shared", "Waiting"] as const;
type View = (typeof VIEWS)[number];

export function ThreadList({ me }: { me: Identity }): ReactNode {
  const [typed, setTyped] = useTabState(tabState("thread search", ""));
  const [view, setView] = useTabState(tabState<View>("thread view", "All"));
  const q = useDebounced(typed.trim());
  const filter = { All: {}, Mine: { user: me.user }, Shared: { shared: "true" }, Waiting: { status: "interrupted" } }[
    view
  ];
  const { data: pages, error, size, setSize } = usePages("threads", client.threads.list, { ...filter, q });
  const isFiltered = view !== "All" || q !== "";
  const [section, id] = useRoute().segments;
  const openId = section === "threads" ? id : undefined;
  // A thread that is updated between two requests is on two pages.
  const byId = new Map(pages?.flatMap((page) => page.threads).map((thread) => [thread.id, thread]));
  // The open thread is listed even if it is older than the pages that have been read.
  const isMissing = pages && openId && !isFiltered && !byId.has(openId);
  const older = useSWR(isMissing ? ["summary", openId] : null, ([, id]) => client.threads.get(id));
  const threads = [...byId.values(), ...(older.data && !older.error ? [older.data] : [])];
  return (
    <nav className="threads" aria-label="Threads">
      <h2>Threads</h2>
      <input
        type="search"
        placeholder="Search for whole words"
        aria-label="Search threads"
        maxLength={1000}
        value={typed}
        onChange={(event) => setTyped(event.target.value)}
      />
      <div className="views">
        {VIEWS.map((name) => (
          <button
            key={name}
            type="button"
            className="quiet small"
            aria-pressed={name === view}
            onClick={() => setView(name)}
          >
            {name}
          </button>
        ))}
      </div>
      {error && <p className="muted">Threads could not be {pages ? "updated" : "loaded"}.</p>}
      {threads.map((thread) => (
        <ThreadLink key={thread.id} thread={thread} isOwn={thread.user === me.user} isOpen={thread.id === openId} />
      ))}
      {pages && threads.length === 0 && <p className="muted">{isFiltered ? "No thread matches." : "None yet."}</p>}
      {pages?.at(-1)?.nextCursor && (
        <button type="button" className="quiet" onClick={() => void setSize(size + 1)}>
          Show older threads
        </button>
      )}
    </nav>
  );
}

const STATUSES: Partial<Record<ThreadSummary["status"], [Tone, string]>> = {
  queued: ["good", "queued"],
  running: ["good", "running"],
  interrupted: ["warn", "waiting"],
  failed: ["bad", "failed"],
};

function ThreadLink({ thread, isOwn, isOpen }: { thread: ThreadSummary; isOwn: boolean; isOpen: boolean }): ReactNode {
  const status = STATUSES[thread.status] ?? (thread.incident === "firing" ? (["bad", "firing"] as const) : undefined);
  return (
    <a href={href("threads", thread.id)} aria-current={isOpen ? "page" : undefined} ref={isOpen ? reveal : undefined}>
      <span>
        <span title={thread.title}>{thread.title || "Untitled"}</span>
        <small>
          {titleOf(useExpertSummary(thread.expert))} · {!isOwn && `${thread.user} · `}
          {thread.shared && "shared · "}
          <Time at={thread.updatedAt} />
        </small>
      </span>
      {status && <Badge tone={status[0]}>{status[1]}</Badge>}
    </a>
  );
}
