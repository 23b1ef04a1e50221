import {
  INTERNAL_ERROR,
  type JSONRPCMessage,
  METHOD_NOT_FOUND,
  ProtocolError,
  type RequestId,
  type Transport as SdkTransport,
  type TransportSendOptions,
} from "@modelcontextprotocol/client";
import { isObject, type JsonObject, MAX_DEPTH, nestsDeeperThan } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import { rounded } from "../util/long-integers.ts";
import { Failure, tooDeep } from "./failure.ts";
import type {
  OpenTransport,
  SendOptions,
  Transport,
  TransportEvents,
  TransportSettings,
} from "./transports/transport.ts";

/**
 * The SDK's client gets this in place of a reply that `rawResult` takes, so that it ends the request. It cannot be given
 * the real reply with a loose schema: under revision 2026-07-28 it first applies its own strict one.
 */
const PLACEHOLDER_RESULT = {
  resultType: "complete",
  content: [],
  tools: [],
  contents: [],
  resources: [],
  resourceTemplates: [],
  ttlMs: 0,
  cacheScope: "private",
};
const NO_SUCH_METHOD = { code: METHOD_NOT_FOUND, message: "Method not found" };

interface RawRequestOptions extends Pick<SendOptions, "signal" | "unrepeatable"> {
  /** Called with the id of each request that the server makes on this request's own stream. */
  onRequest?(id: RequestId): void;
}

interface RawRequest extends RawRequestOptions {
  /** Set when the SDK sends the request. */
  id?: RequestId;
  /** A `Failure` if the reply that came cannot be read. */
  reply?: JsonObject | Failure;
}

/** A reply that cannot be read, and that belongs to one of these requests. */
interface UnreadableReply {
  failure: Failure;
  candidates: Set<RawRequest>;
}

/** Presents one of Belay's transports as the transport that the SDK's client expects. */
export class SdkAdapter implements SdkTransport {
  onmessage?: SdkTransport["onmessage"];
  onclose?: () => void;
  hasPerRequestStream = false;
  /** How long a server may ignore the question of which revisions it speaks, before it is taken for an older one. */
  probeMs: number | undefined;
  /** Why the transport closed, if it did so by itself. */
  failure: Failure | undefined;
  /** When the server last sent anything, by `performance.now()`. */
  heardAt = 0;
  readonly #events: Pick<TransportEvents, "lost" | "missed">;
  readonly #byTag = new Map<RequestId | undefined, RawRequest>();
  /** The key is the id as text, since some servers send a number back as a string. */
  readonly #byId = new Map<string, RawRequest>();
  readonly #unreadable = new Set<UnreadableReply>();
  #transport: Transport | undefined;
  #version: string | undefined;
  #tags = 0;
  #closed: Promise<void> | undefined;

  constructor(events: Pick<TransportEvents, "lost" | "missed">) {
    this.#events = events;
  }

