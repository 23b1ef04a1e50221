import { setTimeout as sleep } from "node:timers/promises";
import { BelayError, messageOf } from "../core/errors.ts";
import type { ServerSnapshot } from "../core/server.ts";
import type { Tool } from "../core/tool.ts";
import type { OpenTransport } from "../mcp/transports/transport.ts";
import type { JsonObject } from "../util/json.ts";
import { quoted } from "../util/text.ts";
import { callTool, type DrillRun, listTools } from "./caller.ts";
import { FaultInjector } from "./fault-injector.ts";
import { type Assessment, callUntilRecovered, describeOutcome, FAULTS, type Target } from "./faults.ts";

/** Some tools need an argument that their schema calls optional, so the drill tries several tools. */
const MAX_CANDIDATES = 3;
const NO_FAULT = "no fault";

/** What happened to one server under one fault. `tool` is missing if no call could be made. */
export interface Finding extends Assessment {
  server: string;
  tool?: string;
  fault: string;
}

interface Plan extends DrillRun {
  /** The tool to call, which limits the drill to its server. */
  tool?: string;
  args?: JsonObject;
}

/** Puts an expert's MCP connections through faults. Its host must be made with this `wrapTransport`. */
export class Drill {
  readonly #injectors = new Map<string, FaultInjector>();
  readonly wrapTransport = (open: OpenTransport, server: string): OpenTransport => this.#injectorFor(server).wrap(open);

  /** Yields each finding as it is made. Throws if the plan cannot be carried out at all. */
  async *run(plan: Plan): AsyncGenerator<Finding> {
    const { host, caller, expert } = plan;
    const servers = host.experts.find(caller, expert).expert.mcp?.servers ?? [];
    if (servers.length === 0) {
      throw new BelayError("invalid_request", `"${expert}" uses no MCP server, so there is no connection to drill`);
    }
    const snapshots = (): ServerSnapshot[] => host.servers(caller).filter(({ name }) => servers.includes(name));
    // The first run opens the connections that belong to this caller.
    await listTools(plan);
    while (snapshots().some(({ state }) => state === "connecting")) await sleep(50);
    const tools = (await listTools(plan)).filter(({ kind }) => kind === "mcp");
    const chosen = plan.tool === undefined ? undefined : toolNamed(plan.tool, tools, snapshots());

    for (const name of servers.filter((server) => server === (chosen?.server ?? server))) {
      const server = snapshots().find((snapshot) => snapshot.name === name);
      const candidates = chosen ? [chosen] : tools.filter((tool) => tool.server === name && isSuitable(tool));
      const target = await this.#findTarget(plan, server, candidates.slice(0, MAX_CANDIDATES));
      if ("verdict" in target) {
        yield { server: name, fault: NO_FAULT, ...target };
        continue;
      }
      for (const [fault, inject] of Object.entries(FAULTS)) {
        yield { server: name, tool: target.tool.name, fault, ...(await tryFault(target, inject)) };
      }
    }
  }

  /** Finds a call that works while nothing is wrong, or says why there is none. */
  async #findTarget(plan: Plan, server: ServerSnapshot | undefined, candidates: Tool[]): Promise<Target | Assessment> {
    const entry = server && plan.host.pool.entry(server.name);
    if (!entry) return { verdict: "not_tried", detail: "it is not open to this tenant and these roles" };
    if (server.state === "down") return { verdict: "failed", detail: `it ${server.reason}` };
    if (server.state !== "connected") {
      const why = server.state === "idle" ? "it has no credentials for this caller" : "it is disabled";
      return { verdict: "not_tried", detail: server.reason ?? why };
    }
    let assessment: Assessment = {
      verdict: "not_tried",
      detail: "it has no read-only tool that needs neither arguments nor approval; name one with --tool and --args",
    };
    for (const tool of candidates) {
      const call: Target["call"] = (overrides) => callTool(plan, { name: tool.name, args: plan.args ?? {}, overrides });
      const result = await call().catch(messageOf);
      if (typeof result !== "string" && result.outcome === "ok") {
        const injector = this.#injectorFor(server.name);
        const isSignedIn = plan.host.pool.signInsTo(server.name)?.idFor(plan.caller) !== undefined;
        return {
          tenant: plan.caller.tenant,
          isSignedIn,
          entry,
          server,
          tool,
          usualMs: result.durationMs,
          injector,
          call,
        };
      }
      assessment = {
        verdict: "failed",
        detail: `${tool.name}: ${typeof result === "string" ? result : describeOutcome(result)}`,
      };
    }
    return assessment;
  }

  #injectorFor(server: string): FaultInjector {
    const injector = this.#injectors.get(server) ?? new FaultInjector();
    this.#injectors.set(server, injector);
    return injector;
  }
}

/** Tries one fault, and leaves the connection working for the next one. */
async function tryFault(target: Target, inject: (target: Target) => Promise<Assessment>): Promise<Assessment> {
  const { injector } = target;
  const hitsBefore = injector.hits;
  let attempts: number | undefined;
  const call: Target["call"] = async (overrides) => {
    const result = await target.call(overrides);
    attempts ??= result.attempts;
    return result;
  };
  const assessment = await inject({ ...target, call }).catch(
    (error: unknown): Assessment => ({ verdict: "failed", detail: messageOf(error) }),
  );
  const isMissed = attempts === 0 || (assessment.verdict === "held" && injector.hits === hitsBefore);
  injector.clear();
  if (assessment.verdict === "failed") await callUntilRecovered(target).catch(() => {});
  return isMissed
    ? { verdict: "not_tried", detail: "the call never met the fault: middleware may have answered it" }
    : assessment;
}

function isSuitable(tool: Tool): boolean {
  return tool.readOnly === true && !tool.approval && tool.parse({}).ok;
}

/** Finds a tool by the name that the model sees, or by the server's own name for it. */
function toolNamed(name: string, tools: Tool[], servers: ServerSnapshot[]): Tool {
  const aliases = servers.flatMap((server) => server.tools).filter(({ remoteName }) => remoteName === name);
  const [tool, other] = tools.filter((each) => each.name === name || aliases.some((alias) => alias.name === each.name));
  if (!tool || other) {
    const known = quoted(tools.filter(({ readOnly }) => readOnly).map((each) => each.name));
    throw new BelayError(
      "not_found",
      `"${name}" is not the name of one of the expert's MCP tools; choose from ${known}`,
    );
  }
  if (tool.readOnly && !tool.approval) return tool;
  const why = tool.readOnly ? "needs approval" : "is not marked read-only";
  throw new BelayError("invalid_request", `${tool.name} ${why}, so the drill will not call it`);
}
