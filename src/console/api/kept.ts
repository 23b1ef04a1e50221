import { useSyncExternalStore } from "react";
import { decodeJson, encodeJson } from "../../util/json-text.ts";
import { isUserPresent } from "./session.ts";
import { keep, recall } from "./storage.ts";

/**
 * A JSON value that belongs to this tab's user. It outlasts a change of page and a reload, and is forgotten when the
 * user changes. Whatever a person types goes in one of these, and not in a component's state.
 */
export interface Kept<T> {
  readonly name: string;
  get(): T;
  set(value: T): void;
}

const values = new Map<string, unknown>();
const watchers = new Set<() => void>();

function stored(name: string): unknown {
  if (!values.has(name)) {
    const text = recall("sessionStorage", `kept.${name}`);
    values.set(name, text && decodeJson(text));
  }
  return values.get(name);
}

export function kept<T>(name: string, initial: T): Kept<T> {
  return {
    name,
    // Only `set` writes under this name.
    get: () => (stored(name) as T | undefined) ?? initial,
    set(value) {
      if (!isUserPresent()) return;
      values.set(name, value);
      keep("sessionStorage", `kept.${name}`, value === initial ? undefined : encodeJson(value));
      for (const watcher of watchers) watcher();
    },
  };
}

function watch(watcher: () => void): () => void {
  watchers.add(watcher);
  return () => watchers.delete(watcher);
}

export function useKept<T>({ name, get, set }: Kept<T>): [T, (value: T) => void] {
  useSyncExternalStore(watch, () => stored(name));
  return [get(), set];
}
