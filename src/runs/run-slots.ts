import { getHeapStatistics } from "node:v8";

/** Parsed JSON can take twenty times the room of its text, so this much of it can fill a third of the heap. */
const MAX_REQUEST_BYTES = getHeapStatistics().heap_size_limit / 64;

const NONE_HELD = { runs: 0, triggered: 0, bytes: 0 };

export interface SlotRequest {
  tenant: string;
  /** How much of the run's input and context must be read from the store. */
  bytes: number;
  /** Triggers' runs may take only half of their tenant's slots, so that people are still answered in a storm. */
  isTriggered: boolean;
  /** False once the run has ended, or the process is closing. */
  isWanted(): boolean;
}

/** Limits how many runs each tenant has running, and the total size of their requests. Other runs wait for a slot. */
export class RunSlots {
  readonly #byTenant = new Map<string, typeof NONE_HELD>();
  readonly #waiting = new Map<SlotRequest, (isTaken: boolean) => void>();
  #bytes = 0;

  constructor(private readonly runsPerTenant: () => number) {}

  get waitingCount(): number {
    return this.#waiting.size;
  }

  /** Resolves to true once the run has a slot, which it must `release`, or to false once it no longer wants one. */
  take(request: SlotRequest): Promise<boolean> {
    return new Promise((resolve) => {
      if (!this.#settle(request, resolve)) this.#waiting.set(request, resolve);
    });
  }

  release(request: SlotRequest): void {
    this.#count(request, -1);
    this.review();
  }

  /** Checks each waiting run again, oldest first. */
  review(): void {
    for (const [request, resolve] of this.#waiting) if (this.#settle(request, resolve)) this.#waiting.delete(request);
  }

  #settle(request: SlotRequest, resolve: (isTaken: boolean) => void): boolean {
    const wanted = request.isWanted();
    if (wanted && !this.#hasRoomFor(request)) return false;
    if (wanted) this.#count(request, 1);
    resolve(wanted);
    return true;
  }

  #hasRoomFor({ tenant, bytes, isTriggered }: SlotRequest): boolean {
    const held = this.#byTenant.get(tenant) ?? NONE_HELD;
    const max = this.runsPerTenant();
    // Each tenant may always run one large request, so that no other tenant can keep it waiting.
    const fits = bytes === 0 || held.bytes === 0 || this.#bytes + bytes <= MAX_REQUEST_BYTES;
    return fits && held.runs < max && (!isTriggered || held.triggered < Math.max(1, Math.floor(max / 2)));
  }

  #count({ tenant, bytes, isTriggered }: SlotRequest, sign: 1 | -1): void {
    const held = this.#byTenant.get(tenant) ?? NONE_HELD;
    const runs = held.runs + sign;
    this.#byTenant.set(tenant, {
      runs,
      triggered: held.triggered + (isTriggered ? sign : 0),
      bytes: held.bytes + sign * bytes,
    });
    if (runs === 0) this.#byTenant.delete(tenant);
    this.#bytes += sign * bytes;
  }
}
