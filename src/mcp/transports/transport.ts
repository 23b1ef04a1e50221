import type { JSONRPCMessage, RequestId } from "@modelcontextprotocol/client";
import type { Logger } from "../../core/logger.ts";
import type { Credential } from "../credentials.ts";
import type { Failure } from "../failure.ts";
import type { Secrets } from "../secrets.ts";
import type { ServerEntry } from "../settings.ts";

/** The JSON-RPC errors with which a 2026 server turns a request away before any handler sees it. */
export const HEADER_MISMATCH = -32020;
export const UNSUPPORTED_VERSION = -32022;

export interface SendOptions {
  headers?: Readonly<Record<string, string>>;
  /** The protocol version that was agreed. */
  version?: string;
  /** Aborts once nobody waits for the reply. */
  signal?: AbortSignal;
  /** Set for a request that could not be sent again. */
  unrepeatable?: boolean;
}

/**
 * Carries messages to and from one server. These stand in for the SDK's transports, whose errors do not tell whether
 * a request left this process, nor their messages which request they belong to.
 */
export interface Transport {
  /** Over Streamable HTTP, if the server has issued one. */
  readonly sessionId?: string;
  /** Sends once, and rejects with a `Failure` that says if the server may have got the message. */
  send(message: JSONRPCMessage, options: SendOptions): Promise<void>;
  close(): Promise<void>;
}

export interface TransportEvents {
  /** `during` is the request on whose stream the message came, on transports that have such streams. */
  message(message: JSONRPCMessage, during?: RequestId): void;
  /** A reply came that cannot be read. `id` is that of its request, if that much can be told. */
  unreadable(failure: Failure, id?: RequestId): void;
  /** Notifications may have been missed. */
  missed(): void;
  /** New requests are of no use, but those under way may yet be answered. */
  lost(failure: Failure): void;
  /** Nothing more will come. */
  closed(failure: Failure): void;
}

export interface TransportSettings {
  entry: ServerEntry;
  credential: Credential | undefined;
  secrets: Secrets;
  log: Logger;
  maxMessageBytes: number;
  /** Set while a server that stays down is tried again, unasked: what it says then has been logged before. */
  isRoutineRetry?: boolean;
}

/** Opens a transport, or rejects with a `Failure`. `signal` gives up the opening, and means nothing after it. */
export type OpenTransport = (
  settings: TransportSettings,
  events: TransportEvents,
  signal: AbortSignal,
) => Promise<Transport>;
