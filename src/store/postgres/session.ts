import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { waitAtMost } from "../../core/abort.ts";

const CHECK_EVERY_MS = 2000;
const RECONNECT_EVERY_MS = 250;
const QUERY_TIMEOUT_MS = 10_000;

/** One connection with state of its own, such as a lock or a `LISTEN`. Whenever it is lost it is made and set up again. */
export class Session {
  #client: pg.Client | undefined;
  readonly #closed = new AbortController();

  constructor(
    private readonly settings: pg.ClientConfig,
    private readonly setUp: (client: pg.Client) => Promise<void>,
  ) {}

  /** Throws if the first attempt fails. */
  async open(): Promise<void> {
    await this.#connect();
    void this.#keepUp();
  }

  /** Says whether it worked. A failure drops the connection. */
  async query(text: string, values?: unknown[]): Promise<boolean> {
    const client = this.#client;
    try {
      return (await client?.query(text, values)) !== undefined;
    } catch {
      await this.#drop(client);
      return false;
    }
  }

  async close(): Promise<void> {
    this.#closed.abort();
    await this.#drop(this.#client);
  }

  async #connect(): Promise<void> {
    const client = new pg.Client({ ...this.settings, query_timeout: QUERY_TIMEOUT_MS });
    client.on("error", () => void this.#drop(client));
    try {
      await client.connect();
      // So that the server lets go of what a vanished machine held, in seconds and not in hours.
      await client.query("set tcp_keepalives_idle = 5; set tcp_keepalives_interval = 2; set tcp_keepalives_count = 3");
      await this.setUp(client);
      this.#closed.signal.throwIfAborted();
      this.#client = client;
    } catch (error) {
      await this.#drop(client);
      throw error;
    }
  }

  async #keepUp(): Promise<void> {
    const { signal } = this.#closed;
    for (let checked = Date.now(); !signal.aborted; ) {
      if (!this.#client) await this.#connect().catch(() => {});
      else if (Date.now() - checked >= CHECK_EVERY_MS && (await this.query("select"))) checked = Date.now();
      await sleep(RECONNECT_EVERY_MS, undefined, { signal, ref: false }).catch(() => {});
    }
  }

  async #drop(client: pg.Client | undefined): Promise<void> {
    if (this.#client === client) this.#client = undefined;
    if (client) await waitAtMost(client.end(), 1000);
  }
}
