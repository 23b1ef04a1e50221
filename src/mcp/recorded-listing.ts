import { silentLogger } from "../core/logger.ts";
import type { OfferedTool } from "../core/requests.ts";
import { ToolListing } from "./listing.ts";
import { plainAlias } from "./names.ts";
import type { ServerEntry } from "./settings.ts";

/** The listing of a server that offers these recorded tools. Today's entry still says which are left out or need approval. */
export function recordedListing(server: string, entry: ServerEntry = {}, tools: readonly OfferedTool[]): ToolListing {
  const listing = tools.map(({ name, remoteName, description, parameters, readOnly, approval }) => ({
    name: remoteName ?? name.slice(plainAlias(server, "").length),
    description,
    inputSchema: parameters,
    annotations: { readOnlyHint: readOnly, destructiveHint: approval !== "never" },
  }));
  // The entry's patterns may use the server's own names, which a made-up tool lacks.
  const filter = tools.every(({ remoteName }) => remoteName) ? entry.tools : undefined;
  // Injected parameters are gone from a recorded schema, so no tool may be withheld for lacking one.
  const source = { server, entry: { ...entry, tools: filter, injectRequired: false }, log: silentLogger };
  const instructions = tools.find((tool) => tool.serverInstructions)?.serverInstructions;
  return new ToolListing(source, listing, { instructions });
}
