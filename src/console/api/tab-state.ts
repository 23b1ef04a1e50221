import { useSyncExternalStore } from "react";
import { decodeJson, encodeJson } from "../../util/json-text.ts";
import { isUserPresent } from "./session.ts";
import { readStorage, writeStorage } from "./storage.ts";
import { subscribeTo } from "./subscribe.ts";

/**
 * A JSON value that belongs to this tab's user. It outlasts a change of page and a reload, and is forgotten when the
 * user changes. Whatever a person types goes in one of these, and not in a component's state.
 */
export interface TabState<T> {
  readonly name: string;
  get(): T;
  set(value: T): void;
}

const values = new Map<string, unknown>();
const changes = new EventTarget();
const subscribe = subscribeTo(changes, "change");

function stored(name: string): unknown {
  if (!values.has(name)) {
    const text = readStorage("sessionStorage", `state.${name}`);
    values.set(name, text && decodeJson(text));
  }
  return values.get(name);
}

/** A value that is too large for the browser's storage can be kept `inMemory`, and is then lost in a reload. */
export function tabState<T>(name: string, initial: T, { inMemory = false } = {}): TabState<T> {
  return {
    name,
    // Only `set` writes under this name.
    get: () => (stored(name) as T | undefined) ?? initial,
    set(value) {
      if (!isUserPresent()) return;
      values.set(name, value);
      if (!inMemory) writeStorage("sessionStorage", `state.${name}`, value === initial ? undefined : encodeJson(value));
      changes.dispatchEvent(new Event("change"));
    },
  };
}

export function useTabState<T>({ name, get, set }: TabState<T>): [T, (value: T) => void] {
  useSyncExternalStore(subscribe, () => stored(name));
  return [get(), set];
}
