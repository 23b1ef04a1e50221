import type { FactOf } from "../core/log.ts";
import type { OfferedTool } from "../core/requests.ts";
import { decodeJson, encodeJson } from "../util/json-text.ts";
import { type Db, execute, insert, prepared } from "./query.ts";

// Nearly all threads of an expert have the same tools, so each list is stored once for its tenant.

const selectHash = prepared((db, key: { tenant: string; hash: string }) =>
  db.selectFrom("tool_lists").select("hash").where("tenant", "=", key.tenant).where("hash", "=", key.hash),
);

export async function addToolList(tx: Db, tenant: string, { toolsHash: hash, tools }: FactOf<"setup">): Promise<void> {
  if (!tools || (await selectHash(tx, { tenant, hash })).rows.length > 0) return;
  await insert(tx, "tool_lists", { tenant, hash, tools: encodeJson(tools) }, { orSkip: true });
}

export async function findToolList(db: Db, tenant: string, hash: string): Promise<OfferedTool[] | undefined> {
  const query = db.selectFrom("tool_lists").select("tools").where("tenant", "=", tenant).where("hash", "=", hash);
  const [row] = (await execute(db, query)).rows;
  return row && (decodeJson(row.tools) as OfferedTool[]);
}
