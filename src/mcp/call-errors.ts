import {
  INVALID_PARAMS,
  INVALID_REQUEST,
  METHOD_NOT_FOUND,
  PARSE_ERROR,
  ProtocolError,
} from "@modelcontextprotocol/client";
import { isObject, type JsonObject } from "../util/json.ts";
import { PAGES_REQUIRED } from "./ask-person.ts";
import { Failure } from "./failure.ts";
import { protocolErrorOf } from "./sdk-adapter.ts";
import type { Era } from "./transports/routes.ts";
import { type TransportSettings, UNSUPPORTED_VERSION } from "./transports/transport.ts";

const PING_MS = 2000;
/** The JSON-RPC errors that blame the request itself. Any other may come from a gateway that lost the real reply. */
const REQUEST_ERRORS = [PARSE_ERROR, INVALID_REQUEST, METHOD_NOT_FOUND, INVALID_PARAMS];
const URL_ELICITATION_REQUIRED = -32042;

/** What is needed of the session on which a call has failed. Neither of its requests runs a tool. */
interface ProbedSession {
  era(): Era;
  ping(timeoutMs: number): Promise<unknown>;
  listTools(timeoutMs: number): Promise<unknown>;
  explain(error: unknown): Failure;
  /** Like `explain`, but also marks the session as lost if the failure ends it. */
  failed(error: unknown): Failure;
}

/** Decides whether a call's error came from its tool or from a lost session, and whether the tool may have run. */
export class CallErrors {
  constructor(
    private readonly session: ProbedSession,
    private readonly secrets: TransportSettings["secrets"],
  ) {}

  /** Finds why a call has no result: the server's error reply to it, or a failure. */
  async causeOf(error: unknown): Promise<ProtocolError | Failure> {
    const cause = await this.#replyOrFailure(error);
    return (cause instanceof ProtocolError && (await this.#lossOfSession(cause))) || cause;
  }

  async #replyOrFailure(error: unknown): Promise<ProtocolError | Failure> {
    const isAboutRevision =
      error instanceof ProtocolError && error.code === UNSUPPORTED_VERSION && this.session.era() === "modern";
    if (error instanceof ProtocolError && !isAboutRevision) return error;
    const failure = this.session.explain(error);
    const { kind, message, details } = failure;
    const { rpcError, isReply } = details;
    if (kind === "rejected" && this.session.era() === "legacy") {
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
    if (this.session.era() !== "legacy") return undefined;
    const listed = await this.session.listTools(PING_MS).catch((error: unknown) => error);
    if (!(listed instanceof ProtocolError) || listed.code !== code) return undefined;
    const summary = `no longer accepts the session (error ${code})`;
    const said = `${summary}: ${this.secrets.quote(message)}`;
    const failure = this.session.failed(new Failure("forgotten", said, { summary }));
    // The session may have ended while the tool ran.
    return REQUEST_ERRORS.includes(code) ? failure : new Failure("rejected", said, { summary });
  }

  /** Gives nothing if the server still answers on this session, even if it answers that it does not know `ping`. */
  async #failureOfPing(): Promise<Failure | undefined> {
    try {
      await this.session.ping(PING_MS);
      return undefined;
    } catch (error) {
      const code = error instanceof Failure && error.details.rpcError?.code;
      return error instanceof ProtocolError || code === METHOD_NOT_FOUND ? undefined : this.session.failed(error);
    }
  }

  /** An error reply becomes the call's result only if it shows that the server never began the call. Otherwise this throws. */
  resultOf(error: ProtocolError, hasBegun: boolean): JsonObject {
    if (!REQUEST_ERRORS.includes(error.code) || hasBegun) throw this.failureOf(error);
    return { isError: true, content: [{ type: "text", text: error.message }] };
  }

  failureOf({ code, message }: ProtocolError): Failure {
    const rpcError = { code, message: this.secrets.hide(message) };
    return new Failure("unusable", `answered with error ${code}: ${rpcError.message}`, { rpcError, isReply: true });
  }
}

/** Error -32042 says that the server will not run the call until a person has been to some pages. */
export function pagesIn({ code, data }: ProtocolError): JsonObject | undefined {
  const pages = code === URL_ELICITATION_REQUIRED && isObject(data) ? data.elicitations : undefined;
  if (!Array.isArray(pages) || pages.length === 0) return undefined;
  return { resultType: PAGES_REQUIRED, inputRequests: Object.fromEntries(pages.map((params, i) => [i, { params }])) };
}
