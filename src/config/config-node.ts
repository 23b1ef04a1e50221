import { isObject } from "../util/json.ts";
import type { Locator, Path, Place } from "./problem.ts";

/** A value in a config file, and where it was written. */
export class ConfigNode {
  constructor(
    readonly value: unknown,
    readonly locate: Locator,
    readonly path: Path = [],
  ) {}

  /** Its key in the map that holds it, without any stray spaces. */
  get key(): string {
    return String(this.path.at(-1) ?? "").trim();
  }

  get text(): string {
    return String(this.value ?? "").trim();
  }

  get place(): Place {
    return this.locate(this.path);
  }

  /** The items of a list, or the values of a map. */
  get children(): ConfigNode[] {
    const { value, locate, path } = this;
    const entries = Array.isArray(value) ? [...value.entries()] : Object.entries(isObject(value) ? value : {});
    return entries.map(([key, child]) => new ConfigNode(child, locate, [...path, key]));
  }

  /** The node under `keys`. If the file has nothing there, its value is `undefined`. */
  get(...[key, ...rest]: string[]): ConfigNode {
    if (key === undefined) return this;
    const child = this.children.find((each) => each.key === key);
    return (child ?? new ConfigNode(undefined, this.locate, [...this.path, key])).get(...rest);
  }

  /** Another value at the same place. */
  with(value: unknown): ConfigNode {
    return new ConfigNode(value, this.locate, this.path);
  }
}
