import { randomUUID } from "node:crypto";
import type pg from "pg";
import { BelayError, messageOf } from "../../core/errors.ts";
import { settingsFor } from "./driver.ts";
import { Session } from "./session.ts";

const CHANNEL = "belay";
/** A notification holds under 8,000 bytes, and its header takes some. */
const PART_BYTES = 7900;

export interface Receiver {
  onMessage(message: string): void;
  /** The connection has been made anew, so messages may have been missed. */
  onReconnect(): void;
}

/** `message` in pieces that each fit a notification, cut between characters. */
function* partsOf(message: string): Generator<string> {
  const encoder = new TextEncoder();
  const room = new Uint8Array(PART_BYTES);
  for (let rest = message; rest; ) {
    const { read } = encoder.encodeInto(rest, room);
    yield rest.slice(0, read);
    rest = rest.slice(read);
  }
}

/**
 * Messages of any length to every other process on the database, by `LISTEN` and `NOTIFY`. Each arrives whole and in
 * its sender's order, or not at all. A message must be well-formed text with no NUL, as JSON is.
 */
export class Broadcast {
  readonly #id = randomUUID();
  readonly #url: string;
  #session: Session | undefined;

  constructor(url: string) {
    this.#url = url;
  }

  async open(receiver: Receiver): Promise<void> {
    const setUp = async (client: pg.Client): Promise<void> => {
      let message = "";
      // The parts of a message are sent in one transaction, so nothing comes between them.
      client.on("notification", ({ payload = "" }) => {
        const [, sender, left, part] = /^(\S+) (\d+) (.*)$/s.exec(payload) ?? [];
        if (sender === undefined || sender === this.#id) return;
        message += part;
        if (left !== "0") return;
        const whole = message;
        message = "";
        receiver.onMessage(whole);
      });
      // Notifications are never on disk, so there is no reason to wait for it.
      await client.query(`set synchronous_commit = off; listen ${CHANNEL}`);
      receiver.onReconnect();
    };
    this.#session = new Session(settingsFor(this.#url), { setUp });
    await this.#session.open().catch((error: unknown) => {
      throw new BelayError("store_unavailable", `Cannot LISTEN on the PostgreSQL database: ${messageOf(error)}`);
    });
  }

  /** Never fails: while there is no connection, the message is dropped. */
  async send(message: string): Promise<void> {
    const parts = [...partsOf(message)].map((part, index, all) => `${this.#id} ${all.length - 1 - index} ${part}`);
    await this.#session?.query(`select pg_notify('${CHANNEL}', part) from unnest($1::text[]) as part`, [parts]);
  }

  async close(): Promise<void> {
    await this.#session?.close();
  }
}
