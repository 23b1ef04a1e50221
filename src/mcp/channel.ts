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

/** What the SDK's client is given in place of a reply that `Channel.exchange` takes for itself. */
const BLANK_RESULT = { resultType: "complete", content: [], tools: [], ttlMs: 0, cacheScope: "private" };
const NO_SUCH_METHOD = { code: METHOD_NOT_FOUND, message: "Method not found" };

export interface Exchange extends Pick<SendOptions, "signal" | "unrepeatable"> {
  /** Called with the id of each request that the server makes on this request's own stream. */
  onRequest?(id: RequestId): void;
}

interface Open extends Exchange {
  id?: RequestId;
  /** Or why the reply that came cannot be read. */
  reply?: JsonObject | Failure;
}

/** A reply that cannot be read, and that belongs to one of these requests. */
interface Unclaimed {
  failure: Failure;
  candidates: Set<Open>;
}

/** A transport, as the transport that the SDK's client expects. */
export class Channel implements SdkTransport {
  onmessage?: SdkTransport["onmessage"];
  onclose?: () => void;
  hasPerRequestStream = false;
  /** How long a server may ignore the question of which revisions it speaks, before it is taken for an older one. */
  probeMs: number | undefined;
  /** Why the transport closed, if it did so by itself. */
  failure: Failure | undefined;
  readonly #events: Pick<TransportEvents, "lost" | "missed">;
  readonly #byTicket = new Map<RequestId | undefined, Open>();
  /** By the id as text, since some servers send a number back as a string. */
  readonly #byId = new Map<string, Open>();
  readonly #unclaimed = new Set<Unclaimed>();
  #transport: Transport | undefined;
  #version: string | undefined;
  #tickets = 0;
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
   * Runs one request of the SDK's client, which must be made with the options given to `ask`, and returns its result
   * as the server sent it. The SDK would refuse a whole result for one flaw, such as one bad tool in a list.
   */
  async exchange(
    exchange: Exchange,
    ask: (options: { relatedRequestId: RequestId }) => Promise<unknown>,
  ): Promise<JsonObject> {
    const open: Open = { ...exchange };
    const ticket = `exchange-${this.#tickets++}`;
    this.#byTicket.set(ticket, open);
    try {
      await ask({ relatedRequestId: ticket });
      if (open.reply instanceof Failure) throw open.reply;
      const { result, error } = open.reply ?? {};
      if (isObject(error)) throw protocolErrorOf(error);
      if (isObject(result)) return result;
      throw new Failure("unusable", "replied with neither a result nor an error");
    } finally {
      this.#byTicket.delete(ticket);
      this.#byId.delete(String(open.id));
      this.#ruleOut(open);
    }
  }

  async send(message: JSONRPCMessage, options: TransportSendOptions = {}): Promise<void> {
    if (!this.#transport || this.#closed) throw new Failure("unreachable", this.failure?.message ?? "is not connected");
    const request = "method" in message && "id" in message ? message : undefined;
    const open = request && this.#byTicket.get(options.relatedRequestId);
    if (open) {
      open.id = request.id;
      this.#byId.set(String(open.id), open);
    }
    const sent = this.#transport.send(message, {
      headers: options.headers,
      version: this.#version,
      signal: open?.signal ?? options.requestSignal,
      unrepeatable: open?.unrepeatable,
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
    if ("method" in message && "id" in message) this.#byId.get(String(during))?.onRequest?.(message.id);
    const open = "method" in message ? undefined : this.#byId.get(String(message.id));
    if (open) this.#settle(open, message);
    else this.onmessage?.(forSdk(message));
  }

  #settle(open: Open, reply: Open["reply"]): void {
    if (open.reply || open.id === undefined) return;
    open.reply = reply;
    this.onmessage?.({ jsonrpc: "2.0", id: open.id, result: BLANK_RESULT });
  }

  /** Fails the request that the reply belongs to. With no id, that is the one left when the others are answered. */
  #receiveUnreadable(failure: Failure, id: RequestId | undefined): void {
    const waiting = [...this.#byId.values()].filter((open) => !open.reply);
    const candidates = new Set(waiting.filter((open) => id === undefined || String(open.id) === String(id)));
    this.#unclaimed.add({ failure, candidates });
    this.#assignUnclaimed();
  }

  #ruleOut(ended: Open): void {
    for (const unclaimed of this.#unclaimed) {
      // A request that ended with no reply may have been the one.
      if (unclaimed.candidates.delete(ended) && !ended.reply) this.#unclaimed.delete(unclaimed);
    }
    this.#assignUnclaimed();
  }

  #assignUnclaimed(): void {
    const all = [...this.#unclaimed];
    for (const unclaimed of all) {
      const { failure, candidates } = unclaimed;
      // Two such replies for the same two requests are one for each.
      const rivals = all.filter((other) => [...other.candidates].every((open) => candidates.has(open)));
      if (candidates.size > rivals.filter((other) => other.candidates.size > 0).length) continue;
      this.#unclaimed.delete(unclaimed);
      for (const open of candidates) this.#settle(open, failure);
    }
  }

  /** Older servers meet the probe with silence or with any HTTP error. The SDK is told that they do not know it. */
  async #probe(id: RequestId, sent: Promise<void>): Promise<void> {
    const listener = this.onmessage;
    const refuse = (error = NO_SUCH_METHOD): void => listener?.({ jsonrpc: "2.0", id, error });
    if (this.probeMs) setTimeout(refuse, this.probeMs).unref();
    await sent.catch((error: unknown) => {
      if (!(error instanceof Failure) || error.barsAccess) throw error;
      refuse(error.particulars.rpcError);
    });
  }
}

/** A JSON-RPC error, with all that it says in its message. Throws if it nests too deeply to be written. */
export function protocolErrorOf(error: JsonObject): ProtocolError {
  if (nestsDeeperThan(error, MAX_DEPTH)) throw tooDeep();
  const { code, message, data } = error;
  const details = data === undefined || data === null ? "" : `\n${typeof data === "string" ? data : encodeJson(data)}`;
  return new ProtocolError(Number(code), typeof message === "string" ? message + details : encodeJson(error));
}

/** The SDK recurses over a message, and takes only plain numbers. A request keeps its digits, since Belay reads it. */
function forSdk(message: JSONRPCMessage): JSONRPCMessage {
  if (!nestsDeeperThan(message, MAX_DEPTH)) return "method" in message && "id" in message ? message : rounded(message);
  if ("method" in message) return { ...message, params: {} };
  return { jsonrpc: "2.0", id: message.id, error: { code: INTERNAL_ERROR, message: tooDeep().message } };
}
