import { type ComponentProps, createElement, Fragment, type ReactNode, useEffect, useState } from "react";
import type { SWRResponse } from "swr";
import { ApiError } from "../../client.ts";
import { isTransient } from "../api/client.ts";
import { formatRelative, sentence } from "./format.ts";
import { Icon, IconButton, type IconName } from "./icon.tsx";

export type Tone = "good" | "warn" | "bad" | "plain";

export function Badge({ tone = "plain", children }: { tone?: Tone; children: ReactNode }): ReactNode {
  return <span className={`badge ${tone}`}>{children}</span>;
}

/** A check box or a radio button, with its label. */
export function Checkable({ label, ...props }: ComponentProps<"input"> & { label: string }): ReactNode {
  return (
    <label className="choice">
      <input {...props} /> {label}
    </label>
  );
}

const NOTICE_ICONS = { good: "check", warn: "alert", bad: "alert", plain: "void" } as const;

interface NoticeProps {
  tone: Tone;
  title?: string;
  /** Set for the result of something that the person has just done. The notice then scrolls itself into view. */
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
      {onDismiss && <IconButton icon="cross" label="Dismiss" className="small dismiss" onClick={onDismiss} />}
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

/** A section that the person can open. Its children are rendered only while it is open. */
export function Disclosure({ label, children }: { label: string; children: ReactNode }): ReactNode {
  const [isOpen, setOpen] = useState(false);
  return (
    <details className="disclosure" onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <Icon name="chevron" /> {label}
      </summary>
      {isOpen && children}
    </details>
  );
}

interface LoadedProps<T> {
  from: Pick<SWRResponse<T>, "data" | "error">;
  children(data: T): ReactNode;
}

/** Shows a resource once it has loaded. What was read before an outage stays on the screen, and is marked as out of date. */
export function Loaded<T>({ from: { data, error }, children }: LoadedProps<T>): ReactNode {
  if (data === undefined || (error && !isTransient(error))) return <NotLoaded error={error} />;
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

/** Gives the present time, and renders the component again every `everyMs`. */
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

/** Props that let the keyboard reach an element that scrolls. */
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

/** Renders items that have no id, with their indexes as keys. */
export function mapByIndex<T>(items: readonly T[], show: (item: T, index: number) => ReactNode): ReactNode {
  return items.map((item, key) => createElement(Fragment, { key }, show(item, key)));
}
