import type { NotifierSettings } from "../config/notifier-settings.ts";
import type { Host } from "../host/host.ts";
import { BackgroundLoops } from "../host/loops.ts";
import { fingerprint } from "../util/json.ts";
import { Dispatcher } from "./dispatcher.ts";
import type { Notifier } from "./notifier.ts";

const POLL_EVERY_MS = 250;

/** What one notifier has done since the process started, and what it has yet to send. */
export interface NotifierFigures {
  notifier: string;
  sent: number;
  failed: number;
  waiting: number;
  oldestAt?: string;
}

async function createNotifier(name: string, settings: NotifierSettings, host: Host): Promise<Notifier> {
  if (settings.type === "slack") return (await import("./slack/notifier.ts")).createSlackNotifier(name, settings, host);
  return (await import("./webhook.ts")).createWebhookNotifier(settings);
}

/** Keeps a dispatcher running for each configured notifier, so that a dead notifier holds up no other. */
export class Outbox {
  readonly #dispatchers = new Map<string, { version: string; dispatcher: Dispatcher }>();
  readonly #loops: BackgroundLoops;

  /** `consoleUrl` gives the address of the console, with a slash at its end. */
  constructor(
    private readonly host: Host,
    private readonly consoleUrl: () => string,
  ) {
    this.#loops = new BackgroundLoops(host.logger);
    this.#loops.repeat("send notices", POLL_EVERY_MS, async () => {
      await Promise.all(this.#all.map((dispatcher) => dispatcher.poll()));
    });
  }

  /** Follows the config. A notifier whose settings have changed is closed, and made anew. */
  async update(): Promise<void> {
    const { notifiers } = this.host.config;
    for (const [name, { version, dispatcher }] of this.#dispatchers) {
      if (fingerprint(notifiers[name]) === version) continue;
      this.#dispatchers.delete(name);
      await dispatcher.close();
    }
    for (const [name, settings] of Object.entries(notifiers)) {
      if (this.#dispatchers.has(name)) continue;
      const key = { tenant: settings.tenant, notifier: name };
      const dispatcher = new Dispatcher(
        key,
        await createNotifier(name, settings, this.host),
        this.host,
        this.consoleUrl,
      );
      this.#dispatchers.set(name, { version: fingerprint(settings), dispatcher });
    }
  }

  figures(): Promise<NotifierFigures[]> {
    const figuresOf = async ({ key, sent, failed }: Dispatcher): Promise<NotifierFigures> => {
      // The other metrics matter most when the store is down.
      const backlog = await this.host.store.notices.backlog(key).catch(() => ({ waiting: Number.NaN }));
      return { notifier: key.notifier, sent, failed, ...backlog };
    };
    return Promise.all(this.#all.map(figuresOf));
  }

  async close(): Promise<void> {
    await this.#loops.stop();
    await Promise.all(this.#all.map((dispatcher) => dispatcher.close()));
  }

  get #all(): Dispatcher[] {
    return [...this.#dispatchers.values()].map(({ dispatcher }) => dispatcher);
  }
}
