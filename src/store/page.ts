import type { z } from "zod";
import { badField } from "../core/errors.ts";
import type { Page } from "../core/page.ts";

/** The sort key of the last row of the page before. Unlike an offset, it stays right when rows come and go. */
export function parseCursor<Key>(cursor: string, shape: z.ZodType<Key>): Key {
  try {
    return shape.parse(JSON.parse(Buffer.from(cursor, "base64url").toString()));
  } catch {
    throw badField("cursor", "this is not the nextCursor of a page of this list. Leave it out to start from the top.");
  }
}

/** A page from a query for `limit + 1` rows: the extra one only shows that there are more. */
export function toPage<Row>(rows: Row[], limit: number, keyOf: (row: Row) => unknown[]): Page<Row> {
  const items = rows.slice(0, limit);
  const last = items.at(-1);
  if (rows.length <= limit || !last) return { items };
  return { items, nextCursor: Buffer.from(JSON.stringify(keyOf(last))).toString("base64url") };
}
