import { setTimeout as sleep } from "node:timers/promises";
import { BelayError, messageOf } from "../core/errors.ts";
import type { Middleware } from "../core/middleware.ts";
import type { Tool } from "../core/tool.ts";
import type { ServerSnapshot } from "../mcp/snapshot.ts";
import type { OpenTransport } from "../mcp/transports/transport.ts";
import type { JsonObject } from "../util/json.ts";
import { quoted } from "../util/text.ts";
import { type Subject, ToolCaller } from "./caller.ts";
import { endingOf, FAULTS, type Judgement, recovery, type Scene } from "./faults.ts";
import { Saboteur } from "./saboteur.ts";

/** Some tools need an argument although their schema says not, so a few are tried. */
const MAX_CANDIDATES = 3;
const NO_FAULT = "no fault";

/** How one server fared under one fault. `tool` is missing if no call could be made. */
export interface Finding extends Judgement {
  server: string;
  tool?: string;
  fault: string;
}

interface Plan extends Subject {
  /** The tool to call, which limits the drill to its server. */
  tool?: string;
  args?: JsonObject;
}

/** Puts an expert's MCP connections through faults. Its host must be made with this `middleware` and `wrapTransport`. */
export class Drill {
  readonly #caller = new ToolCaller();
  readonly #saboteurs = new Map<string, Saboteur>();
  readonly middleware: Middleware = this.#caller.middleware;
  readonly wrapTransport = (open: OpenTransport, server: string): OpenTransport => this.#saboteurOf(server).wrap(open);

  /** The findings, as they are made. Throws if the plan cannot be carried out at all. */
  async *run(plan: Plan): AsyncGenerator<Finding> {
    const { host, caller, expert } = plan;
    const servers = host.experts.find(caller, expert).expert.mcp?.servers ?? [];
    if (servers.length === 0) {
      throw new BelayError("invalid_request", `"${expert}" uses no MCP server, so there is no connection to drill`);
    }
    const snapshots = (): ServerSnapshot[] => host.servers(caller).filter(({ name }) => servers.includes(name));
    // The first run opens the connections that belong to this caller.
    await this.#caller.tools(plan);
    while (snapshots().some(({ state }) => state === "connecting")) await sleep(50);
    const tools = (await this.#caller.tools(plan)).filter(({ kind }) => kind === "mcp");
    const chosen = plan.tool === undefined ? undefined : toolNamed(plan.tool, tools, snapshots());

    for (const name of servers.filter((server) => server === (chosen?.server ?? server))) {
      const server = snapshots().find((snapshot) => snapshot.name === name);
      const candidates = chosen ? [chosen] : tools.filter((tool) => tool.server === name && isSuitable(tool));
      const scene = await this.#setScene(plan, server, candidates.slice(0, MAX_CANDIDATES));
      if ("verdict" in scene) {
        yield { server: name, fault: NO_FAULT, ...scene };
        continue;
      }
      for (const [fault, stage] of Object.entries(FAULTS)) {
        yield { server: name, tool: scene.tool.name, fault, ...(await judge(scene, stage)) };
      }
    }
  }

  /** Finds a call that works while nothing is wrong, or says why there is none. */
  async #setScene(plan: Plan, server: ServerSnapshot | undefined, candidates: Tool[]): Promise<Scene | Judgement> {
    const entry = server && plan.host.registry.pool.entry(server.name);
    if (!entry) return { verdict: "not_tried", detail: "it is not open to this tenant and these roles" };
    if (server.state === "down") return { verdict: "failed", detail: `it ${server.reason}` };
    if (server.state !== "connected") {
      const why = server.state === "idle" ? "it has no credentials for this caller" : "it is disabled";
      return { verdict: "not_tried", detail: server.reason ?? why };
    }
    let judgement: Judgement = {
      verdict: "not_tried",
      detail: "it has no read-only tool that needs neither arguments nor approval; name one with --tool and --args",
    };
    for (const tool of candidates) {
      const call: Scene["call"] = (treatment) => this.#caller.call(plan, tool.name, plan.args ?? {}, treatment);
      const result = await call().catch(messageOf);
      if (typeof result !== "string" && result.outcome === "ok") {
        const saboteur = this.#saboteurOf(server.name);
        return { tenant: plan.caller.tenant, entry, server, tool, usualMs: result.durationMs, saboteur, call };
      }
      judgement = {
        verdict: "failed",
        detail: `${tool.name}: ${typeof result === "string" ? result : endingOf(result)}`,
      };
    }
    return judgement;
  }

  #saboteurOf(server: string): Saboteur {
    const saboteur = this.#saboteurs.get(server) ?? new Saboteur();
    this.#saboteurs.set(server, saboteur);
    return saboteur;
  }
}

/** Stages a fault, and leaves the connection working for the next one. */
async function judge(scene: Scene, stage: (scene: Scene) => Promise<Judgement>): Promise<Judgement> {
  const { saboteur } = scene;
  const { struck } = saboteur;
  let attempts: number | undefined;
  const call: Scene["call"] = async (treatment) => {
    const result = await scene.call(treatment);
    attempts ??= result.attempts;
    return result;
  };
  const judgement = await stage({ ...scene, call }).catch(
    (error: unknown): Judgement => ({ verdict: "failed", detail: messageOf(error) }),
  );
  const isMissed = attempts === 0 || (judgement.verdict === "held" && saboteur.struck === struck);
  saboteur.heal();
  if (judgement.verdict === "failed") await recovery(scene).catch(() => {});
  return isMissed
    ? { verdict: "not_tried", detail: "the call never met the fault: middleware may have answered it" }
    : judgement;
}

function isSuitable(tool: Tool): boolean {
  return tool.readOnly === true && !tool.approval && tool.parse({}).ok;
}

/** By the name that the model sees, or by the server's own. */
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
