import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { fingerprint } from "../../util/json.ts";
import { type ProjectSettings, projectPath, variable, word } from "../options.ts";
import { Folder } from "./folder.ts";

export const workspaceOptions = z.strictObject({
  workspace: word.optional().describe("Holds a folder for each tenant. Default: AGENT_WORKSPACE, or .belay/workspace."),
  shared: z.boolean().default(false).describe("Gives all tenants the workspace itself."),
});

/** Where the file tools and the shell work: one folder for each tenant. */
export class Workspace {
  readonly root: string;
  readonly #shared: boolean;

  constructor(settings: ProjectSettings, { workspace, shared }: z.output<typeof workspaceOptions>) {
    this.root = projectPath(settings, workspace ?? variable(settings, "AGENT_WORKSPACE") ?? ".belay/workspace");
    this.#shared = shared;
  }

  /** Made at first use. */
  async of({ tenant }: { tenant: string }): Promise<Folder> {
    const path = this.#shared ? this.root : join(this.root, folderName(tenant));
    await mkdir(path, { recursive: true });
    return Folder.at(path);
  }
}

/** Two tenants never get the same name, even on a disk that ignores case: only a changed name has a dot. */
function folderName(tenant: string): string {
  if (/^[a-z0-9][a-z0-9_-]{0,63}$/.test(tenant)) return tenant;
  const legible = tenant.slice(0, 32).replace(/[^a-zA-Z0-9-]/g, "_");
  return `${legible || "_"}.${Buffer.from(fingerprint(tenant), "base64url").toString("hex")}`;
}
