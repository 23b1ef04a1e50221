import { createHash } from "node:crypto";

/** Choices that follow from a seed. Each part of the soak has its own, so that their timing does not mix them up. */
export class Random {
  #count = 0;

  constructor(private readonly seed: string) {}

  fork(name: string): Random {
    return new Random(`${this.seed}/${name}`);
  }

  /** A whole number from `least` to `most`. */
  between(least: number, most: number): number {
    const bits = createHash("sha256")
      .update(`${this.seed}#${this.#count++}`)
      .digest()
      .readUInt32BE();
    return least + (bits % (most - least + 1));
  }

  percent(chance: number): boolean {
    return this.between(1, 100) <= chance;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)] as T;
  }
}
