import type { JSONRPCMessage, RequestId, Transport as SdkTransport } from "@modelcontextprotocol/client";
import type { Logger } from "../../core/logger.ts";
import type { Cookies } from "../../net/cookies.ts";
import type { Credential } from "../credentials.ts";
import type { Failure } from "../failure.ts";
import type { Secrets } from "../secrets.ts";
import type { ServerEntry } from "../settings.ts";

/** The JSON-RPC errors with which a 2026 server refuses a request before any handler sees it. */
export const HEADER_MISMATCH = -32020;
export const UNSUPPORTED_VERSION = -32022;

/**
 * Carries messages to and from one server. Belay has its own transports because the SDK's do not say whether a failed
 * request left this process, nor on which request's stream a message came.
 */
export interface Transport {
  /** The `Mcp-Session-Id`, if a Streamable HTTP server has issued one. */
  readonly sessionId?: string;
  /** Sends once, and rejects with a `Failure` that says whether the server may have got the message. */
  send(message: JSONRPCMessage, options: SendOptions): Promise<void>;
  close(): Promise<void>;
}

export interface SendOptions {
  headers?: Readonly<Record<string, string>>;
  /** The protocol version that was agreed. */
  version?: string;
  /** Aborts once nobody waits for the reply. */
  signal?: AbortSignal;
  /** Marks a write, for which the transport should do all it can to learn whether the request arrived. */
  unrepeatable?: boolean;
}

export interface TransportEvents {
  /** `during` is the request on whose stream the message came, on transports that have such streams. */
  message(message: JSONRPCMessage, during?: RequestId): void;
  /** A reply came that cannot be read. `id` is that of its request, if it could be made out. */
  unreadable(failure: Failure, id?: RequestId): void;
  /** Notifications may have been missed. */
  missed(): void;
  /** New requests would fail, but those under way may still be answered. */
  lost(failure: Failure): void;
  /** No more messages will come. */
  closed(failure: Failure): void;
}

/** Makes a new instance of the bundled server that an entry names. */
export type BuiltinFactory = (entry: ServerEntry) => Promise<{
  connect(transport: SdkTransport): Promise<void>;
  close(): Promise<void>;
}>;

export interface TransportSettings {
  entry: ServerEntry;
  credential: Credential | undefined;
  /** Each session has its own, so no cookie passes from one credential to another. */
  cookies: Cookies;
  secrets: Secrets;
  log: Logger;
  maxMessageBytes: number;
  builtin: BuiltinFactory | undefined;
  /** Set when a server that was already down is tried again. Its start-up output has then been logged before. */
  isRoutineRetry?: boolean;
}

/** Opens a transport, or rejects with a `Failure`. `signal` ends the opening, and has no effect after it. */
export type OpenTransport = (
  settings: TransportSettings,
  events: TransportEvents,
  signal: AbortSignal,
) => Promise<Transport>;
