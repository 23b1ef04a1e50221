import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, parse } from "node:path";
import { fileURLToPath } from "node:url";

// A file that both a program and Belay load gives two distinct classes, with different source text if two compilers
// were used. The place of the constructor on the stack is what they still have in common.

const stacks = new WeakMap<object, Error>();

/** Call this from the constructor of a base class. */
export function noteConstruction(instance: object): void {
  stacks.set(instance, new Error());
}

/** Whether the class of `given` is written in the same file as that of `loaded`, or in the JavaScript compiled from it. */
export function haveSameSource(given: object, loaded: object): boolean {
  const [own, other] = [fileOfClass(given), fileOfClass(loaded)];
  if (own === undefined || other === undefined) return false;
  const stem = (path: string): string => `${basename(dirname(path))}/${parse(path).name}`;
  return own === other || (/\.[cm]?js$/.test(own) && /\.m?ts$/.test(other) && stem(own) === stem(other));
}

function fileOfClass(instance: object): string | undefined {
  const frames = stacks.get(instance)?.stack?.matchAll(/^\s+at new (\S+) \((.+?)(?:\?.*)?:\d+:\d+\)$/gm) ?? [];
  const [, , place] = [...frames].findLast(([, name]) => name === instance.constructor.name) ?? [];
  const path = place?.startsWith("file:") ? fileURLToPath(place) : place;
  return path && existsSync(path) ? realpathSync(path) : undefined;
}
