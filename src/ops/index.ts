import type { McpServer } from "@modelcontextprotocol/server";
import { BelayError } from "../core/errors.ts";
import type { KpiSource } from "../core/kpi.ts";
import { tagged } from "../util/json-fetch.ts";
import { manifest } from "../util/manifest.ts";
import { quoted } from "../util/text.ts";
import { kpiTools } from "./kpi.ts";
import type { Address, RunningServer } from "./serve-http.ts";
import { systemTools } from "./system.ts";
import type { OpsTool, PrepareResult } from "./tool.ts";

const OPS_NAMES = ["prometheus", "alertmanager", "opensearch", "kpi", "system"] as const;
export type OpsName = (typeof OPS_NAMES)[number];

export interface OpsOptions {
  /** Where a server finds the settings of its backend. An empty value counts as unset. */
  env: Record<string, string | undefined>;
  /** What `kpi` reports on. */
  kpi?: KpiSource;
}

async function toolsOf(name: OpsName, { env, kpi }: OpsOptions): Promise<OpsTool[]> {
  switch (name) {
    case "prometheus":
      return (await import("./prometheus/tools.ts")).prometheusTools(env);
    case "alertmanager":
      return (await import("./alertmanager/tools.ts")).alertmanagerTools(env);
    case "opensearch":
      return (await import("./opensearch/tools.ts")).openSearchTools(env);
    case "system":
      return systemTools;
    case "kpi":
      if (kpi) return kpiTools(kpi);
      throw new BelayError("invalid_config", 'The "kpi" server reads Belay\'s store, and was given none.');
    default:
      throw new BelayError("invalid_config", `There is no bundled server "${name}". Choose from ${quoted(OPS_NAMES)}.`);
  }
}

async function serverFactory(
  name: OpsName,
  options: OpsOptions,
  prepare: PrepareResult = (result) => result,
): Promise<() => McpServer> {
  const tools = await toolsOf(name, options);
  const { McpServer } = await import("@modelcontextprotocol/server");
  return () => {
    // The tools' arguments and results change only with Belay's own version.
    const server = new McpServer(
      { name: `belay-${name}`, version: manifest.version },
      { capabilities: { tools: { listChanged: false } } },
    );
    for (const addTo of tools) addTo(server, prepare);
    return server;
  };
}

/** A new instance of a bundled server, not yet connected. Throws `invalid_config` if its settings are wrong. */
export async function createOpsServer(name: OpsName, options: OpsOptions): Promise<McpServer> {
  return (await serverFactory(name, options))();
}

/** Runs a bundled server alone, for clients of either protocol generation: on `http` if given, or else on stdio. */
export async function serveOps(name: OpsName, options: OpsOptions & { http?: Address }): Promise<RunningServer> {
  const { http } = options;
  if (http) return (await import("./serve-http.ts")).serveHttp(await serverFactory(name, options, tagged), http);
  const { serveStdio } = await import("@modelcontextprotocol/server/stdio");
  const { JsonLinesTransport } = await import("../util/json-lines-transport.ts");
  const transport = new JsonLinesTransport(process.stdin, process.stdout);
  return serveStdio(await serverFactory(name, options), { transport });
}
