import { z } from "zod";
import type { JsonObject } from "../util/json.ts";
import { limit, MAX_RESULT_LENGTH } from "./tool.ts";

/** The rest of a result's length is for the fields beside the list. */
const ROOM = MAX_RESULT_LENGTH * 0.75;

export interface Paging {
  limit: number;
  offset: number;
}

/** The arguments that choose a part of a list. */
export function paging(byDefault: number): { limit: z.ZodDefault<z.ZodInt>; offset: z.ZodDefault<z.ZodInt> } {
  return { limit: limit(byDefault), offset: z.int().min(0).default(0).describe("How many to skip.") };
}

interface List<Item> {
  /** The key of the list in the result. */
  name: string;
  items: readonly Item[];
  /** How `items` are sorted, such as "highest first". */
  order: string;
  /** Called only for the items that are shown. */
  show?(item: Item): unknown;
}

/** As much of a list as was asked for and fits. If that is not all, `shown` says how it was chosen and how to go on. */
export function page<Item>({ name, items, order, show }: List<Item>, { limit: max, offset }: Paging): JsonObject {
  const rows: unknown[] = [];
  let room = ROOM;
  for (const item of items.slice(offset, offset + max)) {
    const row = show ? show(item) : item;
    room -= JSON.stringify(row).length + 1;
    if (room < 0 && rows.length > 0) break;
    rows.push(row);
  }
  const [total, end] = [items.length, offset + rows.length];
  if (rows.length === total) return { total, [name]: rows };
  const part =
    rows.length > 0 ? `${offset + 1} to ${end} of ${total}, ${order}.` : `None: offset is past all ${total}.`;
  return { total, shown: end < total ? `${part} For the next ones, pass offset=${end}.` : part, [name]: rows };
}
