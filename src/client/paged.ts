/** Await it for one page, or use `for await` to go through the items of that page and of all later ones. */
export type Paged<Page, Item> = Promise<Page> & AsyncIterable<Item>;

/** `read` gets the cursor to put in place of the caller's own, which for the first page is none. */
export function paged<Page extends { nextCursor?: string }, Item>(
  read: (next: { cursor?: string }) => Promise<Page>,
  itemsOf: (page: Page) => Item[],
): Paged<Page, Item> {
  const first = read({});
  async function* items(): AsyncGenerator<Item> {
    for (let page = await first; ; page = await read({ cursor: page.nextCursor })) {
      yield* itemsOf(page);
      if (page.nextCursor === undefined) return;
    }
  }
  return Object.assign(first, { [Symbol.asyncIterator]: items });
}
