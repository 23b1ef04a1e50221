import { BelayError } from "../core/errors.ts";
import { publicMessage } from "../core/faults.ts";
import type { AnyState, StateUpdate } from "../core/state.ts";
import type { History } from "../runs/history.ts";
import { isObject } from "../util/json.ts";
import { quoted } from "../util/text.ts";
import type { Channel, Channels } from "./channels.ts";

/** A graph's keys, and the folding of updates into its state. States are frozen, since they are shared. */
export class StateSchema {
  readonly #channels: Map<string, Channel<unknown>>;
  readonly #folded = new WeakMap<History, { state: AnyState; count: number }>();

  constructor(channels: Channels) {
    this.#channels = new Map(Object.entries(channels));
    for (const [key, channel] of this.#channels) {
      if (typeof channel?.initial === "function") channel.initial();
      else
        throw new BelayError("invalid_graph", `the state key "${key}" must be made with value(), list() or reducer()`);
    }
  }

  /** Gives `update`, or throws if it does not fit this state. `source` names its origin in the error. */
  checked(update: unknown, source: string): StateUpdate {
    if (!isObject(update)) {
      throw new BelayError(
        "invalid_update",
        `${source} must be an object of state keys, not ${JSON.stringify(update)}`,
      );
    }
    const unknown = Object.keys(update).filter((key) => !this.#channels.has(key));
    const [lossy] = Object.entries(update).find(([, value]) => value instanceof Map || value instanceof Set) ?? [];
    if (lossy)
      throw new BelayError("invalid_update", `${source} has a Map or a Set for "${lossy}", and state must be JSON`);
    if (unknown.length === 0) return update;
    const known = quoted(this.#channels.keys());
    throw new BelayError(
      "invalid_update",
      `${source} has the unknown state key ${quoted(unknown)}; the keys are ${known}`,
    );
  }

  /** The part of `values` that this graph has keys for. */
  pick(values: Readonly<AnyState>): AnyState {
    return Object.fromEntries(Object.entries(values).filter(([key]) => this.#channels.has(key)));
  }

  /** Gives the state after the updates. It throws if a reducer throws. */
  apply(state: AnyState, updates: readonly StateUpdate[]): AnyState {
    return this.#fold(state, updates, (key, channel, current, values) => {
      try {
        return channel.reduce(current, values);
      } catch (cause) {
        throw new BelayError("invalid_update", `the state key "${key}" refused an update: ${publicMessage(cause)}`, {
          cause,
        });
      }
    });
  }

  /** The state that a history leads to from `seed`. Only what it has gained since the last call is folded. */
  of(history: History, seed: Readonly<AnyState> = {}): AnyState {
    const { state, count } = this.#folded.get(history) ?? { state: this.#initial(seed), count: 0 };
    const next = this.#fold(state, history.updates.slice(count), (_key, ...rest) => reduceLogged(...rest));
    this.#folded.set(history, { state: next, count: history.updates.length });
    return next;
  }

  #initial(seed: Readonly<AnyState>): AnyState {
    const entries = Array.from(this.#channels, ([key, channel]) => [
      key,
      key in seed ? seed[key] : Object.freeze(channel.initial()),
    ]);
    return Object.freeze(Object.fromEntries(entries));
  }

  #fold(
    state: AnyState,
    updates: readonly StateUpdate[],
    reduce: (key: string, channel: Channel<unknown>, current: unknown, values: unknown[]) => unknown,
  ): AnyState {
    if (updates.length === 0) return state;
    const next = { ...state };
    for (const [key, channel] of this.#channels) {
      const values = updates.filter((update) => update[key] !== undefined).map((update) => update[key]);
      if (values.length > 0) next[key] = Object.freeze(reduce(key, channel, state[key], values));
    }
    return Object.freeze(next);
  }
}

/** Each logged update once passed its reducer. If one fails now, the code has changed, and the thread must still open. */
function reduceLogged(channel: Channel<unknown>, current: unknown, values: unknown[]): unknown {
  try {
    return channel.reduce(current, values);
  } catch {
    return values.length > 1 ? values.reduce((soFar, one) => reduceLogged(channel, soFar, [one]), current) : current;
  }
}
