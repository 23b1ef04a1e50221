/** One key of a graph's state: its first value, and how updates change it. Values must be JSON. */
export interface Channel<Value, Update = Value> {
  initial(): Value;
  /** Pure: it runs again whenever the state is rebuilt from the log. */
  reduce(current: Value, updates: readonly Update[]): Value;
}

export type Channels = Record<string, Channel<unknown, unknown>>;

export type StateOf<C extends Channels> = { readonly [Key in keyof C]: ReturnType<C[Key]["initial"]> };

export type UpdateOf<C extends Channels> = { [Key in keyof C]?: Parameters<C[Key]["reduce"]>[1][number] };

/** A list that each update appends to. */
export function list<Item>(): Channel<readonly Item[]> {
  return {
    initial: () => [],
    reduce(current, updates) {
      if (!updates.every(Array.isArray)) throw new TypeError("a list takes an array of the items to append");
      // Copied first, since V8 has no quick `concat` for a frozen array.
      return [...current].concat(updates.flat());
    },
  };
}

/** A value that each update replaces. */
export function value<Value>(initial: Value): Channel<Value>;
export function value<Value>(): Channel<Value | undefined, Value>;
export function value(initial?: unknown): Channel<unknown> {
  return reducer(initial, (_current, update) => update);
}

/** A value that `reduce` makes of itself and each update. It must return a new value, not change the old one. */
export function reducer<Value, Update = Value>(
  initial: Value,
  reduce: (current: Value, update: Update) => Value,
): Channel<Value, Update> {
  return {
    initial: () => structuredClone(initial),
    reduce: (current, updates) => updates.reduce((soFar, update) => reduce(soFar, update), current),
  };
}
