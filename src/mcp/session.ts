import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import {
  Client,
  INVALID_PARAMS,
  type JSONRPCRequest,
  METHOD_NOT_FOUND,
  ProtocolError,
  type RequestId,
} from "@modelcontextprotocol/client";
import { z } from "zod";
import { messageOf } from "../core/errors.ts";
import { Cookies } from "../net/cookies.ts";
import { Deadline, MAX_TIMER_MS, untilAborted } from "../util/abort.ts";
import { newId } from "../util/ids.ts";
import { type JsonObject, MAX_DEPTH, nestsDeeperThan } from "../util/json.ts";
import { manifest } from "../util/manifest.ts";
import { isQuestion } from "./ask-person.ts";
import { CallErrors, pagesIn } from "./call-errors.ts";
import { Failure, tooDeep } from "./failure.ts";
import { checkHeaderValues, withValidHeaders } from "./header-parameters.ts";
import type { ServerFeatures } from "./listing.ts";
import { type PendingCall, PendingCalls } from "./pending-calls.ts";
import { SdkAdapter } from "./sdk-adapter.ts";
import { type Era, LOAD_TRANSPORT, type Route, routesOf } from "./transports/routes.ts";
import { type OpenTransport, type TransportSettings, UNSUPPORTED_VERSION } from "./transports/transport.ts";

const NETWORK_HANDSHAKE_MS = 4000;
/** A command may have to download the server first. */
const LOCAL_HANDSHAKE_MS = 60_000;
const PROBE_MS = 1500;
/** A lasting connection that has been silent for longer than this is checked before a call is trusted to it. */
const QUIET_MS = 1000;
/** The least time for which a list of tools is kept, whatever its `ttlMs`. */
const MIN_LIST_TTL_MS = 1000;
const LIST_MS = 30_000;
const MAX_PAGES = 1000;
const RELISTEN_MS = 1000;
/** The caller's signal is the deadline, so the SDK's own is set as far off as a timer allows. */
const NEVER_MS = MAX_TIMER_MS;

const RELATED_TASK = "io.modelcontextprotocol/related-task";
const CAPABILITIES = { elicitation: { form: {}, url: {} }, extensions: { "io.modelcontextprotocol/tasks": {} } };
const ANY_RESULT = z.unknown();

export interface SessionOptions extends Omit<TransportSettings, "cookies"> {
  /** Puts something between the session and its transport, as the drill does to add faults. */
  wrap: ((open: OpenTransport) => OpenTransport) | undefined;
  /** What the server spoke the last time, which is tried first. */
  lastEra: Era | undefined;
}

export interface OpenedSession {
  session: Session;
  listing: unknown[];
}

export type CallRequest = ToolRequest | { method: string; params: JsonObject };

interface ToolRequest {
  params: { name: string; arguments: JsonObject; _meta?: JsonObject };
  /** Says which arguments the 2026 protocol repeats in headers. */
  inputSchema: JsonObject;
  safe: boolean;
  /** Whether the server has accepted an earlier round of this call. */
  isLaterRound: boolean;
  /** Under the 2025 protocol, the client has to ask for a task. */
  runsAsTask?: boolean;
}

/** One client of the SDK, from its handshake to its close. A refresh replaces it whole. */
export class Session {
  readonly id = newId("client");
  readonly route: Route;
  /** Why the session can take no new calls. */
  failure: Failure | undefined;
  /** Whether the server's tools may differ from the last listing. */
  toolsChanged = false;
  /** When the last listing's `ttlMs` runs out, by `performance.now()`. */
  toolsExpireAt = Number.POSITIVE_INFINITY;
  onLost?: (failure: Failure) => void;
  readonly #settings: TransportSettings;
  readonly #client: Client;
  readonly #adapter: SdkAdapter;
  readonly #errors: CallErrors;
  readonly #calls = new PendingCalls();
  readonly #ended = new AbortController();
  #onIdle?: () => void;
  /** When a call was last given up, by `performance.now()`. */
  #gaveUpAt = 0;
  /** The tenants whose calls were refused as if the session were lost. */
  readonly #refusedTenants = new Set<string>();

