import { BelayError } from "../core/errors.ts";
import { MAX_DEPTH } from "../util/json.ts";

interface Traits {
  /** Whether the request may have taken effect. It is false only where there is proof that it did not. */
  mayHaveRun: boolean;
  /** Whether another attempt could work. A write is still sent again only if `mayHaveRun` is false. */
  retryable: boolean;
  /** Whether a new session could help. */
  stale: boolean;
  /** Whether it counts towards the breaker. */
  unhealthy: boolean;
}

const KINDS = {
  /** No byte of the request reached the server. */
  unreachable: { mayHaveRun: false, retryable: true, stale: true, unhealthy: true },
  unauthorized: { mayHaveRun: false, retryable: true, stale: true, unhealthy: false },
  /** The server does not know the session. */
  forgotten: { mayHaveRun: false, retryable: true, stale: true, unhealthy: false },
  busy: { mayHaveRun: false, retryable: true, stale: false, unhealthy: false },
  refused: { mayHaveRun: false, retryable: false, stale: false, unhealthy: false },
  /** The server wants a person to sign in, for the first time or for more scope. */
  sign_in: { mayHaveRun: false, retryable: false, stale: false, unhealthy: false },
  /** The connection ended before the reply came. */
  cut: { mayHaveRun: true, retryable: true, stale: true, unhealthy: true },
  /** A call was refused, but perhaps only after its tool had run, as with HTTP 400. A new session may still help. */
  rejected: { mayHaveRun: true, retryable: true, stale: true, unhealthy: false },
  /** The server failed, or took too long. */
  faulty: { mayHaveRun: true, retryable: true, stale: false, unhealthy: true },
  /** No usable reply came, and asking again would not change that. */
  unusable: { mayHaveRun: true, retryable: false, stale: false, unhealthy: false },
} as const satisfies Record<string, Traits>;

export type FailureKind = keyof typeof KINDS;

interface FailureDetails {
  status?: number;
  /** The step of connecting that failed, where the kind does not tell. */
  step?: "credentials" | "spawn" | "handshake";
  /** Whether a token endpoint refused the client, as opposed to being down. */
  isCredentialRefused?: boolean;
  /** The system's code for a network error, such as `ECONNREFUSED`. */
  systemCode?: string;
  retryAfterMs?: number;
  /** The `Bearer` challenge with which the server asked for a sign-in. */
  challenge?: string;
  /** What the body of an HTTP error said. */
  serverText?: string;
  /** The message without that text. */
  summary?: string;
  /** The JSON-RPC error that an HTTP error held. */
  rpcError?: { code: number; message: string; data?: unknown };
  /** Whether that error has the id of the call that was sent. */
  isReply?: boolean;
}

/** Why a request to a server got no reply. The message holds no secret, and continues `server "name" …`. */
export class Failure extends Error {
  override readonly name = "Failure";
  readonly kind: FailureKind;
  readonly traits: Traits;
  readonly details: FailureDetails;

  constructor(kind: FailureKind, message: string, details: FailureDetails = {}) {
    super(message);
    this.kind = kind;
    this.traits = KINDS[kind];
    this.details = details;
  }

  /** The message for other tenants to see. It leaves out the server's own text, which may be about one tenant's call. */
  get summary(): string {
    return this.details.summary ?? this.message;
  }

  /** Whether the request was refused for a reason that also applies to later requests on its session. */
  get endsSession(): boolean {
    return this.traits.stale && !this.traits.mayHaveRun;
  }

  /** Whether the credential was refused, or could not be had. */
  get concernsCredential(): boolean {
    return this.kind === "unauthorized" || this.details.status === 403 || this.details.step === "credentials";
  }

  /** Whether the server is out of reach for now, whichever transport or revision is tried. */
  get blocksEveryRoute(): boolean {
    return ["unreachable", "unauthorized", "sign_in", "busy"].includes(this.kind) || this.details.status === 403;
  }

  /** This failure as `Tool.call` throws it. `generation` tells a refresh which attempt to connect it should replace. */
  toToolError(server: string, generation?: string): BelayError {
    const { mayHaveRun, retryable, stale } = this.traits;
    return new BelayError(mayHaveRun ? "tool_may_have_run" : "tool_not_run", `server "${server}" ${this.message}`, {
      cause: this,
      retryable,
      retryAfterMs: this.details.retryAfterMs,
      details: stale && generation ? { stale: generation } : {},
    });
  }
}

/** The server's error reply to a request, if that is why `error` was thrown. */
export function errorReplyIn(error: unknown): FailureDetails["rpcError"] {
  const { cause } = Object(error);
  return cause instanceof Failure && cause.kind === "unusable" && cause.details.isReply
    ? cause.details.rpcError
    : undefined;
}

export function tooLarge(maxBytes: number): Failure {
  return new Failure("unusable", `sent a message over the limit of ${maxBytes} bytes; ask it for less`);
}

export function tooDeep(): Failure {
  return new Failure("unusable", `sent a reply that nests deeper than the limit of ${MAX_DEPTH} levels`);
}
