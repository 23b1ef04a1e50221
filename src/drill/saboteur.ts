import type { Credential } from "../mcp/credentials.ts";
import { Failure } from "../mcp/failure.ts";
import type { OpenTransport, SendOptions, Transport, TransportEvents } from "../mcp/transports/transport.ts";

const STAGED = "staged by the drill";

interface Line {
  events: TransportEvents;
  isForgotten: boolean;
  /** What to do in place of handing on a reply, by the id of its request. */
  lostReplies: Map<string, () => void>;
}

/**
 * Stands between Belay and its transports to one server, and fails as that server might. Like the real ones, most of these
 * faults last until Belay has done what cures them. The server sees none of it, only reconnections and repeated reads.
 */
export class Saboteur {
  /** How many tool calls have been let through to the server. */
  delivered = 0;
  /** How often Belay has run into a fault. */
  struck = 0;
  /** Whether the last tool call went out with no `Mcp-Session-Id`. */
  sentNoSessionId = false;
  readonly #lines = new Set<Line>();
  readonly #watched = new WeakSet<Credential>();
  #isTokenExpired = false;
  #isDown = false;
  #nextCall: "hangs" | "loses_reply" | undefined;

  /** Every request gets a 401, until a token has been fetched from its source again. */
  expireToken(): void {
    this.#isTokenExpired = true;
  }

  /** The sessions that exist now get a 404 for good. */
  expireSessions(): void {
    for (const line of this.#lines) line.isForgotten = true;
  }

  /** The next call is never answered. */
  hangNextCall(): void {
    this.#nextCall = "hangs";
  }

  /** The next call runs, and the connection is cut in place of its reply. */
  loseNextReply(): void {
    this.#nextCall = "loses_reply";
  }

  /** Connections end, and new ones are refused until `heal`. */
  takeDown(): void {
    this.#isDown = true;
    for (const { events } of this.#lines) events.closed(new Failure("cut", `closed the connection (${STAGED})`));
  }

  heal(): void {
    this.#isTokenExpired = false;
    this.#isDown = false;
    this.#nextCall = undefined;
    for (const line of this.#lines) line.isForgotten = false;
  }

  /** For the pool's `wrapTransport`. */
  wrap(open: OpenTransport): OpenTransport {
    return async (settings, events, signal) => {
      if (settings.credential) this.#watch(settings.credential);
      this.#turnAway();
      const line: Line = { events, isForgotten: false, lostReplies: new Map() };
      const message: TransportEvents["message"] = (message, during) => {
        const lose = "method" in message ? undefined : line.lostReplies.get(String(message.id));
        if (lose) lose();
        else events.message(message, during);
      };
      const transport = await open(settings, { ...events, message }, signal);
      this.#lines.add(line);
      return {
        send: (message, options) => this.#send(transport, line, message, options),
        close: () => {
          this.#lines.delete(line);
          return transport.close();
        },
      };
    };
  }

  async #send(
    transport: Transport,
    line: Line,
    message: Parameters<Transport["send"]>[0],
    options: SendOptions,
  ): Promise<void> {
    this.#turnAway(line);
    if (!("method" in message && "id" in message && message.method === "tools/call"))
      return transport.send(message, options);
    const fate = this.#nextCall;
    this.#nextCall = undefined;
    if (fate) this.struck++;
    if (fate === "hangs") return;
    this.delivered++;
    this.sentNoSessionId = transport.sessionId === undefined;
    if (!fate) return transport.send(message, options);
    await new Promise<void>((resolve, reject) => {
      line.lostReplies.set(String(message.id), resolve);
      transport.send(message, options).catch(reject);
    });
    throw new Failure("cut", `dropped the connection before it replied (${STAGED})`);
  }

  #turnAway(line?: Line): void {
    let failure: Failure;
    if (this.#isDown) failure = new Failure("unreachable", `is unreachable (${STAGED})`);
    else if (this.#isTokenExpired) failure = new Failure("unauthorized", `rejected the token (${STAGED})`);
    else if (line?.isForgotten) failure = new Failure("forgotten", `does not know the session (${STAGED})`);
    else return;
    this.struck++;
    throw failure;
  }

  /** The real token has not expired, so its source may well give the same one again. What counts is that it was asked. */
  #watch(credential: Credential): void {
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
