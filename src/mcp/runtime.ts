import { LRUCache } from "lru-cache";
import { admits, type Identity, LOCAL_IDENTITY, type RunContext } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";
import type { Model } from "../core/model.ts";
import { CALLS } from "../core/ports.ts";
import { replaying } from "../core/replay.ts";
import type { ServerSnapshot } from "../core/server.ts";
import type { RefreshRequest, Tool } from "../core/tool.ts";
import { waitAtMost } from "../util/abort.ts";
import type { JsonObject } from "../util/json.ts";
import { refuseUnknownKeys } from "../util/suggest.ts";
import { quoted } from "../util/text.ts";
import { bindTool, type ContextProvider } from "./bind.ts";
import { Failure } from "./failure.ts";
import type { ToolListing } from "./listing.ts";
import { withAliases } from "./names.ts";
import { askingForSignIn } from "./oauth/tool.ts";
import { McpPool, REFRESH_WAIT_MS } from "./pool.ts";
import type { ServerEntry } from "./settings.ts";
import { outageLimitMs } from "./tasks.ts";
import { McpToolkit } from "./toolkit.ts";

/** This is as long as the retries of a call would wait for a server that is down. */
const RESUMED_CALL_WAIT_MS = 5000;

/** Where the servers come from: the service's pool, or in library use a map of entries. */
export interface McpSettings {
  pool?: McpPool;
  mcpServers?: Record<string, ServerEntry>;
  logger?: Logger;
}

export interface MCPRuntimeOptions {
  servers: readonly string[];
  /** Adds to the servers' own `inject`, which wins where both name a parameter. */
  contextProvider?: ContextProvider;
}

/** One expert's view of its MCP servers. All callers share it, so it keeps no caller's credentials or context. */
export class MCPRuntime {
  readonly servers: readonly string[];
  readonly #pool: McpPool;
  readonly #ownsPool: boolean;
  readonly #contextProvider: ContextProvider | undefined;
  /** The bound tools, by the listings that they were made from, since callers may see different listings. */
  readonly #toolSets = new LRUCache<string, readonly Tool[]>({ max: 64 });

  constructor({ pool, mcpServers = {}, logger }: McpSettings, options: MCPRuntimeOptions) {
    if (!Array.isArray(options?.servers)) {
      throw new BelayError("invalid_config", 'write it as new MCPRuntime(this.settings, { servers: ["name"] })');
    }
    refuseUnknownKeys(options, ["servers", "contextProvider"], "MCPRuntime", "invalid_config");
    const { servers, contextProvider } = options;
    this.servers = [...new Set(servers)];
    this.#pool = pool ?? new McpPool({ servers: mcpServers, logger });
    this.#ownsPool = !pool;
    this.#contextProvider = contextProvider;
  }

