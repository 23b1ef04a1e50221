import { getHeapStatistics } from "node:v8";

/** Parsed JSON can take twenty times the room of its text, so this much of it can fill a third of the heap. */
const MAX_REQUEST_BYTES = getHeapStatistics().heap_size_limit / 64;

export interface SlotRequest {
  tenant: string;
  /** How much of the run's input and context must be read from the store. */
  bytes: number;
  /** False once the run has ended, or the process is closing. */
  isWanted(): boolean;
}

/** Limits how many runs each tenant has running, and the total size of their requests. Other runs wait for a slot. */
export class RunSlots {
  readonly #byTenant = new Map<string, { runs: number; bytes: number }>();
  readonly #waiting = new Map<SlotRequest, (isTaken: boolean) => void>();
  #bytes = 0;

  constructor(private readonly runsPerTenant: () => number) {}

  /** Resolves to true once the run has a slot, which it must `release`, or to false once it no longer wants one. */
  take(request: SlotRequest): Promise<boolean> {
    return new Promise((resolve) => {
      if (!this.#settle(request, resolve)) this.#waiting.set(request, resolve);
    });
  }

  release({ tenant, bytes }: SlotRequest): void {
    this.#count(tenant, -1, -bytes);
    this.review();
  }

  /** Checks each waiting run again, oldest first. */
  review(): void {
    for (const [request, resolve] of this.#waiting) if (this.#settle(request, resolve)) this.#waiting.delete(request);
  }

  #settle({ tenant, bytes, isWanted }: SlotRequest, resolve: (isTaken: boolean) => void): boolean {
    const held = this.#byTenant.get(tenant) ?? { runs: 0, bytes: 0 };
    // Each tenant may always run one large request, so that no other tenant can keep it waiting.
    const fits = bytes === 0 || held.bytes === 0 || this.#bytes + bytes <= MAX_REQUEST_BYTES;
    const wanted = isWanted();
    if (wanted && !(fits && held.runs < this.runsPerTenant())) return false;
    if (wanted) this.#count(tenant, 1, bytes);
    resolve(wanted);
    return true;
  }

  #count(tenant: string, runs: number, bytes: number): void {
    const held = this.#byTenant.get(tenant) ?? { runs: 0, bytes: 0 };
    this.#byTenant.set(tenant, { runs: held.runs + runs, bytes: held.bytes + bytes });
    if (held.runs + runs === 0) this.#byTenant.delete(tenant);
    this.#bytes += bytes;
  }
}
