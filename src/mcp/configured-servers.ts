import type { McpSettings } from "./runtime.ts";

/**
 * Those of `names` that the project has, for an expert that can do without the others. A server whose entry is broken
 * counts, so that answers list it as a gap. One that is switched off does not.
 */
export function configuredServers({ pool, mcpServers }: McpSettings, names: readonly string[]): string[] {
  return names.filter((name) => {
    const entry = pool ? pool.entry(name) : mcpServers?.[name];
    return entry !== undefined && (!entry.disabled || entry.disabledReason !== undefined);
  });
}