  /** Checks the servers' names, and connects. A server that is down is no error, and delays this by 3 s at most. */
  async init(): Promise<void> {
    const unknown = this.servers.filter((name) => !this.#pool.entry(name));
    if (unknown.length > 0) {
      const known = quoted(this.#pool.names);
      throw new BelayError(
        "invalid_config",
        `no MCP server is configured as ${quoted(unknown)}; the configured ones are: ${known}`,
        { details: { reason: "unknown_server" } },
      );
    }
    await this.#pool.start(this.servers);
  }

  /**
   * Gives the tools that this caller may use, as the same array until they change. A server that is down is reported
   * as a gap, and its last known tools stay on offer.
   */
  readonly getTools = async (ctx?: RunContext): Promise<readonly Tool[]> => {
    const listings = await this.#listingsFor(ctx);
    const provided = ctx && this.#contextProvider ? Object.keys(await this.#contextProvider(ctx)) : [];
    const key = JSON.stringify([listings.map((listing) => listing.digest), provided]);
    let tools = this.#toolSets.get(key);
    if (!tools) {
      tools = this.#bind(listings, this.#contextProvider, provided);
      this.#toolSets.set(key, tools);
    }
    return tools;
  };

  /**
   * Gives this caller's tools, with the values of `contextProvider` bound in. `values` adds to those and wins over them.
   * A server's own `inject` wins over both.
   */
  async getToolkit(ctx: RunContext, values: JsonObject = {}): Promise<McpToolkit> {
    if (typeof ctx?.tenant !== "string") {
      throw new BelayError("invalid_expert", "getToolkit needs the ctx that a node, a tool or a tool factory is given");
    }
    const bound = Object.freeze({ ...(await this.#contextProvider?.(ctx)), ...values });
    const tools = this.#bind(await this.#listingsFor(ctx), () => bound, Object.keys(bound));
    return new McpToolkit(ctx, bound, tools, this.refresh);
  }

  /** Renews one connection, or all of this expert's. It does not fail: the next call or snapshot shows how it went. */
  readonly refresh = async ({ server, ctx, stale }: RefreshRequest = {}): Promise<void> => {
    const names = this.servers.filter((name) => (server ?? name) === name && this.#pool.entry(name));
    const refreshes = names.map((name) =>
      ctx ? this.#pool.refreshFor(name, ctx, stale) : this.#pool.refresh(name, stale),
    );
    await waitAtMost(Promise.all(refreshes), REFRESH_WAIT_MS);
  };

  /** Refreshes, and gives `model` with the new tools bound to it. */
  async refreshAndBind(model: Model, ctx?: RunContext): Promise<Model> {
    await this.refresh({ ctx });
    return model.bindTools(await this.getTools(ctx));
  }

  snapshot(caller: Identity = LOCAL_IDENTITY): ServerSnapshot[] {
    return this.#pool.snapshot(caller).filter(({ name }) => this.servers.includes(name));
  }

  /** Closes the connections, unless they are a pool's that other experts share. */
  async close(): Promise<void> {
    if (this.#ownsPool) await this.#pool.close();
  }

  #bind(listings: readonly ToolListing[], contextProvider: ContextProvider | undefined, provided: string[]): Tool[] {
    const binding = { pool: this.#pool, contextProvider, provided };
    // Names are given anew, since they can also clash between servers.
    return withAliases(listings.flatMap((listing) => listing.toolsGiven(provided))).map((tool) =>
      askingForSignIn(bindTool(tool, binding), tool.server, this.#pool),
    );
  }

  async #listingsFor(ctx: RunContext | undefined): Promise<ToolListing[]> {
    const found = await Promise.all(this.servers.map((server) => this.#listingOf(server, ctx)));
    return found.filter((listing) => listing !== undefined);
  }

  async #listingOf(server: string, ctx: RunContext | undefined): Promise<ToolListing | undefined> {
    const caller = ctx ?? LOCAL_IDENTITY;
    const entry = this.#pool.entry(server);
    const standIn = replaying.getStore();
    if (standIn && admits(entry ?? {}, caller))
      return (await import("./recorded-listing.ts")).recordedListing(server, entry, standIn.toolsOf(server, ctx));
    if (entry && (!admits(entry, caller) || (entry.disabled && !entry.disabledReason))) return undefined;
    const connection = await this.#pool.connect(server, caller);
    if (connection instanceof Failure) {
      const kind = connection.kind === "sign_in" ? "sign_in" : "server_down";
      ctx?.reportGap({ kind, server, reason: connection.message });
      return undefined;
    }
    // After a restart, a call can be sent, and a task followed, only once its tool is known again.
    if (!connection.listing && ctx) {
      const calls = CALLS.find(ctx);
      if (calls?.hasTaskOn(server)) await connection.waitForTools(outageLimitMs(entry?.timeoutMs), ctx.signal);
      else if (calls?.resumesCallOn(server)) await connection.waitForTools(RESUMED_CALL_WAIT_MS, ctx.signal);
    }
    if (connection.problem) ctx?.reportGap({ kind: "server_down", server, reason: connection.problem });
    return connection.listing;
  }
}