  /** Tries each route to the server until one works, and lists the tools. A failure leaves no socket or process. */
  static async open(options: SessionOptions, signal: AbortSignal): Promise<OpenedSession> {
    const { entry, lastEra, wrap } = options;
    const ms = entry.connectTimeoutMs ?? (entry.url ? NETWORK_HANDSHAKE_MS : LOCAL_HANDSHAKE_MS);
    const late = (): Failure =>
      new Failure("unreachable", `did not answer within ${ms} ms ("connectTimeoutMs" sets this)`, {
        step: "handshake",
      });
    let first: Failure | undefined;
    for (const route of routesOf(entry, lastEra)) {
      // The server has said that it speaks only the newer revision, and each start of a command takes time.
      if (route.transport === "stdio" && route.era === "legacy" && first?.kind === "forgotten") continue;
      const openTransport = await LOAD_TRANSPORT[route.transport]();
      signal.throwIfAborted();
      const session = new Session(route, { ...options, cookies: new Cookies() });
      const deadline = new Deadline(ms, late, signal);
      try {
        await session.#handshake(wrap?.(openTransport) ?? openTransport, deadline.signal);
        return { session, listing: await untilAborted(session.listTools(), signal) };
      } catch (error) {
        await session.close();
        if (!(error instanceof Failure) || error.blocksEveryRoute || session.protocolVersion) throw error;
        first ??= error;
      } finally {
        deadline.release();
      }
    }
    throw first;
  }

