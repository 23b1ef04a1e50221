import { defineTool } from "belay";
import { scriptedModel } from "belay/testing";
import { sql } from "kysely";
import { expect, it, onTestFinished } from "vitest";
import type { LogEntry } from "../../src/core/log.ts";
import { sqlStore } from "../../src/store/sql-store.ts";
import { openSqlite } from "../../src/store/sqlite/open.ts";
import { calls, loop, say } from "../harness.ts";
import { projectFolder } from "../service.ts";

it("syncs the commits that a caller or a server relies on, and spares the disk the others", async () => {
  const engine = await openSqlite(`${projectFolder().dir}/belay.db`);
  const real = sqlStore(engine);
  onTestFinished(() => real.close());
  const synced: string[] = [];
  const append = async (thread: Parameters<typeof real.append>[0], entries: readonly LogEntry[]) => {
    await real.append(thread, entries);
    const { rows } = await sql<{ synchronous: number }>`pragma synchronous`.execute(engine.db);
    if (rows[0]?.synchronous === 2)
      synced.push(entries.map((entry) => `${entry.type} ${entry.name ?? ""}`.trim()).join());
  };
  const tools = [true, false].map((readOnly) =>
    defineTool({ name: readOnly ? "read" : "write", description: "", readOnly, run: () => "" }),
  );
  await loop(scriptedModel([calls("read"), calls("write"), "ok"]), tools, { store: { ...real, append } }).invoke(
    say("go"),
  );
  expect(synced).toEqual(["run.accepted", "tool.started write", "run.finished"]);
});
