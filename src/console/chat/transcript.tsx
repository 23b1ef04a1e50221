import { type ReactNode, type Ref, useEffect, useImperativeHandle, useRef, useState } from "react";
import { IconButton } from "../ui/icon.tsx";
import { SCROLLABLE } from "../ui/parts.tsx";

export interface TranscriptHandle {
  goToEnd(): void;
  /** Scrolls up (-1) or down (1) by most of a screen. */
  page(direction: number): void;
}

const OPENERS = "details:not([open]) > summary, details button";

/** Follows the end as text comes in, until the reader scrolls up or opens something. */
export function Transcript({ ref, children }: { ref: Ref<TranscriptHandle>; children: ReactNode }): ReactNode {
  const scroller = useRef<HTMLElement>(null);
  const position = useRef({ isFollowing: true, top: 0 });
  const [isAtEnd, setAtEnd] = useState(true);
  useEffect(() => {
    const outer = scroller.current;
    if (!outer) return;
    const { current: place } = position;
    const noteScroll = (): void => {
      const moved = outer.scrollTop - place.top;
      if (moved !== 0) place.isFollowing = isNearEnd(outer) || (place.isFollowing && moved > 0);
      place.top = outer.scrollTop;
      setAtEnd(isNearEnd(outer));
    };
    const follow = (): void => {
      noteScroll();
      if (place.isFollowing) outer.scrollTo({ top: outer.scrollHeight });
      noteScroll();
    };
    outer.onscroll = noteScroll;
    outer.onclick = ({ target }) => {
      if (target instanceof Element && target.closest(OPENERS)) place.isFollowing = false;
    };
    // A mutation is seen before the next frame, so whatever is at the end never appears to move.
    const changed = new MutationObserver(follow);
    changed.observe(outer, { subtree: true, childList: true, characterData: true });
    const resized = new ResizeObserver(follow);
    for (const element of [outer, ...outer.children]) resized.observe(element);
    return () => {
      changed.disconnect();
      resized.disconnect();
    };
  }, []);
  const goToEnd = (): void => {
    position.current.isFollowing = true;
    scroller.current?.scrollTo({ top: scroller.current.scrollHeight });
  };
  useImperativeHandle(ref, () => ({
    goToEnd,
    page: (direction) => scroller.current?.scrollBy({ top: direction * scroller.current.clientHeight * 0.85 }),
  }));
  return (
    <div className="transcript">
      <section className="scroll" aria-label="Conversation" ref={scroller} {...SCROLLABLE}>
        <div className="column">{children}</div>
      </section>
      {!isAtEnd && <IconButton icon="down" label="Go to the latest" className="to-end" onClick={goToEnd} />}
    </div>
  );
}

function isNearEnd({ scrollHeight, scrollTop, clientHeight }: HTMLElement): boolean {
  return scrollHeight - scrollTop - clientHeight < 8;
}
