import { isObject } from "../../util/json.ts";
import type { ConfigNode } from "../config-node.ts";

/** A server's entry as it stands in its file. */
export interface WrittenEntry {
  name: string;
  node: ConfigNode;
}

// Where clients keep their servers: most of them, VS Code and Fred, VS Code's settings.json and opencode 2, Codex, Zed.
const CONTAINERS = ["mcpServers", "servers", "mcp.servers", "mcp_servers", "context_servers"];
// opencode 1 and Goose keep theirs under keys where other clients have other settings.
const SHARED_CONTAINERS = ["mcp", "extensions"];
const ENDPOINTS = ["command", "cmd", "url", "uri", "serverUrl", "httpUrl", "builtin"];

/** The lists that switch servers on and off by name, in Gemini CLI, Claude Code and other clients. */
export const ALLOW_LISTS = ["mcp.allowed", "allowMCPServers"];
export const DENY_LISTS = [
  "mcp.excluded",
  "excludeMCPServers",
  "disabledMcpjsonServers",
  "disabledMcpServers",
  "disabledServers",
];

/** The entries of a file in any client's layout, or `undefined` if it has none of those layouts. */
export function findEntries(root: ConfigNode): WrittenEntry[] | undefined {
  const [own, shared] = [settingsAt(root, CONTAINERS), settingsAt(root, SHARED_CONTAINERS)];
  if ([...own, ...shared].some(({ value }) => typeof value === "object")) {
    // An entry with a type is a server even if its command or its address is misspelt.
    const isServer = ({ node }: WrittenEntry): boolean => isEntry(node) || typeof node.get("type").value === "string";
    return [...own.flatMap(entriesOf), ...shared.flatMap(entriesOf).filter(isServer)];
  }
  const bare = entriesOf(root).filter(({ name }) => name !== "inputs");
  const isEmpty = typeof root.value === "object" && bare.length === 0;
  return isEmpty || bare.some(({ node }) => isEntry(node)) ? bare : undefined;
}

/** What the file has at these dotted paths, except for a server that happens to have such a name. */
export function settingsAt(root: ConfigNode, paths: string[]): ConfigNode[] {
  return paths.map((path) => root.get(...path.split("."))).filter((node) => node.value !== undefined && !isEntry(node));
}

/** Whether an entry is one of Goose's `extensions`. */
export function isGooseExtension({ path }: ConfigNode): boolean {
  return path.length > 1 && String(path[0]).trim() === "extensions";
}

/** Whether an entry names a part of Goose itself, which no other program can run. */
export function isPartOfGoose(entry: ConfigNode): boolean {
  return isGooseExtension(entry) && /^(builtin|platform|frontend|inline_python)$/i.test(entry.get("type").text);
}

function entriesOf({ value, children }: ConfigNode): WrittenEntry[] {
  return children.map((node) => ({
    node,
    name: isObject(value) ? node.key : node.get("id").text || node.get("name").text,
  }));
}

function isEntry({ children }: ConfigNode): boolean {
  return children.some(({ key, value }) => ENDPOINTS.includes(key) && !isObject(value));
}
