import { head } from "../../util/text.ts";

const QUERY_CHARS = 2000;

const COMMON = new Set(
  "a an and are as at be by can do does for from how i if in is it me my of on or our should that the this to was we what when where which who why with you".split(
    " ",
  ),
);

// Scripts that put no spaces between words are taken a character at a time.
const BETWEEN_WORDS =
  /[^\p{L}\p{N}\p{M}]+|(?=[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}])|(?<=[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}])/u;

/** Gives the items that share words with a query, best first. */
type KeywordSearch<Item> = (query: string) => Item[];

/** A BM25 index that ignores case, accents and common English endings. A title counts double. */
export async function indexByKeyword<Item>(
  items: readonly Item[],
  fieldsOf: (item: Item) => { title: string; text: string },
): Promise<KeywordSearch<Item>> {
  const { default: Index } = await import("minisearch");
  const index = new Index({
    fields: ["title", "text"],
    tokenize: (text) => text.split(BETWEEN_WORDS),
    processTerm: stem,
  });
  await index.addAllAsync(
    items.map((item, id) => ({ id, ...fieldsOf(item) })),
    { chunkSize: 50 },
  );
  return (query) =>
    index
      .search(head(query, QUERY_CHARS), { boost: { title: 2 }, prefix: (term) => term.length > 3 })
      .flatMap(({ id }) => items[id] ?? []);
}

function stem(word: string): string | undefined {
  const plain = head(word, 64)
    .toLowerCase()
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "");
  return COMMON.has(plain) ? undefined : plain.replace(/(?<=[a-z]{3})(ing|ed|es|e|(?<!s)s)$/, "");
}
