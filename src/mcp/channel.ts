import {
  type JSONRPCMessage,
  METHOD_NOT_FOUND,
  ProtocolError,
  type RequestId,
  type Transport,
  type TransportSendOptions,
} from "@modelcontextprotocol/client";
import { isObject, type JsonObject } from "../core/json.ts";
import { Failure } from "./failure.ts";
import type { OpenWire, SendOptions, Wire, WireEvents, WireSettings } from "./wires/wire.ts";

/** What the SDK's client is given in place of a reply that `Channel.exchange` takes for itself. */
const BLANK_RESULT = { resultType: "complete", content: [], tools: [], ttlMs: 0, cacheScope: "private" };
const NO_SUCH_METHOD = { code: METHOD_NOT_FOUND, message: "Method not found" };

export interface Exchange extends Pick<SendOptions, "signal" | "unrepeatable"> {
  /** Called with the id of each request that the server makes on this request's own stream. */
  onRequest?(id: RequestId): void;
}

interface Open extends Exchange {
  id?: RequestId;
  reply?: JsonObject;
}

/** A wire, as the transport that the SDK's client expects. */
export class Channel implements Transport {
  onmessage?: Transport["onmessage"];
  onclose?: () => void;
  hasPerRequestStream = false;
  /** How long a server may ignore the question of which revisions it speaks, before it is taken for an older one. */
  probeMs: number | undefined;
  /** Why the wire closed, if it did so by itself. */
  failure: Failure | undefined;
  readonly #events: Pick<WireEvents, "lost" | "missed">;
  readonly #byTicket = new Map<RequestId | undefined, Open>();
  /** By the id as text, since some servers send a number back as a string. */
  readonly #byId = new Map<string, Open>();
  #wire: Wire | undefined;
  #version: string | undefined;
  #tickets = 0;
  #closed: Promise<void> | undefined;

  constructor(events: Pick<WireEvents, "lost" | "missed">) {
    this.#events = events;
  }

  async open(openWire: OpenWire, settings: WireSettings, signal: AbortSignal): Promise<void> {
    const closed = (failure: Failure): void => {
      if (this.#closed) return;
      this.failure = failure;
      this.#events.lost(failure);
      void this.close();
    };
    const message: WireEvents["message"] = (message, during) => this.#receive(message, during);
    const wire = await openWire(settings, { ...this.#events, message, closed }, signal);
    if (this.#closed) await wire.close();
    else this.#wire = wire;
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
      const { result, error } = open.reply ?? {};
      if (isObject(error)) throw new ProtocolError(Number(error.code), String(error.message ?? JSON.stringify(error)));
      if (isObject(result)) return result;
      throw new Failure("unusable", "replied with neither a result nor an error");
    } finally {
      this.#byTicket.delete(ticket);
      this.#byId.delete(String(open.id));
    }
  }

  async send(message: JSONRPCMessage, options: TransportSendOptions = {}): Promise<void> {
    if (!this.#wire || this.#closed) throw new Failure("unreachable", this.failure?.message ?? "is not connected");
    const request = "method" in message && "id" in message ? message : undefined;
    const open = request && this.#byTicket.get(options.relatedRequestId);
    if (open) {
      open.id = request.id;
      this.#byId.set(String(open.id), open);
    }
    const sent = this.#wire.send(message, {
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
        .then(() => this.#wire?.close())
        .catch(() => {});
      this.onclose?.();
    }
    return this.#closed;
  }

  #receive(message: JSONRPCMessage, during: RequestId | undefined): void {
    if (this.#closed) return;
    if ("method" in message && "id" in message) this.#byId.get(String(during))?.onRequest?.(message.id);
    const open = "method" in message ? undefined : this.#byId.get(String(message.id));
    if (open?.id === undefined) this.onmessage?.(message);
    else {
      open.reply ??= message;
      this.onmessage?.({ jsonrpc: "2.0", id: open.id, result: BLANK_RESULT });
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
