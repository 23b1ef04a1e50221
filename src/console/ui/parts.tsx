import { type ReactNode, useEffect, useState } from "react";
import type { SWRResponse } from "swr";
import { ApiError } from "../api/client.ts";
import { formatRelative, sentence } from "./format.ts";
import { Icon, type IconName } from "./icon.tsx";

export type Tone = "good" | "warn" | "bad" | "plain";

export function Badge({ tone = "plain", children }: { tone?: Tone; children: ReactNode }): ReactNode {
  return <span className={`badge ${tone}`}>{children}</span>;
}

const NOTICE_ICONS = { good: "check", warn: "alert", bad: "alert", plain: "void" } as const;

export function Notice({ tone, title, children }: { tone: Tone; title?: string; children?: ReactNode }): ReactNode {
  return (
    <div className={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <Icon name={NOTICE_ICONS[tone]} />
      <div>
        {title && <strong>{title}</strong>}
        {children && <div>{children}</div>}
      </div>
    </div>
  );
}

/** Nothing, unless there is an error. `title` says what did not happen. */
export function Failure({ title, error }: { title: string; error: unknown }): ReactNode {
  if (!error) return null;
  if (error instanceof ApiError && error.code === "unreachable") {
    return (
      <Notice tone="bad" title={error.message}>
        The request may or may not have arrived. It is safe to try again.
      </Notice>
    );
  }
  return (
    <Notice tone="bad" title={title}>
      {sentence(error instanceof Error ? error.message : String(error))}
    </Notice>
  );
}

export function Empty({ icon, title, children }: { icon: IconName; title: string; children: ReactNode }): ReactNode {
  return (
    <div className="empty">
      <Icon name={icon} />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

interface LoadedProps<T> {
  from: Pick<SWRResponse<T>, "data" | "error">;
  children(data: T): ReactNode;
}

/** A resource once it is here. What was read before an outage stays on the screen. */
export function Loaded<T>({ from: { data, error }, children }: LoadedProps<T>): ReactNode {
  const isGone = error instanceof ApiError && error.status === 404;
  if (data !== undefined && !isGone) return children(data);
  if (!error) {
    return (
      <div className="empty loading" role="status" aria-label="Loading">
        <Icon name="spinner" />
      </div>
    );
  }
  return (
    <Empty icon="alert" title={isGone ? "Not found" : "This could not be loaded"}>
      <p role="alert">{sentence(error.message)}</p>
      {isGone ? <a href="#/">Start a new thread</a> : <p>The page keeps trying, and will fill in by itself.</p>}
    </Empty>
  );
}

/** The time, as of at most `everyMs` ago. */
export function useNow(everyMs: number): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => tick((count) => count + 1), everyMs);
    return () => clearInterval(timer);
  }, [everyMs]);
  return Date.now();
}

export function Time({ at }: { at: string }): ReactNode {
  return (
    <time dateTime={at} title={new Date(at).toLocaleString()}>
      {formatRelative(at, useNow(20_000))}
    </time>
  );
}

/** A table that scrolls sideways if it is too wide. */
export function Table({ head, children }: { head: ReactNode; children: ReactNode }): ReactNode {
  return (
    <div className="table">
      <table>
        <thead>
          <tr>{head}</tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}
