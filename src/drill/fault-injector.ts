import type { Credential } from "../mcp/credentials.ts";
import { Failure } from "../mcp/failure.ts";
import type { OpenTransport, SendOptions, Transport, TransportEvents } from "../mcp/transports/transport.ts";

const STAGED = "staged by the drill";
/** The drill's tool may be Belay's reader of resources. */
const CALLS = ["tools/call", "resources/list", "resources/read"];

/** What the injector knows about one open transport. */
interface TransportState {
  events: TransportEvents;
  isSessionExpired: boolean;
  /** Callbacks for the replies that are to be dropped, by the id of their request. */
  lostReplies: Map<string, () => void>;
}

/**
 * Wraps Belay's transports to one server, and makes them fail as that server might. Like real faults, most of these last
 * until Belay has done what cures them. The server itself sees only reconnections and repeated reads.
 */
export class FaultInjector {
  /** How many tool calls have been let through to the server. */
  delivered = 0;
  /** How often Belay has run into a fault. */
  hits = 0;
  /** Whether the last tool call went out with no `Mcp-Session-Id`. */
  sentNoSessionId = false;
  readonly #states = new Set<TransportState>();
  readonly #watched = new WeakSet<Credential>();
  #isTokenExpired = false;
  #isDown = false;
  #nextCall: "hangs" | "loses_reply" | undefined;

  /** Every request gets a 401, until a token has been fetched from its source again. */
  expireToken(): void {
    this.#isTokenExpired = true;
  }

  /** Every request of a session that exists now gets a 404. */
  expireSessions(): void {
    for (const state of this.#states) state.isSessionExpired = true;
  }

  /** The next call is never answered. */
  hangNextCall(): void {
    this.#nextCall = "hangs";
  }

  /** The next call runs, and the connection is cut in place of its reply. */
  loseNextReply(): void {
    this.#nextCall = "loses_reply";
  }

  /** Connections end, and new ones are refused until `clear`. */
  takeDown(): void {
    this.#isDown = true;
    for (const { events } of this.#states) events.closed(new Failure("cut", `closed the connection (${STAGED})`));
  }

  clear(): void {
    this.#isTokenExpired = false;
    this.#isDown = false;
    this.#nextCall = undefined;
    for (const state of this.#states) state.isSessionExpired = false;
  }

  /** For the pool's `wrapTransport`. */
  wrap(open: OpenTransport): OpenTransport {
    return async (settings, events, signal) => {
      if (settings.credential) this.#watchRenewals(settings.credential);
      this.#throwIfRefused();
      const state: TransportState = { events, isSessionExpired: false, lostReplies: new Map() };
      const message: TransportEvents["message"] = (message, during) => {
        const lose = "method" in message ? undefined : state.lostReplies.get(String(message.id));
        if (lose) lose();
        else events.message(message, during);
      };
      const transport = await open(settings, { ...events, message }, signal);
      this.#states.add(state);
      return {
        send: (message, options) => this.#send(transport, state, message, options),
        close: () => {
          this.#states.delete(state);
          return transport.close();
        },
      };
    };
  }

  async #send(
    transport: Transport,
    state: TransportState,
    message: Parameters<Transport["send"]>[0],
    options: SendOptions,
  ): Promise<void> {
    this.#throwIfRefused(state);
    if (!("method" in message && "id" in message && CALLS.includes(message.method)))
      return transport.send(message, options);
    const fault = this.#nextCall;
    this.#nextCall = undefined;
    if (fault) this.hits++;
    if (fault === "hangs") return;
    this.delivered++;
    this.sentNoSessionId = transport.sessionId === undefined;
    if (!fault) return transport.send(message, options);
    await new Promise<void>((resolve, reject) => {
      state.lostReplies.set(String(message.id), resolve);
      transport.send(message, options).catch(reject);
    });
    throw new Failure("cut", `dropped the connection before it replied (${STAGED})`);
  }

  #throwIfRefused(state?: TransportState): void {
    let failure: Failure;
    if (this.#isDown) failure = new Failure("unreachable", `is unreachable (${STAGED})`);
    else if (this.#isTokenExpired) failure = new Failure("unauthorized", `rejected the token (${STAGED})`);
    else if (state?.isSessionExpired) failure = new Failure("forgotten", `does not know the session (${STAGED})`);
    else return;
    this.hits++;
    throw failure;
  }

  /** Ends the token fault when Belay asks for a new token. The source may return the same one, since it has not really expired. */
  #watchRenewals(credential: Credential): void {
    if (this.#watched.has(credential)) return;
    this.#watched.add(credential);
    const renew = credential.renew.bind(credential);
    credential.renew = async () => {
      const token = await renew();
      this.#isTokenExpired = false;
      return token;
    };
  }
}
