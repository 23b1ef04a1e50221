import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { waitAtMost } from "../../util/abort.ts";

const CHECK_EVERY_MS = 1000;
const RECONNECT_EVERY_MS = 250;
/** A server that takes longer than this to connect, or to answer a query that costs it nothing, counts as gone. */
const SILENCE_MS = 4000;
const CLOSE_WAIT_MS = 500;

export interface SessionHooks {
  setUp?(client: pg.Client): Promise<void>;
  onLost?(cause: unknown): void;
}

/**
 * One connection with state of its own, such as a lock or a `LISTEN`. It is checked every second, and whenever it is
 * lost it is made and set up again.
 */
export class Session {
  #client: pg.Client | undefined;
  #connecting: Promise<void> | undefined;
  readonly #closed = new AbortController();

  constructor(
    private readonly settings: pg.ClientConfig,
    private readonly hooks: SessionHooks,
  ) {}

  /** Throws if the first attempt fails. */
  async open(): Promise<void> {
    await this.connected();
    void this.#keepConnected();
  }

  /** Resolves at once if there is a connection. Otherwise it waits for one attempt, and throws if that fails. */
  async connected(): Promise<void> {
    if (this.#client) return;
    this.#connecting ??= this.#connect().finally(() => (this.#connecting = undefined));
    await this.#connecting;
  }

  /** Never fails: with no connection it does nothing, and a failure drops the connection. */
  async query(text: string, values?: unknown[]): Promise<void> {
    const client = this.#client;
    await client?.query(text, values).catch((error: unknown) => this.drop(error, client));
  }

  /** Gives up the connection, unless another has already taken its place. */
  drop(cause: unknown, client = this.#client): void {
    if (!client || client !== this.#client) return;
    this.#client = undefined;
    client.connection.stream.destroy();
    this.hooks.onLost?.(cause);
  }

  async close(): Promise<void> {
    this.#closed.abort();
    const client = this.#client;
    this.#client = undefined;
    if (client) await waitAtMost(client.end(), CLOSE_WAIT_MS);
    client?.connection.stream.destroy();
  }

  async #connect(): Promise<void> {
    this.#closed.signal.throwIfAborted();
    const client = new pg.Client({ ...this.settings, connectionTimeoutMillis: SILENCE_MS, query_timeout: SILENCE_MS });
    client.on("error", (error) => this.drop(error, client));
    try {
      await client.connect();
      // So that the server lets go of what a vanished machine held, in seconds and not in hours.
      await client.query("set tcp_keepalives_idle = 5; set tcp_keepalives_interval = 2; set tcp_keepalives_count = 3");
      await this.hooks.setUp?.(client);
      this.#closed.signal.throwIfAborted();
      this.#client = client;
    } catch (error) {
      client.connection.stream.destroy();
      throw error;
    }
  }

  async #keepConnected(): Promise<void> {
    const { signal } = this.#closed;
    for (let checkedAt = Date.now(); !signal.aborted; ) {
      await this.connected().catch(() => {});
      if (Date.now() - checkedAt >= CHECK_EVERY_MS) {
        checkedAt = Date.now();
        await this.query("select");
      }
      await sleep(RECONNECT_EVERY_MS, undefined, { signal, ref: false }).catch(() => {});
    }
  }
}
