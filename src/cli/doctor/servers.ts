import { type Identity, LOCAL_IDENTITY } from "../../core/context.ts";
import { type Logger, silentLogger } from "../../core/logger.ts";
import { isShared } from "../../mcp/access.ts";
import { Failure } from "../../mcp/failure.ts";
import type { McpPool } from "../../mcp/pool.ts";
import type { ServerEntry } from "../../mcp/settings.ts";
import { boundTools, callTool } from "../call-tool.ts";
import { connectTo } from "../inspect.ts";
import { counted, oneLine } from "../terminal.ts";
import { type Check, type Fixes, failure } from "./check.ts";

const FIXES: Fixes = [
  [/which is not set/, "Set the variable in the environment or in .env."],
  [/^mcp-config\//, "Correct that line."],
  [/could not be started/, 'Install the program, or correct "command" and "cwd" in its entry in mcp-config/.'],
  [/exited|closed its pipes/, 'Run its command by hand to see why it ends. It gets only the variables in its "env".'],
  [/token|credentials|HTTP 40[13]/, 'Check "auth" and "headers" in its entry in mcp-config/.'],
  [/OPENSEARCH_/, "Correct that variable in the environment or in .env."],
  [/wrong version number/, 'The server does not speak TLS: use http:// in its "url".'],
  [/certificate/i, "To trust a private authority, name its certificate file in NODE_EXTRA_CA_CERTS."],
  [/did not answer/, 'Check that it is an MCP server, and if it is slow to start, raise "connectTimeoutMs".'],
  [/unreachable/, 'Start the server, or correct "url" in its entry in mcp-config/.'],
  'Check its entry in mcp-config/: a "url" must be that of the MCP endpoint, which often ends in /mcp or /sse.',
];

/** The warnings of the MCP client that concern a server's tools, by their subject. */
const TOOL_FIXES: Record<string, string> = {
  problem: "Correct the tool's definition in the server.",
  patterns: 'Correct or remove them; "belay mcp tools" lists the names.',
  inject: 'Add the parameter to those tools, or leave them out with "tools.exclude".',
};

/** A logger that adds to `notes` what is found wrong with the servers' tools. */
export function noteTaker(notes: Map<string, Check>, server?: unknown): Logger {
  return {
    ...silentLogger,
    child: (fields) => noteTaker(notes, "server" in fields ? fields.server : server),
    warn(fields, message) {
      const fix = Object.entries(TOOL_FIXES).find(([key]) => key in fields)?.[1];
      const detail = `${message.replace("[MCP] ", "")}: ${Object.values(fields).join("; ")}`;
      if (server && fix) notes.set(`${server} ${detail}`, { status: "note", subject: `server ${server}`, detail, fix });
    },
  };
}

/** Each server, once for each set of credentials that it has. */
export async function checkServers(pool: McpPool): Promise<Check[]> {
  const checks = pool.names.flatMap((name) => {
    const entry = pool.entry(name) ?? {};
    const own = entry.disabled ? [] : Object.keys(entry.auth?.perTenant ?? {});
    const tenants = own.filter((tenant) => entry.tenants?.includes(tenant) ?? true);
    const other = entry.tenants ? entry.tenants.find((tenant) => !own.includes(tenant)) : LOCAL_IDENTITY.tenant;
    const as = (tenant: string): Identity => ({ ...LOCAL_IDENTITY, tenant, roles: entry.roles ?? [] });
    const hasCommon = tenants.length === 0 || (other !== undefined && isShared({ ...entry, isolate: undefined }));
    const check = async (caller: Identity, subject: string): Promise<Check[]> => {
      const result = await checkServer(pool, name, entry, caller, subject);
      return [result, ...(result.status === "ok" ? checkAnnotations(pool, name, caller, subject) : [])];
    };
    return [
      ...(hasCommon ? [check(as(other ?? ""), `server ${name}`)] : []),
      ...tenants.map((tenant) => check(as(tenant), `server ${name} for ${tenant}`)),
    ];
  });
  return (await Promise.all(checks)).flat();
}

/** Names the tools that ask for approval only because they do not say whether they change anything. */
function checkAnnotations(pool: McpPool, name: string, caller: Identity, subject: string): Check[] {
  const connection = pool.connectionFor(name, caller);
  const tools = connection instanceof Failure ? [] : (connection.listing?.tools ?? []);
  const unmarked = tools.filter(({ approval }) => approval?.note).map(({ remoteName }) => remoteName);
  if (unmarked.length === 0) return [];
  const detail = `these tools do not say whether they change anything, so each call needs approval: ${unmarked.join(", ")}`;
  const override = `"tools": { "overrides": { ${JSON.stringify(unmarked[0])}: { "readOnly": true } } }`;
  const fix = `For each one that only reads, add an override to the server's entry, such as ${override}`;
  return [{ status: "note", subject, detail: oneLine(detail, 1000), fix: oneLine(fix, 500) }];
}

async function checkServer(
  pool: McpPool,
  name: string,
  entry: ServerEntry,
  caller: Identity,
  subject: string,
): Promise<Check> {
  const note = (detail: string, fix?: string): Check => ({ status: "note", subject, detail, fix });
  const server = await connectTo(pool, name, caller);
  if (!server) return note("is open to nobody");
  const { state, reason = "", transport, protocolVersion, tools } = server;
  if (entry.disabled && !entry.disabledReason) return note("is disabled");
  if (state === "idle" && entry.auth?.type === "forward") return note("was not tried, as it takes each caller's token");
  if (state !== "connected") {
    const failed = failure(subject, reason, FIXES);
    // A bundled server is meant to be off until its variable is set.
    return entry.builtin && /which is not set/.test(reason) ? { ...failed, status: "note" } : failed;
  }
  if (tools.length === 0)
    return note("offers no tools", 'Check "tools.include", "tools.exclude" and "injectRequired".');
  const trouble = entry.builtin === "opensearch" && (await clusterTrouble(pool, name, caller));
  if (trouble) return failure(subject, trouble, ["Check OPENSEARCH_URL, its credentials and its CA file."]);
  const names = oneLine(tools.map(({ remoteName }) => remoteName).join(", "), 200);
  return {
    status: "ok",
    subject,
    detail: `${transport}, MCP ${protocolVersion}, ${counted(tools.length, "tool")}: ${names}`,
  };
}

/** The bundled server runs in this process, so that it connects says nothing about the cluster behind it. */
async function clusterTrouble(pool: McpPool, name: string, caller: Identity): Promise<string | undefined> {
  const tool = boundTools(pool, name, caller).find(
    ({ remoteName, approval }) => remoteName === "os.health" && !approval,
  );
  if (!tool) return undefined;
  const answer = async (): Promise<unknown> => ({ approved: false });
  const { outcome, text, cause = text } = await callTool({ tool, args: {}, caller, answer });
  return outcome === "ok" ? undefined : cause.split("\n")[0];
}
