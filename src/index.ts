export { type Belay, type BelayOptions, type ChatOptions, createBelay } from "./belay.ts";
export * from "./library.ts";
