export { type Belay, type BelayOptions, createBelay } from "./belay.ts";
export type { ChatOptions } from "./direct-calls.ts";
export * from "./library.ts";
