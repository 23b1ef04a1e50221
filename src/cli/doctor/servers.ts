import { addressVariable } from "../../config/bundled-servers.ts";
import { type Identity, LOCAL_IDENTITY } from "../../core/context.ts";
import { type Logger, silentLogger } from "../../core/logger.ts";
import type { Host } from "../../host/host.ts";
import { isShared } from "../../mcp/access.ts";
import { Failure } from "../../mcp/failure.ts";
import type { RemoteTool } from "../../mcp/listing.ts";
import type { McpPool } from "../../mcp/pool.ts";
import { perTenantOf, type ServerEntry } from "../../mcp/settings.ts";
import { boundTools, callTool } from "../call-tool.ts";
import { connectTo } from "../inspect.ts";
import { counted, oneLine } from "../terminal.ts";
import { type Check, failed, note, passed } from "./check.ts";

/** Advice for the MCP client's warnings about a server's tools, by a log field that each warning has. */
const TOOL_FIXES: Record<string, string> = {
  problem: "Correct the tool's definition in the server.",
  patterns: 'Correct or remove them; "belay mcp tools" lists the names.',
  inject: 'Add the parameter to those tools, or leave them out with "tools.exclude".',
};

/** For each bundled server that has a backend, a cheap call that reaches it. */
const PROBES = new Map([
  ["os.health", {}],
  ["prom.query", { query: "vector(1)" }],
  ["alerts.silences", {}],
]);

/** A logger that adds the MCP client's warnings about tools to `notes`. */
export function toolWarningLogger(notes: Map<string, Check>, server?: unknown): Logger {
  return {
    ...silentLogger,
    child: (fields) => toolWarningLogger(notes, "server" in fields ? fields.server : server),
    warn(fields, message) {
      const fix = Object.entries(TOOL_FIXES).find(([key]) => key in fields)?.[1];
      const detail = `${message.replace("[MCP] ", "")}: ${Object.values(fields).join("; ")}`;
      if (server && fix) notes.set(`${server} ${detail}`, note(`server ${server}`, detail, fix));
    },
  };
}

/** Checks each server, once for each set of credentials that it has. */
export async function checkServers(host: Host): Promise<Check[]> {
  const checks = host.pool.names.flatMap((name) => {
    const entry = host.pool.entry(name) ?? {};
    const own = entry.disabled ? [] : Object.keys(perTenantOf(entry));
    const tenants = own.filter((tenant) => entry.tenants?.includes(tenant) ?? true);
    const other = entry.tenants ? entry.tenants.find((tenant) => !own.includes(tenant)) : LOCAL_IDENTITY.tenant;
    const as = (tenant: string): Identity => ({ ...LOCAL_IDENTITY, tenant, roles: entry.roles ?? [] });
    const hasCommon = tenants.length === 0 || (other !== undefined && isShared({ ...entry, isolate: undefined }));
    return [
      ...(hasCommon ? [checkServer(host, name, as(other ?? ""), `server ${name}`)] : []),
      ...tenants.map((tenant) => checkServer(host, name, as(tenant), `server ${name} for ${tenant}`)),
    ];
  });
  return (await Promise.all(checks)).flat();
}

