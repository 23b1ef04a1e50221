import type { Requests } from "../client.ts";
import type { Sharing } from "../core/thread.ts";
import type { Write } from "../core/writes.ts";
import { encodeJson } from "../util/json-text.ts";
import type { ServiceFlags } from "./client.ts";
import { connect } from "./connect.ts";
import { printFile } from "./print-file.ts";
import { aside, oneLine, out, type Part } from "./terminal.ts";

type Flags = ServiceFlags & { json?: boolean };

/** `belay threads`. */
export async function listThreads(
  words: string[],
  { dir, url, json, ...filters }: Flags & Requests["ThreadsQuery"],
): Promise<void> {
  const client = await connect({ dir, url });
  const page = await client.threads.list({ ...filters, q: words.join(" ") || undefined });
  if (json) return out.json(page);
  const rows = page.threads.map(({ id, updatedAt, status, user, shared, title }) => [
    id,
    updatedAt,
    status,
    user,
    describeSharing(shared),
    oneLine(title, 80),
  ]);
  printPage(["THREAD", "UPDATED", "STATUS", "OWNER", "SHARED WITH", "TITLE"], rows, page.nextCursor, "threads");
}

/** `belay cancel`. */
export async function cancel(threadId: string, flags: Flags & { run?: string }): Promise<void> {
  const reply = await (await connect(flags)).threads.cancel(threadId, { runId: flags.run });
  if (flags.json) return out.json(reply);
  out.line(reply.cancelled ? `Cancelled ${reply.runId}.` : "There was no open run to cancel.");
  for (const { outcome, reason } of reply.gaps ?? []) if (outcome === "unknown") out.line(["yellow", oneLine(reason)]);
}

/** `belay writes`. */
export async function listWrites({
  dir,
  url,
  json,
  csv,
  ...filters
}: Flags & { csv?: boolean } & Requests["WritesQuery"]): Promise<void> {
  const client = await connect({ dir, url });
  if (csv) return printFile(await client.writes.csv(filters));
  const page = await client.writes.list(filters);
  if (json) return out.json(page);
  const rows = page.writes.map((write) => [
    write.id,
    write.startedAt,
    describeOutcome(write),
    write.user,
    write.approvedBy.join(", ") || "-",
    oneLine(`${write.name} ${encodeJson(write.arguments)}`, 100),
  ]);
  printPage(["WRITE", "STARTED", "OUTCOME", "ASKED BY", "APPROVED BY", "CALL"], rows, page.nextCursor, "writes");
}

function printPage(head: string[], rows: string[][], nextCursor: string | undefined, what: string): void {
  if (rows.length === 0) out.line(`No ${what} were found.`);
  else out.table([head.map((name): Part => ["dim", name]), ...rows]);
  if (nextCursor) aside.line(["dim", `For older ones, add --cursor ${nextCursor}`]);
}

function describeSharing(shared: Sharing): string {
  return shared === true ? "everyone" : shared === false ? "-" : shared.join(", ");
}

function describeOutcome({ outcome, settled }: Write): string {
  return settled ? `${outcome}: ${settled.happened ? "happened" : "did not happen"}, says ${settled.by}` : outcome;
}
