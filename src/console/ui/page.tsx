import { type ReactNode, useEffect, useRef } from "react";
import { useInbox } from "../api/resources.ts";
import { Icon } from "./icon.tsx";

interface PageProps {
  title: string;
  actions?: ReactNode;
  /** The children fill the page and scroll by themselves. */
  isBare?: boolean;
  children: ReactNode;
}

export function Page({ title, actions, isBare, children }: PageProps): ReactNode {
  const waiting = useInbox().data?.interrupts.length ?? 0;
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${waiting > 0 ? `(${waiting}) ` : ""}${title} · Belay`;
  }, [title, waiting]);
  useEffect(() => {
    // After following a link, the keyboard goes on from the new page, unless that has taken the focus itself.
    if (!document.activeElement?.closest("main")) heading.current?.focus();
  }, []);
  return (
    <>
      <header className="page-head">
        <button type="button" className="quiet menu" popoverTarget="sidebar" aria-label="Menu">
          <Icon name="menu" />
          {waiting > 0 && <span className="dot warn" />}
        </button>
        <h1 ref={heading} tabIndex={-1} title={title}>
          {title}
        </h1>
        {actions}
      </header>
      {isBare ? (
        children
      ) : (
        <div className="scroll">
          <div className="column wide">{children}</div>
        </div>
      )}
    </>
  );
}
