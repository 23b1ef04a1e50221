import { type ReactNode, type Ref, useEffect, useImperativeHandle, useRef, useState } from "react";
import { Icon } from "../ui/icon.tsx";
import { SCROLLABLE } from "../ui/parts.tsx";

export interface TranscriptHandle {
  goToEnd(): void;
  /** Scrolls up (-1) or down (1) by most of a screen. */
  page(direction: number): void;
}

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
      if (outer.scrollTop !== place.top)
        place.isFollowing = isNearEnd(outer) || (place.isFollowing && outer.scrollTop > place.top);
      place.top = outer.scrollTop;
    };
    const update = (): void => {
      noteScroll();
      if (place.isFollowing) outer.scrollTo({ top: outer.scrollHeight });
      place.top = outer.scrollTop;
      setAtEnd(isNearEnd(outer));
    };
    const onClick = ({ target }: Event): void => {
      if (target instanceof Element && target.closest("details:not([open]) > summary, details button"))
        place.isFollowing = false;
    };
    // Following at each change, before the next frame, keeps what is at the end from ever being seen to move.
    const changed = new MutationObserver(update);
    changed.observe(outer, { subtree: true, childList: true, characterData: true });
    const resized = new ResizeObserver(update);
    for (const element of [outer, ...outer.children]) resized.observe(element);
    const leave = new AbortController();
    outer.addEventListener(
      "scroll",
      () => {
        noteScroll();
        setAtEnd(isNearEnd(outer));
      },
      { signal: leave.signal },
    );
    outer.addEventListener("click", onClick, { signal: leave.signal });
    return () => {
      changed.disconnect();
      resized.disconnect();
      leave.abort();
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
      {!isAtEnd && (
        <button type="button" className="to-end" aria-label="Go to the latest" onClick={goToEnd}>
          <Icon name="down" />
        </button>
      )}
    </div>
  );
}

function isNearEnd({ scrollHeight, scrollTop, clientHeight }: HTMLElement): boolean {
  return scrollHeight - scrollTop - clientHeight < 8;
}
