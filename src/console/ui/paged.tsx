import type { ReactNode } from "react";
import type { SWRInfiniteResponse } from "swr/infinite";
import { Loaded } from "./parts.tsx";

interface PagedProps<Page, Item> {
  from: SWRInfiniteResponse<Page>;
  itemsOf(page: Page): Item[];
  /** What the items are called, in the plural. */
  noun: string;
  /** Shown if there are none. */
  empty: ReactNode;
  children(items: Item[]): ReactNode;
}

/** Shows a list from `usePages`, and a button that reads its next page. */
export function Paged<Page extends { nextCursor?: string }, Item extends { id: string }>(
  props: PagedProps<Page, Item>,
): ReactNode {
  const { from, itemsOf, noun, empty, children } = props;
  return (
    <Loaded from={from}>
      {(pages) => {
        // A new item pushes the others down between two requests, so one can be on two pages.
        const items = [...new Map(pages.flatMap(itemsOf).map((item) => [item.id, item])).values()];
        return (
          <>
            {items.length > 0 ? children(items) : empty}
            {pages.at(-1)?.nextCursor && (
              <button type="button" className="quiet" onClick={() => void from.setSize(from.size + 1)}>
                Show older {noun}
              </button>
            )}
          </>
        );
      }}
    </Loaded>
  );
}