  private constructor(route: Route, settings: TransportSettings) {
    this.route = route;
    this.#settings = settings;
    setMaxListeners(0, this.#ended.signal);
    const missed = (): void => {
      this.toolsChanged = true;
    };
    this.#adapter = new SdkAdapter({ missed, lost: (failure) => this.#lose(failure) });
    this.#adapter.hasPerRequestStream = route.transport === "http";
    this.#adapter.probeMs = route.era === "unknown" ? PROBE_MS : undefined;
    this.#client = new Client(
      { name: "belay", version: manifest.version },
      {
        capabilities: CAPABILITIES,
        versionNegotiation: { mode: route.era === "legacy" ? "legacy" : "auto" },
      },
    );
    this.#client.onerror = (error) => settings.log.debug({ error: this.#quote(error) }, "[MCP] protocol error");
    this.#client.setNotificationHandler("notifications/tools/list_changed", missed);
    // The SDK would wrap a handler for `elicitation/create` in checks that refuse long integers.
    this.#client.fallbackRequestHandler = (request) => this.#answer(request);
    this.#errors = new CallErrors(
      {
        era: () => this.era,
        ping: (timeout) => this.#client.ping({ timeout }),
        listTools: (timeout) => this.#pageOfTools(undefined, timeout),
        explain: (error) => this.#explain(error),
        failed: (error) => this.#failed(error),
      },
      settings.secrets,
    );
  }

  get protocolVersion(): string | undefined {
    return this.#client.getNegotiatedProtocolVersion();
  }

  get era(): Era {
    return this.#client.getProtocolEra() ?? "unknown";
  }

  /** What the server said of itself in the handshake. */
  get features(): ServerFeatures {
    const hasResources = Boolean(this.#client.getServerCapabilities()?.resources);
    return { instructions: this.#client.getInstructions(), hasResources };
  }

  get busy(): boolean {
    return this.#calls.all.size > 0;
  }

  /**
   * Whether the one connection that carries the replies may be half open, as when a NAT has forgotten it. While other
   * calls are under way, silence proves nothing, since many servers do one thing at a time.
   */
  get needsCheck(): boolean {
    if (this.failure || (this.route.transport !== "websocket" && this.route.transport !== "sse")) return false;
    const { heardAt } = this.#adapter;
    return this.#gaveUpAt > heardAt || (!this.busy && performance.now() - heardAt > QUIET_MS);
  }

  /** Resolves when the server has answered a request that runs no tool, or that request has failed. */
  async check(): Promise<void> {
    const options = { timeout: LIST_MS };
    const reply = this.era === "modern" ? this.#client.discover(options) : this.#client.ping(options);
    await reply.catch((error: unknown) => error instanceof Failure && error.endsSession && this.#failed(error));
  }

  get #usesHeaderParameters(): boolean {
    return this.era === "modern" && this.route.transport === "http";
  }

  /**
   * Whether this tenant may send a call. A gateway may answer 401 or 404 to one tenant's calls alone, so the others try
   * the session for themselves until it is replaced.
   */
  serves(tenant: string): boolean {
    if (!this.failure) return true;
    return (
      this.failure.details.status !== undefined && this.#refusedTenants.size > 0 && !this.#refusedTenants.has(tenant)
    );
  }

  async #handshake(openTransport: OpenTransport, signal: AbortSignal): Promise<void> {
    try {
      await untilAborted(this.#adapter.open(openTransport, this.#settings, signal), signal);
      await untilAborted(this.#client.connect(this.#adapter, { timeout: NEVER_MS }), signal);
    } catch (error) {
      throw this.#explain(error);
    }
    this.#adapter.probeMs = undefined;
    if (this.era === "modern" && this.#announcesChanges) void this.#listen();
  }

  get #announcesChanges(): boolean {
    return this.#client.getServerCapabilities()?.tools?.listChanged === true;
  }

  /** Reads every page of the server's tools. `ToolListing` checks their shapes. */
  async listTools(): Promise<unknown[]> {
    const tools: unknown[] = [];
    const seen = new Set<string>();
    const { log } = this.#settings;
    this.toolsChanged = false;
    this.toolsExpireAt = Number.POSITIVE_INFINITY;
    try {
      for (let cursor: string | undefined; seen.size < MAX_PAGES; ) {
        const page = await this.#pageOfTools(cursor, LIST_MS);
        this.#expireAfter(page.ttlMs);
        if (Array.isArray(page.tools)) tools.push(...page.tools);
        if (typeof page.nextCursor !== "string" || !page.nextCursor || seen.has(page.nextCursor)) break;
        cursor = page.nextCursor;
        seen.add(cursor);
      }
      const readable = tools.filter((tool) => !nestsDeeperThan(tool, MAX_DEPTH));
      if (readable.length < tools.length) log.warn({ problem: tooDeep().message }, "[MCP] dropped a malformed tool");
      return this.#usesHeaderParameters ? withValidHeaders(readable, log) : readable;
    } catch (error) {
      if (error instanceof ProtocolError && !this.#client.getServerCapabilities()?.tools) return [];
      throw this.#failed(error);
    }
  }

  #pageOfTools(cursor: string | undefined, timeout: number): Promise<JsonObject> {
    const request = { method: "tools/list", params: cursor ? { cursor } : {} } as const;
    return this.#adapter.rawResult({ signal: this.#ended.signal }, (options) =>
      this.#client.request(request, { ...options, timeout }),
    );
  }

  #expireAfter(ttlMs: unknown): void {
    // The SDKs' servers send 0 unless they are told otherwise. If they announce their changes, asking again gains nothing.
    if (typeof ttlMs !== "number" || (ttlMs <= 0 && this.#announcesChanges)) return;
    this.toolsExpireAt = Math.min(this.toolsExpireAt, performance.now() + Math.max(ttlMs, MIN_LIST_TTL_MS));
  }

  /** Sends one request, once. Gives the result as it came, or throws a `Failure`. */
  async call(request: CallRequest, call: PendingCall): Promise<JsonObject> {
    const tool = "method" in request ? undefined : request;
    if (tool && this.#usesHeaderParameters) checkHeaderValues(tool.inputSchema, tool.params.arguments);
    const { signal } = call;
    let isFinished = true;
    this.#calls.all.add(call);
    try {
      const onRequest = (id: RequestId): void => this.#calls.noteAsker(id, call);
      const result = await this.#adapter.rawResult({ signal, unrepeatable: tool?.safe === false, onRequest }, (tag) =>
        "method" in request
          ? this.#client.request(request, ANY_RESULT, { ...tag, signal, timeout: NEVER_MS })
          : this.#callTool(request, call, tag),
      );
      if (nestsDeeperThan(result, MAX_DEPTH)) throw tooDeep();
      return result;
    } catch (error) {
      if (signal.aborted) this.#gaveUpAt = performance.now();
      const cause = await this.#errors.causeOf(signal.aborted ? signal.reason : error);
      if (cause instanceof ProtocolError) {
        if (!tool) throw this.#errors.failureOf(cause);
        return (
          (!call.hasStarted && pagesIn(cause)) || this.#errors.resultOf(cause, tool.isLaterRound || call.hasStarted)
        );
      }
      if (cause.endsSession) this.#refusedTenants.add(call.tenant);
      let failure = this.#failed(cause);
      // Progress or a question shows that the tool ran, whatever the server or a gateway says afterwards.
      if (call.hasStarted && !failure.traits.mayHaveRun)
        failure = new Failure("rejected", cause.message, cause.details);
      isFinished = !failure.traits.mayHaveRun || failure.details.isReply === true;
      throw failure;
    } finally {
      this.#calls.remove(call, isFinished);
      if (!this.busy) this.#onIdle?.();
    }
  }

  #callTool(request: ToolRequest, call: PendingCall, tag: { relatedRequestId: RequestId }): Promise<unknown> {
    const { params, inputSchema, runsAsTask } = request;
    return this.#client.callTool(runsAsTask && this.era === "legacy" ? { ...params, task: {} } : params, {
      ...tag,
      signal: call.signal,
      timeout: NEVER_MS,
      onprogress: ({ progress, total, message }) => call.progress({ progress, total, message }),
      // Given a definition, the SDK does not look one up, nor send the call again with a newer one.
      toolDefinition: { name: params.name, inputSchema: { ...inputSchema, type: "object" } },
    });
  }

  /** Closes once the pending calls have ended. */
  async drain(): Promise<void> {
    this.onLost = undefined;
    if (this.busy) {
      await new Promise<void>((resolve) => {
        this.#onIdle = resolve;
      });
    }
    await this.close();
  }

  close(): Promise<void> {
    this.onLost = undefined;
    this.#ended.abort();
    for (const call of this.#calls.all) call.abort(new Failure("cut", "was disconnected before it replied"));
    return this.#adapter.close();
  }

  #lose(failure: Failure): void {
    const first = !this.failure;
    this.failure = failure;
    if (first) this.onLost?.(failure);
  }

  /** Explains an error, and marks the session as lost if later requests would be refused for the same reason. */
  #failed(error: unknown): Failure {
    const failure = this.#explain(error);
    if (failure.endsSession && !this.failure) this.#lose(failure);
    return failure;
  }

  /** Only a transport or a refused revision can show that a request did not run. Any other error means that it may have. */
  #explain(error: unknown): Failure {
    if (error instanceof Failure) return error;
    if (error instanceof Error && error.cause instanceof Failure) return error.cause;
    if (error instanceof ProtocolError && error.code === UNSUPPORTED_VERSION) {
      return new Failure("forgotten", `speaks another revision of MCP (${this.#quote(error)})`);
    }
    return this.#adapter.failure ?? new Failure("faulty", `failed: ${this.#quote(error)}`);
  }

  #quote(error: unknown): string {
    return this.#settings.secrets.quote(messageOf(error));
  }

  async #answer({ id, method, params = {} }: JSONRPCRequest): Promise<JsonObject> {
    if (method !== "elicitation/create") throw new ProtocolError(METHOD_NOT_FOUND, "Method not found");
    if (!isQuestion(params))
      throw new ProtocolError(INVALID_PARAMS, "A question needs a message, and a schema or an http(s) URL.");
    const asker = await this.#calls.askerOf(id, Object(params._meta?.[RELATED_TASK]).taskId);
    if (asker) return asker.ask(params);
    this.#settings.log.warn(
      {},
      '[MCP] turned down a question, since it is not clear whose call asked it; set "isolate": "user"',
    );
    throw new Error("The client cannot tell which of its calls this question belongs to, so nobody was asked.");
  }

  /** Under the 2026 protocol, changes are sent only to a client that keeps asking for them. */
  async #listen(): Promise<void> {
    const { signal } = this.#ended;
    while (!signal.aborted && !this.failure) {
      try {
        const subscription = await this.#client.listen({ toolsListChanged: true }, { signal });
        this.toolsChanged = true;
        await subscription.closed;
      } catch (error) {
        if (error instanceof ProtocolError || (error instanceof Failure && error.kind === "forgotten")) return;
        if (!this.#failed(error).traits.retryable) return;
      }
      await sleep(RELISTEN_MS, undefined, { signal }).catch(() => {});
    }
  }
}
