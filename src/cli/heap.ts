import { PerformanceObserver } from "node:perf_hooks";
import { getHeapSpaceStatistics, setFlagsFromString } from "node:v8";

/** Both of its halves. Less than this costs CPU, in more collections; more only costs memory. */
const YOUNG_BYTES = 32 * 2 ** 20;
const OLD_GROWTH_PERCENT = 60;

/**
 * V8 sizes its heap by the machine's memory, and on a large one lets some 45 MB of live objects take 200. The flag that
 * caps the young generation is read only as Node starts, so this stops its growth instead. Flags that the user gave win.
 */
export function keepHeapSmall(): void {
  if (
    /semi[-_]space|pretenur|heap[-_]growing|scavenge|wasm|liftoff/.test(
      [...process.execArgv, process.env.NODE_OPTIONS].join(" "),
    )
  )
    return;
  setFlagsFromString(`--heap-growing-percent=${OLD_GROWTH_PERCENT}`);
  // A heap this small is collected by one thread in less CPU than it takes to share the work out.
  setFlagsFromString("--no-parallel-scavenge");
  // After a burst, V8 would create a turn's objects in the old generation, which takes far more work to collect.
  setFlagsFromString("--no-allocation-site-pretenuring");
  // Optimising undici's HTTP parser, which is WebAssembly, takes 25 MB for a moment and saves no CPU that can be measured.
  setFlagsFromString("--no-wasm-dynamic-tiering");
  setFlagsFromString("--no-wasm-tier-up");
  new PerformanceObserver(() => {
    const young = getHeapSpaceStatistics().find(({ space_name }) => space_name === "new_space")?.space_size ?? 0;
    setFlagsFromString(`--semi-space-growth-factor=${young > YOUNG_BYTES / 2 ? 1 : 2}`);
  }).observe({ entryTypes: ["gc"] });
}
