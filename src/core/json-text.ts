// The console uses this file too, so it imports nothing of Node's.

/** Stands before the digits of a long integer while it passes through `JSON` as a string. No input can hold it. */
const TAG = `${crypto.getRandomValues(new Uint32Array(4)).join("-")}:`;
const TAGGED = new RegExp(`"${TAG}(-?\\d+(?:\\.0+)?)"`, "g");
const WHOLE_NUMBER = /^-?\d{16,}(\.0+)?$/;

/** How many long integers `encodeJson` has met in the value that it is encoding. */
let tagged: number | undefined;

/** An integer that a JavaScript number would round, such as a 64-bit id. `String(value)` gives its digits. */
export class LongInteger {
  constructor(readonly digits: string) {
    if (!WHOLE_NUMBER.test(digits)) throw new TypeError(`"${digits}" is not an integer of 16 digits or more`);
    Object.freeze(this);
  }

  toString(): string {
    return this.digits;
  }

  /** Plain `JSON.stringify` cannot write it as a number, and so writes its digits as a string. */
  toJSON(): string {
    if (tagged === undefined) return this.digits;
    tagged++;
    return TAG + this.digits;
  }
}

/** `JSON.stringify`, which also writes each `LongInteger` as the number that it is. */
export function encodeJson(value: unknown, indent?: number): string {
  const outer = tagged;
  tagged = 0;
  try {
    const text = JSON.stringify(value, undefined, indent);
    return tagged > 0 ? text.replace(TAGGED, "$1") : text;
  } finally {
    tagged = outer;
  }
}

/**
 * `JSON.parse`, except that an integer whose digits a number would not give back becomes a `LongInteger`. The parsing is
 * still the native one: a parser written in JavaScript takes many times the memory for a result of some megabytes.
 */
export function decodeJson(text: string): unknown {
  const value: unknown = JSON.parse(text);
  const marked = /\d{16}/.test(text) ? tagLongIntegers(text) : text;
  if (marked.length === text.length) return value;
  return JSON.parse(marked, (_key, item: unknown) =>
    typeof item === "string" && item.startsWith(TAG) ? new LongInteger(item.slice(TAG.length)) : item,
  );
}

function tagLongIntegers(json: string): string {
  let marked = "";
  let copied = 0;
  let isInString = false;
  for (const { 0: token, index } of json.matchAll(/\\.|"|-?\d[\d.eE+-]{15,}/g)) {
    if (token === '"') isInString = !isInString;
    if (isInString || !WHOLE_NUMBER.test(token) || String(Number(token)) === token.replace(/\.0+$/, "")) continue;
    marked += `${json.slice(copied, index)}"${TAG}${token}"`;
    copied = index + token.length;
  }
  return marked + json.slice(copied);
}
