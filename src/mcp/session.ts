import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import {
  Client,
  INVALID_PARAMS,
  INVALID_REQUEST,
  type JSONRPCRequest,
  METHOD_NOT_FOUND,
  PARSE_ERROR,
  ProtocolError,
  type RequestId,
} from "@modelcontextprotocol/client";
import { z } from "zod";
import { messageOf } from "../core/errors.ts";
import { Cookies } from "../net/cookies.ts";
import { Deadline, MAX_TIMER_MS, untilAborted } from "../util/abort.ts";
import { newId } from "../util/ids.ts";
import { isObject, type JsonObject, MAX_DEPTH, nestsDeeperThan } from "../util/json.ts";
import { manifest } from "../util/manifest.ts";
import { isQuestion, PAGES_REQUIRED } from "./ask-person.ts";
import { Failure, tooDeep } from "./failure.ts";
import { checkHeaderValues, withValidHeaders } from "./header-parameters.ts";
import type { ServerFeatures } from "./listing.ts";
import { type PendingCall, PendingCalls } from "./pending-calls.ts";
import { protocolErrorOf, SdkAdapter } from "./sdk-adapter.ts";
import { type Era, LOAD_TRANSPORT, type Route, routesOf } from "./transports/routes.ts";
import { type OpenTransport, type TransportSettings, UNSUPPORTED_VERSION } from "./transports/transport.ts";

const NETWORK_HANDSHAKE_MS = 4000;
/** A command may have to download the server first. */
const LOCAL_HANDSHAKE_MS = 60_000;
const PROBE_MS = 1500;
const PING_MS = 2000;
/** A lasting connection that has been silent for longer than this is checked before a call is trusted to it. */
const QUIET_MS = 1000;
/** The least time for which a list of tools is kept, whatever its `ttlMs`. */
const MIN_LIST_TTL_MS = 1000;
const LIST_MS = 30_000;
const MAX_PAGES = 1000;
const RELISTEN_MS = 1000;
/** The caller's signal is the deadline, so the SDK's own is set as far off as a timer allows. */
const NEVER_MS = MAX_TIMER_MS;
/** The JSON-RPC errors that blame the request itself. Any other may come from a gateway that lost the real reply. */
const REQUEST_ERRORS = [PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS];

const URL_ELICITATION_REQUIRED = -32042;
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
      let cause = await this.#causeOf(signal.aborted ? signal.reason : error);
      if (cause instanceof ProtocolError) cause = (await this.#lossOfSession(cause)) ?? cause;
      if (cause instanceof ProtocolError) {
        if (!tool) throw this.#errorReply(cause);
        return (!call.hasStarted && pagesIn(cause)) || this.#resultOfError(cause, tool.isLaterRound || call.hasStarted);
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

  /** Finds why a call has no result: the server's error reply to it, or a failure. */
  async #causeOf(error: unknown): Promise<ProtocolError | Failure> {
    const isAboutRevision =
      error instanceof ProtocolError && error.code === UNSUPPORTED_VERSION && this.era === "modern";
    if (error instanceof ProtocolError && !isAboutRevision) return error;
    const failure = this.#explain(error);
    const { kind, message, details } = failure;
    const { rpcError, isReply } = details;
    if (kind === "rejected" && this.era === "legacy") {
      // HTTP 400 may mean a lost session, or may come from the tool. A ping on the same session tells them apart.
      const ping = await this.#failureOfPing();
      if (ping?.endsSession) {
        // A ping runs no tool. If it gets the very answer that the call got, that answer was not the tool's.
        const isSame = ping.details.status === details.status && ping.details.serverText === details.serverText;
        return isSame && !isReply ? ping : failure;
      }
      // Replacing a session that works would only disturb the others who use it.
      if (!ping && !isReply) return new Failure("unusable", message, details);
    }
    return rpcError && isReply && (kind === "rejected" || kind === "unusable") ? protocolErrorOf(rpcError) : failure;
  }

  /**
   * Some servers and gateways answer for a session that they have lost with an ordinary error reply. The request for the
   * tools, which has worked before, then gets the same error. A ping would not do: servers answer it without a session.
   */
  async #lossOfSession({ code, message }: ProtocolError): Promise<Failure | undefined> {
    if (this.era !== "legacy") return undefined;
    const listed = await this.#pageOfTools(undefined, PING_MS).catch((error: unknown) => error);
    if (!(listed instanceof ProtocolError) || listed.code !== code) return undefined;
    const summary = `no longer accepts the session (error ${code})`;
    const said = `${summary}: ${this.#settings.secrets.quote(message)}`;
    const failure = this.#failed(new Failure("forgotten", said, { summary }));
    // The session may have ended while the tool ran.
    return REQUEST_ERRORS.includes(code) ? failure : new Failure("rejected", said, { summary });
  }

  /** Gives nothing if the server still answers on this session, even if it answers that it does not know `ping`. */
  async #failureOfPing(): Promise<Failure | undefined> {
    try {
      await this.#client.ping({ timeout: PING_MS });
      return undefined;
    } catch (error) {
      const code = error instanceof Failure && error.details.rpcError?.code;
      return error instanceof ProtocolError || code === METHOD_NOT_FOUND ? undefined : this.#failed(error);
    }
  }

  /** An error reply becomes the call's result only if it shows that the server never began the call. Otherwise this throws. */
  #resultOfError(error: ProtocolError, hasBegun: boolean): JsonObject {
    if (!REQUEST_ERRORS.includes(error.code) || hasBegun) throw this.#errorReply(error);
    return { isError: true, content: [{ type: "text", text: error.message }] };
  }

  #errorReply({ code, message }: ProtocolError): Failure {
    const rpcError = { code, message: this.#settings.secrets.hide(message) };
    return new Failure("unusable", `answered with error ${code}: ${rpcError.message}`, { rpcError, isReply: true });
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

/** Error -32042 says that the server will not run the call until a person has been to some pages. */
function pagesIn({ code, data }: ProtocolError): JsonObject | undefined {
  const pages = code === URL_ELICITATION_REQUIRED && isObject(data) ? data.elicitations : undefined;
  if (!Array.isArray(pages) || pages.length === 0) return undefined;
  return { resultType: PAGES_REQUIRED, inputRequests: Object.fromEntries(pages.map((params, i) => [i, { params }])) };
}