  async open(openTransport: OpenTransport, settings: TransportSettings, signal: AbortSignal): Promise<void> {
    const closed = (failure: Failure): void => {
      if (this.#closed) return;
      this.failure = failure;
      this.#events.lost(failure);
      void this.close();
    };
    const message: TransportEvents["message"] = (message, during) => this.#receive(message, during);
    const unreadable: TransportEvents["unreadable"] = (failure, id) => this.#receiveUnreadable(failure, id);
    const transport = await openTransport(settings, { ...this.#events, message, unreadable, closed }, signal);
    if (this.#closed) await transport.close();
    else this.#transport = transport;
  }

  async start(): Promise<void> {}

  setProtocolVersion(version: string): void {
    this.#version = version;
  }

  /**
   * Runs one request of the SDK's client, and returns its result as the server sent it. The SDK would refuse a whole
   * result for one flaw, such as one bad tool in a list. `ask` must pass its options on: they tag the request for `send`.
   */
  async rawResult(
    options: RawRequestOptions,
    ask: (options: { relatedRequestId: RequestId }) => Promise<unknown>,
  ): Promise<JsonObject> {
    const raw: RawRequest = { ...options };
    const tag = `raw-${this.#tags++}`;
    this.#byTag.set(tag, raw);
    try {
      await ask({ relatedRequestId: tag });
      if (raw.reply instanceof Failure) throw raw.reply;
      const { result, error } = raw.reply ?? {};
      if (isObject(error)) throw protocolErrorOf(error);
      if (isObject(result)) return result;
      throw new Failure("unusable", "replied with neither a result nor an error");
    } finally {
      this.#byTag.delete(tag);
      this.#byId.delete(String(raw.id));
      this.#ruleOut(raw);
    }
  }

  async send(message: JSONRPCMessage, options: TransportSendOptions = {}): Promise<void> {
    if (!this.#transport || this.#closed) throw new Failure("unreachable", this.failure?.message ?? "is not connected");
    const request = "method" in message && "id" in message ? message : undefined;
    const raw = request && this.#byTag.get(options.relatedRequestId);
    if (raw) {
      raw.id = request.id;
      this.#byId.set(String(raw.id), raw);
    }
    const sent = this.#transport.send(message, {
      headers: options.headers,
      version: this.#version,
      signal: raw?.signal ?? options.requestSignal,
      unrepeatable: raw?.unrepeatable,
    });
    if (request?.method === "server/discover") return this.#probe(request.id, sent);
    await sent;
    if (request?.method === "subscriptions/listen" && this.hasPerRequestStream) options.onRequestStreamEnd?.();
  }

  close(): Promise<void> {
    if (!this.#closed) {
      this.#closed = Promise.resolve()
        .then(() => this.#transport?.close())
        .catch(() => {});
      this.onclose?.();
    }
    return this.#closed;
  }

  #receive(message: JSONRPCMessage, during: RequestId | undefined): void {
    if (this.#closed) return;
    this.heardAt = performance.now();
    if ("method" in message && "id" in message) this.#byId.get(String(during))?.onRequest?.(message.id);
    const raw = "method" in message ? undefined : this.#byId.get(String(message.id));
    if (raw) this.#settle(raw, message);
    else this.onmessage?.(forSdk(message));
  }

  #settle(raw: RawRequest, reply: RawRequest["reply"]): void {
    if (raw.reply || raw.id === undefined) return;
    raw.reply = reply;
    this.onmessage?.({ jsonrpc: "2.0", id: raw.id, result: PLACEHOLDER_RESULT });
  }

  /** Fails the request that the reply belongs to. If it has no id, that is the request left when the others are answered. */
  #receiveUnreadable(failure: Failure, id: RequestId | undefined): void {
    const waiting = [...this.#byId.values()].filter((raw) => !raw.reply);
    const candidates = new Set(waiting.filter((raw) => id === undefined || String(raw.id) === String(id)));
    this.#unreadable.add({ failure, candidates });
    this.#assignUnreadable();
  }

  #ruleOut(ended: RawRequest): void {
    for (const reply of this.#unreadable) {
      // If the request ended with no reply, the unreadable one may have been its own, so no other request is blamed.
      if (reply.candidates.delete(ended) && !ended.reply) this.#unreadable.delete(reply);
    }
    this.#assignUnreadable();
  }

  #assignUnreadable(): void {
    const all = [...this.#unreadable];
    for (const reply of all) {
      const { failure, candidates } = reply;
      // If there are as many unreadable replies as requests that they can belong to, each request has had one.
      const rivals = all.filter((other) => [...other.candidates].every((raw) => candidates.has(raw)));
      if (candidates.size > rivals.filter((other) => other.candidates.size > 0).length) continue;
      this.#unreadable.delete(reply);
      for (const raw of candidates) this.#settle(raw, failure);
    }
  }

  /** Older servers answer `server/discover` with silence or any HTTP error. The SDK is then told "method not found". */
  async #probe(id: RequestId, sent: Promise<void>): Promise<void> {
    const listener = this.onmessage;
    const refuse = (error = NO_SUCH_METHOD): void => listener?.({ jsonrpc: "2.0", id, error });
    if (this.probeMs) setTimeout(refuse, this.probeMs).unref();
    await sent.catch((error: unknown) => {
      if (!(error instanceof Failure) || error.blocksEveryRoute) throw error;
      refuse(error.details.rpcError);
    });
  }
}

/** Gives a JSON-RPC error with all that it says in its message. Throws if it nests too deeply to be written. */
export function protocolErrorOf(error: JsonObject): ProtocolError {
  if (nestsDeeperThan(error, MAX_DEPTH)) throw tooDeep();
  const { code, message, data } = error;
  const details = data === undefined || data === null ? "" : `\n${typeof data === "string" ? data : encodeJson(data)}`;
  return new ProtocolError(Number(code), typeof message === "string" ? message + details : encodeJson(error), data);
}

/** The SDK cannot take deep nesting or a `LongInteger`. A server's request keeps its digits, since only Belay reads it. */
function forSdk(message: JSONRPCMessage): JSONRPCMessage {
  if (!nestsDeeperThan(message, MAX_DEPTH)) return "method" in message && "id" in message ? message : rounded(message);
  if ("method" in message) return { ...message, params: {} };
  return { jsonrpc: "2.0", id: message.id, error: { code: INTERNAL_ERROR, message: tooDeep().message } };
}
