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
import { messageOf } from "../core/errors.ts";
import { MAX_TIMER_MS, untilAborted } from "../util/abort.ts";
import { newId } from "../util/ids.ts";
import { type JsonObject, MAX_DEPTH, nestsDeeperThan } from "../util/json.ts";
import { manifest } from "../util/manifest.ts";
import { Channel, protocolErrorOf } from "./channel.ts";
import { type FormAnswer, isForm } from "./elicitation.ts";
import { Failure, tooDeep } from "./failure.ts";
import { type Flight, Flights } from "./flights.ts";
import { checkHeaderValues, withSoundHeaders } from "./header-parameters.ts";
import type { TransportName } from "./settings.ts";
import { type OpenTransport, type TransportSettings, UNSUPPORTED_VERSION } from "./transports/transport.ts";

const PROBE_MS = 1500;
const PING_MS = 2000;
const LIST_MS = 30_000;
const MAX_PAGES = 1000;
const RELISTEN_MS = 1000;
/** The caller's signal is the deadline, so the SDK's own is set as far off as a timer allows. */
const NEVER_MS = MAX_TIMER_MS;
/** The JSON-RPC errors that fault the request itself. Any other may be a gateway's, for a reply that it lost. */
const REQUEST_ERRORS = [PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS];

/** One way to reach a server. `era` is the protocol generation to expect: `unknown` asks, but not for long. */
export interface Route {
  transport: TransportName;
  era: "unknown" | "modern" | "legacy";
}

export interface CallRequest {
  params: { name: string; arguments: JsonObject; _meta?: JsonObject };
  /** Says which arguments the 2026 protocol repeats in headers. */
  inputSchema: JsonObject;
  safe: boolean;
}

/** One client of the SDK, from its handshake to its close. A refresh replaces it whole. */
export class Session {
  readonly id = newId("client");
  readonly route: Route;
  /** Why it can take no new calls. */
  failure: Failure | undefined;
  /** Whether the server's tools may differ from the last listing. */
  toolsChanged = false;
  onLost?: (failure: Failure) => void;
  readonly #settings: TransportSettings;
  readonly #client: Client;
  readonly #channel: Channel;
  readonly #flights = new Flights();
  readonly #askers = new Map<RequestId, Flight>();
  readonly #ended = new AbortController();
  #onIdle?: () => void;
  /** The tenants whose calls have been turned away as if the session were lost. */
  readonly #turnedAway = new Set<string>();

  constructor(route: Route, settings: TransportSettings) {
    this.route = route;
    this.#settings = settings;
    setMaxListeners(0, this.#ended.signal);
    const missed = (): void => {
      this.toolsChanged = true;
    };
    this.#channel = new Channel({ missed, lost: (failure) => this.#lose(failure) });
    this.#channel.hasPerRequestStream = route.transport === "http";
    this.#channel.probeMs = route.era === "unknown" ? PROBE_MS : undefined;
    this.#client = new Client(
      { name: "belay", version: manifest.version },
      {
        capabilities: { elicitation: { form: {} } },
        versionNegotiation: { mode: route.era === "legacy" ? "legacy" : "auto" },
      },
    );
    this.#client.onerror = (error) => settings.log.debug({ error: this.#quote(error) }, "[MCP] protocol error");
    this.#client.setNotificationHandler("notifications/tools/list_changed", missed);
    // A handler of the method's own would be wrapped in checks that refuse long integers.
    this.#client.fallbackRequestHandler = (request) => this.#answer(request);
  }

  get protocolVersion(): string | undefined {
    return this.#client.getNegotiatedProtocolVersion();
  }

  get era(): Route["era"] {
    return this.#client.getProtocolEra() ?? "unknown";
  }

  get busy(): boolean {
    return this.#flights.size > 0;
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
    return this.failure.particulars.status !== undefined && this.#turnedAway.size > 0 && !this.#turnedAway.has(tenant);
  }

