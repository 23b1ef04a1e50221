import type { ServerResponse } from "node:http";
import { setImmediate as nextTurn } from "node:timers/promises";
import { stringify } from "csv-stringify/sync";
import type { Page, PageQuery } from "../core/page.ts";
import type { Write } from "../core/writes.ts";
import { encodeJson } from "../util/json-text.ts";
import { drained } from "./send.ts";

const COLUMNS = [
  ...["id", "startedAt", "user", "approvedBy", "expert", "server", "name", "arguments", "outcome"],
  ...["settled.happened", "settled.by", "settled.at", "settled.note", "threadId", "runId", "callId"],
];

/** A spreadsheet would run a cell that begins like a formula, so such a cell gets an apostrophe before it. */
function toCsv(writes: Write[], isStart: boolean): string {
  const rows = writes.map((write) => ({
    ...write,
    approvedBy: write.approvedBy.join(", "),
    arguments: encodeJson(write.arguments),
  }));
  // Without the byte order mark, Excel does not read the file as UTF-8.
  const start = { header: isStart, bom: isStart };
  const cells = { escape_formulas: true, quoted_string: true, cast: { boolean: String } };
  return stringify(rows, { columns: COLUMNS, record_delimiter: "windows", ...start, ...cells });
}

/** Streams the writes a page at a time. With `onePage` it stops after the first, and gives the cursor in a header. */
export async function sendWritesAsCsv(
  res: ServerResponse,
  list: (next?: PageQuery) => Promise<Page<Write>>,
  onePage: boolean,
): Promise<undefined> {
  let page = await list();
  res.writeHead(200, {
    "content-type": "text/csv; charset=utf-8",
    "content-disposition": 'attachment; filename="writes.csv"',
    ...(onePage && page.nextCursor && { "x-next-cursor": page.nextCursor }),
  });
  res.write(toCsv(page.items, true));
  while (!onePage && page.nextCursor !== undefined && !res.destroyed) {
    await drained(res);
    // SQLite answers at once, so without this a long file would keep every other request waiting.
    await nextTurn();
    page = await list({ limit: 500, cursor: page.nextCursor });
    res.write(toCsv(page.items, false));
  }
  res.end();
}
