import { createHash } from "node:crypto";

const MAX_LENGTH = 64;
const HASH_LENGTH = 8;

/** `<server>__<tool>`, in the characters that every provider takes. It may be too long, or clash. */
export function plainAlias(server: string, tool: string): string {
  return `${server}__${tool}`.replace(/[^a-zA-Z0-9_-]/gu, "_");
}

/**
 * Gives each tool its `name`. A hash marks a name that is too long, and every party to a clash, so that no name depends
 * on the order of loading, or passes from one tool to another.
 */
export function withAliases<T extends { server: string; remoteName: string }>(
  tools: readonly T[],
): (T & { name: string })[] {
  const uses = new Map<string, number>();
  const named = tools.map((tool) => ({ ...tool, name: plainAlias(tool.server, tool.remoteName) }));
  for (const { name } of named) uses.set(name, (uses.get(name) ?? 0) + 1);
  return named.map((tool) => {
    if (tool.name.length <= MAX_LENGTH && uses.get(tool.name) === 1) return tool;
    const hash = createHash("sha256")
      .update(JSON.stringify([tool.server, tool.remoteName]))
      .digest("hex");
    return { ...tool, name: `${tool.name.slice(0, MAX_LENGTH - HASH_LENGTH - 1)}_${hash.slice(0, HASH_LENGTH)}` };
  });
}
