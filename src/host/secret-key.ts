import { randomBytes } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Project } from "../config/project.ts";
import { BelayError, messageOf } from "../core/errors.ts";
import { locateStore } from "../store/open-store.ts";

/** The key for what must stay readable after a restart. A project on SQLite that has no `secretKey` gets a key file. */
export function lastingKeyOf({ dir, config }: Project): string {
  if (config.secretKey) return config.secretKey;
  const file = join(dir, ".belay", "secret-key");
  // Replicas do not share a folder, and a PostgreSQL database is likely to outlive the one that it is used from.
  if (config.temporal || (!existsSync(file) && "url" in locateStore(config.database))) {
    throw new BelayError(
      "invalid_config",
      "sign-ins to MCP servers are stored encrypted, and on PostgreSQL that needs BELAY_SECRET_KEY. Set it, and restart Belay",
    );
  }
  try {
    if (!existsSync(file)) create(file);
    const key = readFileSync(file, "utf8").trim();
    if (!key) throw new Error("it is empty");
    return key;
  } catch (cause) {
    const message = `the key file ${file} cannot be used (${messageOf(cause)}). Set BELAY_SECRET_KEY in its place`;
    throw new BelayError("invalid_config", message, { cause });
  }
}

/** The file appears whole or not at all. */
function create(file: string): void {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  writeFileSync(`${file}.new`, `${randomBytes(32).toString("base64url")}\n`, { mode: 0o600, flush: true });
  renameSync(`${file}.new`, file);
}
