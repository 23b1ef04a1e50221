import type { Socket as NetSocket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { SocketModeClient } from "@slack/socket-mode";
import type { Logger } from "../../core/logger.ts";
import { dispatcherOn } from "../../net/http-client.ts";
import { Deadline, untilAborted, waitAtMost } from "../../util/abort.ts";
import { clientOptions, failureOf, httpClientFor, noLogger, type SlackAddress } from "./api.ts";

const CONNECT_TIMEOUT_MS = 20_000;
const FIRST_PAUSE_MS = 250;
const MAX_PAUSE_MS = 30_000;
/** A connection that ends sooner than this counts as a failure, so that Slack is not asked again and again. */
const STEADY_MS = 10_000;
const CLOSE_WAIT_MS = 1000;

export interface SlackApp extends SlackAddress {
  appToken: string;
}

/** An event or a press of a button. Slack sends an event again, a few times, until it is acknowledged. */
export interface Envelope {
  body: unknown;
  retry_num?: number;
  ack(): Promise<void>;
}

/**
 * Keeps a Socket Mode connection open until it is closed. The package's own reconnecting is off, because it ends the
 * process with an unhandled rejection if Slack cannot be reached at that moment.
 */
export class Socket {
  readonly #closing = new AbortController();
  readonly #handling = new Set<Promise<void>>();
  readonly #running: Promise<void>;
  #lastProblem: string | undefined;

  /** `handle` must not reject. */
  constructor(
    private readonly app: SlackApp,
    private readonly handle: (envelope: Envelope, signal: AbortSignal) => Promise<void>,
    private readonly logger: Logger,
  ) {
    this.#running = this.#run();
  }

  async close(): Promise<void> {
    await waitAtMost(Promise.all(this.#handling), CLOSE_WAIT_MS);
    this.#closing.abort();
    await this.#running;
  }

  async #run(): Promise<void> {
    const { signal } = this.#closing;
    let pauseMs = 0;
    while (!signal.aborted) {
      const { lastedMs = 0, retryAfterMs = 0 } = await this.#connect();
      pauseMs = lastedMs > STEADY_MS ? 0 : Math.min(pauseMs * 2 || FIRST_PAUSE_MS, MAX_PAUSE_MS);
      await sleep(Math.max(pauseMs, retryAfterMs), undefined, { signal }).catch(() => {});
    }
  }

  /** Resolves when the connection has ended, or could not be made. */
  async #connect(): Promise<{ lastedMs?: number; retryAfterMs?: number }> {
    const { signal } = this.#closing;
    const deadline = new Deadline(CONNECT_TIMEOUT_MS, () => new Error("Slack did not answer in time"), signal);
    let socket: NetSocket | undefined;
    const open = async (origin: URL): Promise<NetSocket> => {
      socket = await httpClientFor(this.app).connect(origin);
      return socket;
    };
    const client = new SocketModeClient({
      appToken: this.app.appToken,
      autoReconnectEnabled: false,
      logger: noLogger,
      clientOptions: clientOptions(this.app, deadline.signal),
      dispatcher: this.app.proxy || this.app.tls ? dispatcherOn(open) : undefined,
    });
    const ended = new Promise((resolve) => client.once("disconnected", resolve));
    client.on("slack_event", (envelope: Envelope) => {
      const handling = this.handle(envelope, signal).finally(() => this.#handling.delete(handling));
      this.#handling.add(handling);
    });
    try {
      await untilAborted(client.start(), deadline.signal).finally(() => deadline.release());
      const since = performance.now();
      if (this.#lastProblem) this.logger.info({}, "Socket Mode has connected to Slack");
      this.#lastProblem = undefined;
      await untilAborted(ended, signal);
      return { lastedMs: performance.now() - since };
    } catch (error) {
      const { message, retryAfterMs } = failureOf(error ?? "the WebSocket closed before Slack had greeted it");
      if (!signal.aborted && message !== this.#lastProblem) {
        this.logger.warn({}, `buttons and mentions do not work until Socket Mode connects: ${message}`);
      }
      this.#lastProblem = message;
      return { retryAfterMs };
    } finally {
      await client.disconnect();
      // The package ends a stalled socket only if it has opened it itself.
      socket?.destroy();
    }
  }
}
