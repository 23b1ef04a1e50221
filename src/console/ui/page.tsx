import { type ReactNode, useEffect, useRef } from "react";
import { useInbox } from "../api/resources.ts";
import { openDrawer } from "../shell/drawer.tsx";
import { IconButton } from "./icon.tsx";
import { SCROLLABLE } from "./parts.tsx";

interface PageProps {
  title: string;
  actions?: ReactNode;
  /** The children fill the page and scroll by themselves. */
  isBare?: boolean;
  children: ReactNode;
}

/** By address, how far each page was scrolled when it was left. */
const scrollPositions = new Map<string, number>();

function keepScrollPosition(scroller: HTMLElement | null): (() => void) | undefined {
  if (!scroller) return undefined;
  const address = location.hash;
  scroller.scrollTop = scrollPositions.get(address) ?? 0;
  return () => void scrollPositions.set(address, scroller.scrollTop);
}

export function Page({ title, actions, isBare, children }: PageProps): ReactNode {
  const waiting = useInbox().data?.interrupts.length ?? 0;
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    // After a link has been followed, the focus moves to the heading, unless the new page has already taken it.
    if (!document.activeElement?.closest("main")) heading.current?.focus();
  }, []);
  return (
    <>
      <title>{`${waiting > 0 ? `(${waiting}) ` : ""}${title} · Belay`}</title>
      <header className="page-head">
        <IconButton icon="menu" label="Menu" className="menu" aria-haspopup="dialog" onClick={openDrawer}>
          {waiting > 0 && <span className="dot warn" />}
        </IconButton>
        <h1 ref={heading} tabIndex={-1} title={title}>
          {title}
        </h1>
        {actions}
      </header>
      {isBare ? (
        children
      ) : (
        <div className="scroll" ref={keepScrollPosition} {...SCROLLABLE}>
          <div className="column wide">{children}</div>
        </div>
      )}
    </>
  );
}
