/** The key under which a context carries the engine's side of the run. Not exported from the package. */
export const RUNTIME: unique symbol = Symbol("belay.runtime");

/** What Belay's own nodes and tools need from the engine. */
export interface Runtime {
  /** The caller's bearer token, for servers with `forward` authentication. */
  readonly callerToken: string | undefined;
}
