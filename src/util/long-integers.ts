import { isObject, mapJson } from "./json.ts";
import { LongInteger } from "./json-text.ts";

/** Whether `value` is an integer outside the range in which JavaScript's numbers tell every integer from the next. */
export function isUnsafeInteger(value: unknown): value is number | LongInteger {
  return value instanceof LongInteger || (Number.isInteger(value) && !Number.isSafeInteger(value));
}

/** The unsafe integers anywhere in `value`, which need not be JSON. */
export function unsafeIntegersIn(value: unknown): (number | LongInteger)[] {
  const found: (number | LongInteger)[] = [];
  // A set visits what is added to it meanwhile, and nothing twice, so this also ends on a cycle.
  const parents = new Set<object>([[value]]);
  for (const parent of parents) {
    for (const item of Object.values(parent)) {
      if (isUnsafeInteger(item)) found.push(item);
      else if (Array.isArray(item) || isObject(item)) parents.add(item);
    }
  }
  return found;
}

/** A copy of a JSON value with the nearest number for each `LongInteger`, for code to which the digits do not matter. */
export function rounded<T>(value: T): T {
  return mapJson(value, (item) => (item instanceof LongInteger ? Number(item.digits) : item)) as T;
}

/**
 * Numbers that take the place of unsafe integers for a validator that knows only numbers. Each is close to its integer,
 * but unlike rounding they keep the integers apart and in order, so `enum`, `maximum` and `uniqueItems` stay exact.
 */
export class StandIns {
  readonly #numbers = new Map<bigint, number>();

  constructor(integers: readonly (number | LongInteger)[]) {
    let last = -Number.MAX_VALUE;
    for (const integer of [...new Set(integers.map(exact))].sort((a, b) => (a < b ? -1 : 1))) {
      last = Math.max(Number(integer), last + Math.abs(last) * Number.EPSILON);
      this.#numbers.set(integer, last);
    }
  }

  /** A copy of a JSON value, with the stand-ins in it. */
  substitute(value: unknown): unknown {
    return mapJson(value, (item) => (isUnsafeInteger(item) ? this.#numbers.get(exact(item)) : item));
  }

  /** The validator's message, with the true digits of each stand-in that it quotes. */
  restore(message: string): string {
    const digits = new Map(Array.from(this.#numbers, ([integer, number]) => [String(number), String(integer)]));
    return message.replace(/-?\d[\d.e+]*/g, (number) => digits.get(number) ?? number);
  }
}

/** The integer as JSON writes it, which for a number is not its binary value: 2 ** 60 is written with zeros at its end. */
function exact(integer: number | LongInteger): bigint {
  const written = String(integer);
  return BigInt(written.includes("e") ? Number(integer) : written);
}
