import { createElement, Fragment, type ReactNode, useEffect, useState } from "react";
import type { SWRResponse } from "swr";
import { ApiError, isPassing } from "../api/client.ts";
import { formatRelative, sentence } from "./format.ts";
import { Icon, type IconName } from "./icon.tsx";

export type Tone = "good" | "warn" | "bad" | "plain";

export function Badge({ tone = "plain", children }: { tone?: Tone; children: ReactNode }): ReactNode {
  return <span className={`badge ${tone}`}>{children}</span>;
}

const NOTICE_ICONS = { good: "check", warn: "alert", bad: "alert", plain: "void" } as const;

interface NoticeProps {
  tone: Tone;
  title?: string;
  /** It answers something that the person has just done, and so is scrolled into view when it appears. */
  isFeedback?: boolean;
  onDismiss?(): void;
  children?: ReactNode;
}

export function Notice({ tone, title, isFeedback, onDismiss, children }: NoticeProps): ReactNode {
  return (
    <div className={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"} ref={isFeedback ? reveal : undefined}>
      <Icon name={NOTICE_ICONS[tone]} />
      <div>
        {title && <strong>{title}</strong>}
        {children && <div>{children}</div>}
      </div>
      {onDismiss && (
        <button type="button" className="quiet small dismiss" aria-label="Dismiss" onClick={onDismiss}>
          <Icon name="cross" />
        </button>
      )}
    </div>
  );
}

/** A ref that scrolls its element into view, by as little as it takes. */
export function reveal(element: Element | null): void {
  element?.scrollIntoView({ block: "nearest" });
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

/** A resource once it is here. What was read before an outage stays on the screen, and is marked as out of date. */
export function Loaded<T>({ from: { data, error }, children }: LoadedProps<T>): ReactNode {
  if (data === undefined || (error && !isPassing(error))) return <NotLoaded error={error} />;
  return (
    <>
      {error && (
        <div className="banner">
          <Notice tone="warn">This could not be updated, and may be out of date. {sentence(error.message)}</Notice>
        </div>
      )}
      {children(data)}
    </>
  );
}

export function NotLoaded({ error }: { error: Error | undefined }): ReactNode {
  if (!error) {
    return (
      <div className="empty loading" role="status" aria-label="Loading">
        <Icon name="spinner" />
      </div>
    );
  }
  const isGone = error instanceof ApiError && error.status === 404;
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

/** For an element that scrolls, so that the keyboard can reach it. */
export const SCROLLABLE = { tabIndex: 0 };

/** A table that scrolls sideways if it is too wide. */
export function Table({ head, children }: { head: ReactNode; children: ReactNode }): ReactNode {
  return (
    <div className="table" {...SCROLLABLE}>
      <table>
        <thead>
          <tr>{head}</tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

/** For items that have no identity but their place. */
export function inOrder<T>(items: readonly T[], show: (item: T, index: number) => ReactNode): ReactNode {
  return items.map((item, key) => createElement(Fragment, { key }, show(item, key)));
}
