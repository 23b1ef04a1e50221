import type { NewReceipt, ReceiptOutcome, Refusal, TriggerKey } from "../core/triggers.ts";
import type { Host } from "../host/host.ts";
import { abridge } from "../util/text.ts";

const DETAIL_CHARS = 300;

export interface ReceiptTotal {
  trigger: string;
  outcome: ReceiptOutcome;
  count: number;
}

/** Stores the receipts that change no thread, and counts all of this process's receipts for the metrics. */
export class Receipts {
  readonly #totals = new Map<string, ReceiptTotal>();
  readonly #unsaved = new Map<string, { trigger: TriggerKey; outcome: Refusal; count: number; detail: string }>();

  constructor(private readonly host: Pick<Host, "store" | "logger">) {}

  get totals(): ReceiptTotal[] {
    return [...this.#totals.values()];
  }

  count({ trigger }: TriggerKey, { outcome, count = 1 }: Pick<NewReceipt, "outcome" | "count">): void {
    const key = `${trigger}/${outcome}`;
    this.#totals.set(key, { trigger, outcome, count: (this.#totals.get(key)?.count ?? 0) + count });
  }

  async record(trigger: TriggerKey, receipt: NewReceipt): Promise<void> {
    await this.host.store.triggers.record(trigger, receipt);
    this.count(trigger, receipt);
  }

  /** Anyone can cause a refusal, and the store may be the reason for it, so refusals are added up here and saved later. */
  refuse(trigger: TriggerKey, outcome: Refusal, cause: string): void {
    const key = `${trigger.trigger}/${outcome}`;
    const detail = abridge(cause, DETAIL_CHARS);
    const earlier = this.#unsaved.get(key)?.count ?? 0;
    if (earlier === 0) this.host.logger.warn({ trigger: trigger.trigger, outcome }, "a trigger refused a request");
    this.#unsaved.set(key, { trigger, outcome, count: earlier + 1, detail });
    this.count(trigger, { outcome });
  }

  /** The refusals of one kind in one minute share a receipt. Those that cannot be saved are kept for the next time. */
  async saveRefusals(): Promise<void> {
    const minute = new Date().toISOString().slice(0, 16);
    for (const [key, { trigger, ...refusals }] of [...this.#unsaved]) {
      await this.host.store.triggers.record(trigger, { ...refusals, id: `${refusals.outcome}_${minute}` });
      const latest = this.#unsaved.get(key);
      if (latest && latest.count > refusals.count) latest.count -= refusals.count;
      else this.#unsaved.delete(key);
    }
  }
}