async function checkServer({ pool, project }: Host, name: string, caller: Identity, subject: string): Promise<Check[]> {
  const entry = pool.entry(name) ?? {};
  const server = await connectTo(pool, name, caller);
  if (!server) return [note(subject, "is open to nobody")];
  const { state, reason = "", transport, protocolVersion, tools } = server;
  const { entry: written, faults = [] } = project.definitions.get(name) ?? {};
  const variable = addressVariable(entry.builtin);
  if (entry.disabled && !entry.disabledReason) {
    if (!variable || (written?.disabled && faults.length === 0)) return [note(subject, "is disabled")];
    return [
      note(subject, `is off, as it has no ${variable}`, "To use it, set its variable in the environment or in .env."),
    ];
  }
  if (state === "idle" && entry.auth?.type === "forward")
    return [note(subject, "was not tried, as it takes each caller's token")];
  if (faults.some(({ code }) => code === "unset_variable")) {
    return [failed(subject, reason, "Set the variable in the environment or in .env.")];
  }
  if (faults.length > 0) return [failed(subject, reason, "Correct that line.")];
  const connection = pool.connectionFor(name, caller);
  if (pool.demandOn(name, caller) || (connection instanceof Failure && connection.kind === "sign_in"))
    return [note(subject, reason, `Run "belay mcp login ${name}" while the service runs.`)];
  if (connection instanceof Failure) return [failed(subject, reason, fixFor(connection, entry))];
  if (state !== "connected") return [failed(subject, reason, fixFor(connection.failure, entry))];
  if (tools.length === 0)
    return [note(subject, "offers no tools", 'Check "tools.include", "tools.exclude" and "injectRequired".')];
  const trouble = variable && (await backendTrouble(pool, name, caller));
  if (trouble) return [failed(subject, trouble, `Check ${variable}, its credentials and its CA file.`)];
  const names = oneLine(tools.map(({ remoteName }) => remoteName).join(", "), 200);
  const summary = `${transport}, MCP ${protocolVersion}, ${counted(tools.length, "tool")}: ${names}`;
  return [passed(subject, summary), ...checkAnnotations(connection.listing?.tools ?? [], subject)];
}

function fixFor(failure: Failure | undefined, { builtin, command }: ServerEntry): string {
  const { step, status, systemCode = "" } = failure?.details ?? {};
  const isGone = failure?.kind === "unreachable" || failure?.kind === "cut";
  if (step === "spawn") return 'Install the program, or correct "command" and "cwd" in its entry in mcp-config/.';
  if (step === "handshake")
    return 'Check that it is an MCP server, and if it is slow to start, raise "connectTimeoutMs".';
  if (step === "credentials" || status === 401 || status === 403)
    return 'Check "auth" and "headers" in its entry in mcp-config/.';
  if (command && isGone) return 'Run its command by hand to see why it ends. It gets only the variables in its "env".';
  if (builtin && isGone) return "Correct that variable in the environment or in .env.";
  if (/^(EPROTO|ERR_SSL_WRONG_VERSION_NUMBER)$/.test(systemCode))
    return 'The server does not speak TLS: use http:// in its "url".';
  if (/CERT|SIGNATURE/.test(systemCode))
    return 'Check "tls" in its entry in mcp-config/: "caFile" names the certificate of a private authority.';
  if (failure?.kind === "unreachable") return 'Start the server, or correct "url" in its entry in mcp-config/.';
  return 'Check its entry in mcp-config/: a "url" must be that of the MCP endpoint, which often ends in /mcp or /sse.';
}

/** Names the tools that ask for approval only because they do not say whether they change anything. */
function checkAnnotations(tools: readonly RemoteTool[], subject: string): Check[] {
  const names = tools.filter(({ asksByDefault }) => asksByDefault).map(({ remoteName }) => remoteName);
  if (names.length === 0) return [];
  const detail = `these tools do not say whether they change anything, so each call needs approval: ${names.join(", ")}`;
  const override = `"tools": { "overrides": { ${JSON.stringify(names[0])}: { "readOnly": true } } }`;
  const fix = `For each one that only reads, add an override to the server's entry, such as ${override}`;
  return [note(subject, oneLine(detail, 1000), oneLine(fix, 500))];
}

/** The bundled server runs in this process, so it connects even if the backend behind it is down. */
async function backendTrouble(pool: McpPool, name: string, caller: Identity): Promise<string | undefined> {
  const tool = boundTools(pool, name, caller).find(({ remoteName, approval }) => PROBES.has(remoteName) && !approval);
  if (!tool) return undefined;
  const answer = async (): Promise<unknown> => ({ approved: false });
  const {
    outcome,
    text,
    cause = text,
  } = await callTool({ tool, args: PROBES.get(tool.remoteName) ?? {}, caller, answer });
  return outcome === "ok" ? undefined : cause.split("\n")[0];
}
