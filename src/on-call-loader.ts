import type { Host } from "./host/host.ts";
import type { OnCallFigures } from "./middleware/prometheus.ts";
import type { Outbox } from "./notifiers/outbox.ts";
import type { Triggers } from "./triggers/triggers.ts";
import { serialQueue } from "./util/serial-queue.ts";

/** Loads the triggers and the notifiers, each once the config first has one, whether at the start or at a reload. */
export class OnCallLoader {
  #triggers: Triggers | undefined;
  #outbox: Outbox | undefined;
  #isClosed = false;
  readonly #serially = serialQueue();

  constructor(
    private readonly host: Host,
    private readonly consoleUrl: () => string,
  ) {}

  update(): Promise<void> {
    const { host } = this;
    return this.#serially(async () => {
      if (this.#isClosed) return;
      if (Object.keys(host.config.triggers).length > 0) {
        this.#triggers ??= new (await import("./triggers/triggers.ts")).Triggers(host);
        host.onCall.triggers = this.#triggers;
      }
      if (Object.keys(host.config.notifiers).length > 0) {
        this.#outbox ??= new (await import("./notifiers/outbox.ts")).Outbox(host, this.consoleUrl);
      }
      await this.#outbox?.update();
    });
  }

  async figures(): Promise<OnCallFigures> {
    const triggers = Object.keys(this.host.config.triggers);
    return { triggers, receipts: this.#triggers?.totals ?? [], notifiers: (await this.#outbox?.figures()) ?? [] };
  }

  close(): Promise<void> {
    this.#isClosed = true;
    return this.#serially(async () => void (await Promise.all([this.#triggers?.close(), this.#outbox?.close()])));
  }
}