  /** Opens the transport and shakes hands. After a failure, the caller still has to `close`. */
  async connect(openTransport: OpenTransport, signal: AbortSignal): Promise<void> {
    try {
      await untilAborted(this.#channel.open(openTransport, this.#settings, signal), signal);
      await untilAborted(this.#client.connect(this.#channel, { timeout: NEVER_MS }), signal);
    } catch (error) {
      throw this.#explain(error);
    }
    if (this.era === "modern" && this.#client.getServerCapabilities()?.tools?.listChanged) void this.#listen();
  }

  /** Every page of the server's tools, unchecked. */
  async listTools(): Promise<unknown[]> {
    const tools: unknown[] = [];
    const seen = new Set<string>();
    const { signal } = this.#ended;
    const { log } = this.#settings;
    this.toolsChanged = false;
    try {
      for (let cursor: string | undefined; seen.size < MAX_PAGES; ) {
        const request = { method: "tools/list", params: cursor ? { cursor } : {} } as const;
        const page = await this.#channel.exchange({ signal }, (options) =>
          this.#client.request(request, { ...options, timeout: LIST_MS }),
        );
        if (Array.isArray(page.tools)) tools.push(...page.tools);
        if (typeof page.nextCursor !== "string" || !page.nextCursor || seen.has(page.nextCursor)) break;
        cursor = page.nextCursor;
        seen.add(cursor);
      }
      const readable = tools.filter((tool) => !nestsDeeperThan(tool, MAX_DEPTH));
      if (readable.length < tools.length) log.warn({ problem: tooDeep().message }, "[MCP] dropped a malformed tool");
      return this.#usesHeaderParameters ? withSoundHeaders(readable, log) : readable;
    } catch (error) {
      if (error instanceof ProtocolError && !this.#client.getServerCapabilities()?.tools) return [];
      throw this.#failed(error);
    }
  }

  /** Sends one `tools/call`, once. Gives the result as it came, or the refusal of a bad request as one; throws a `Failure`. */
  async call({ params, inputSchema, safe }: CallRequest, flight: Flight): Promise<JsonObject> {
    if (this.#usesHeaderParameters) checkHeaderValues(inputSchema, params.arguments);
    const { signal } = flight;
    const onRequest = (id: RequestId): void => {
      this.#askers.set(id, flight);
      setImmediate(() => this.#askers.delete(id));
    };
    let answered = true;
    this.#flights.add(flight);
    try {
      const result = await this.#channel.exchange({ signal, unrepeatable: !safe, onRequest }, (options) =>
        this.#client.callTool(params, {
          ...options,
          signal,
          timeout: NEVER_MS,
          onprogress: ({ progress, total, message }) => flight.progress({ progress, total, message }),
          // Given a definition, the SDK does not look one up, nor send the call again with a newer one.
          toolDefinition: { name: params.name, inputSchema: { ...inputSchema, type: "object" } },
        }),
      );
      if (nestsDeeperThan(result, MAX_DEPTH)) throw tooDeep();
      return result;
    } catch (error) {
      const cause = await this.#causeOf(signal.aborted ? signal.reason : error);
      if (cause instanceof ProtocolError) return this.#resultOfError(cause, flight);
      answered = !cause.traits.mayHaveRun || cause.particulars.isReply === true;
      if (cause.endsSession) this.#turnedAway.add(flight.tenant);
      throw this.#failed(cause);
    } finally {
      this.#flights.remove(flight, answered);
      if (!this.busy) this.#onIdle?.();
    }
  }

  /** Closes once the calls in flight have ended. */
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
    this.#flights.abortAll(new Failure("cut", "was disconnected before it replied"));
    return this.#channel.close();
  }

  /** Why a call has no result: the server's error reply to it, or a failure. */
  async #causeOf(error: unknown): Promise<ProtocolError | Failure> {
    const isAboutRevision =
      error instanceof ProtocolError && error.code === UNSUPPORTED_VERSION && this.era === "modern";
    if (error instanceof ProtocolError && !isAboutRevision) return error;
    const failure = this.#explain(error);
    const { kind, message, particulars } = failure;
    const { status, said, rpcError, isReply } = particulars;
    if (kind === "rejected" && this.era === "legacy") {
      const ping = await this.#failureOfPing();
      if (ping?.endsSession) {
        // A ping runs no tool. If it gets the very answer that the call got, that answer was not the tool's.
        const isSame = ping.particulars.status === status && ping.particulars.said === said;
        return isSame && !isReply ? ping : failure;
      }
      // Replacing a session that works would only disturb the others who use it.
      if (!ping && !isReply) return new Failure("unusable", message, particulars);
    }
    return rpcError && isReply && (kind === "rejected" || kind === "unusable") ? protocolErrorOf(rpcError) : failure;
  }

  /** Nothing, if the server still answers on this session, if only to say that it knows no ping. */
  async #failureOfPing(): Promise<Failure | undefined> {
    try {
      await this.#client.ping({ timeout: PING_MS });
      return undefined;
    } catch (error) {
      const code = error instanceof Failure && error.particulars.rpcError?.code;
      return error instanceof ProtocolError || code === METHOD_NOT_FOUND ? undefined : this.#failed(error);
    }
  }

  /** An error reply is the call's result only if it shows that the call was not taken up. Otherwise this throws. */
  #resultOfError({ code, message }: ProtocolError, flight: Flight): JsonObject {
    if (REQUEST_ERRORS.includes(code) && !flight.isAccepted) {
      return { isError: true, content: [{ type: "text", text: message }] };
    }
    throw new Failure("unusable", `answered with error ${code}: ${this.#settings.secrets.hide(message)}`);
  }

  #lose(failure: Failure): void {
    const first = !this.failure;
    this.failure = failure;
    if (first) this.onLost?.(failure);
  }

  /** A request that was turned away for the session's sake ends the session's use. */
  #failed(error: unknown): Failure {
    const failure = this.#explain(error);
    if (failure.endsSession && !this.failure) this.#lose(failure);
    return failure;
  }

  /** An error that no transport has vouched for counts as "may have run". */
  #explain(error: unknown): Failure {
    if (error instanceof Failure) return error;
    if (error instanceof Error && error.cause instanceof Failure) return error.cause;
    if (error instanceof ProtocolError && error.code === UNSUPPORTED_VERSION) {
      return new Failure("forgotten", `speaks another revision of MCP (${this.#quote(error)})`);
    }
    return this.#channel.failure ?? new Failure("faulty", `failed: ${this.#quote(error)}`);
  }

  #quote(error: unknown): string {
    return this.#settings.secrets.quote(messageOf(error));
  }

  async #answer({ id, method, params = {} }: JSONRPCRequest): Promise<FormAnswer> {
    if (method !== "elicitation/create") throw new ProtocolError(METHOD_NOT_FOUND, "Method not found");
    if (!isForm(params))
      throw new ProtocolError(INVALID_PARAMS, "The client answers only forms, with a message and a schema.");
    const asker = this.#askers.get(id) ?? (await this.#flights.askerOfNewQuestion());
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
