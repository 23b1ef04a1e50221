import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Project } from "../config/project.ts";
import { BelayError } from "../core/errors.ts";
import { fingerprint } from "../util/json.ts";

function fileOf({ dir, config }: Project): string {
  return join(dir, ".belay", `service-${fingerprint(config.database)}`);
}

/** Notes where the service that holds the project's database listens. Gives the means to take that back. */
export function recordAddress(project: Project, url: string): () => void {
  const file = fileOf(project);
  const local = url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:");
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writeFileSync(file, `${process.pid} ${local}\n`, { mode: 0o600 });
    return () => rmSync(file, { force: true });
  } catch {
    // In a read-only project, `belay chat` has to be given --url.
    return () => {};
  }
}

/** The address that a service has recorded, unless its process has ended since. */
export function recordedAddress(project: Project): string | undefined {
  try {
    const [pid, url] = readFileSync(fileOf(project), "utf8").trim().split(" ");
    process.kill(Number(pid), 0);
    return url;
  } catch {
    return undefined;
  }
}

/** The same, for a command that is of no use without a running service. */
export function runningAddress(project: Project): string {
  const address = recordedAddress(project);
  if (address) return address;
  throw new BelayError("not_found", "no service is running for this project; for another, give --url");
}
