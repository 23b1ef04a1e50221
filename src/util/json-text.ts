// The console uses this file too, so it imports nothing of Node's.

/** Stands before the digits of a long integer while it passes through `JSON` as a string. No input can guess it. */
const TAG = `${btoa(String.fromCharCode(...crypto.getRandomValues(new Uint8Array(9)))).replaceAll(/\W/g, "_")}:`;
const TAGGED = new RegExp(`"${TAG}(-?\\d+)"`, "g");
const LONG_INTEGER = /^-?[1-9]\d{15,}$/;
/** A number that is long enough to be rounded, with the colon after it if it stands where a key should. */
const LONG_NUMBER = /-?\d[\d.eE+-]{15,}(?:\s*:)?/g;
const NUMBER_PARTS = /^(-?)(0|[1-9]\d*)(?:\.(\d+))?(?:[eE]\+?(\d{1,3}))?$/;
const MAX_PIECES = 4096;

/** How many long integers have been met in the value that is being encoded. */
let tagged: number | undefined;

/** An integer that a JavaScript number would round, such as a 64-bit id. `String(value)` gives its digits. */
export class LongInteger {
  constructor(readonly digits: string) {
    if (!LONG_INTEGER.test(digits)) throw new TypeError(`"${digits}" is not an integer of 16 digits or more`);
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
  const { text, hasTags } = stringifyWithTags(value, indent);
  return hasTags ? untagLongIntegers(text) : text;
}

/** Gives the same as `decodeJson(encodeJson(value))`, but need not search the text for long integers. */
export function copyJson(value: unknown): unknown {
  const { text, hasTags } = stringifyWithTags(value);
  return hasTags ? reviveLongIntegers(JSON.parse(text)) : JSON.parse(text);
}

function stringifyWithTags(value: unknown, indent?: number): { text: string; hasTags: boolean } {
  const outer = tagged;
  tagged = 0;
  try {
    return { text: JSON.stringify(value, undefined, indent), hasTags: tagged > 0 };
  } finally {
    tagged = outer;
  }
}

/**
 * `JSON.parse`, except that an integer whose digits a number would not give back becomes a `LongInteger`. The parsing is
 * still the native one: a parser written in JavaScript takes many times the memory for a result of some megabytes.
 */
export function decodeJson(text: string): unknown {
  const marked = text.search(LONG_NUMBER) < 0 ? text : tagLongIntegers(text);
  if (marked.length === text.length) return JSON.parse(text);
  try {
    return reviveLongIntegers(JSON.parse(marked));
  } catch {
    // This fails too, with a message about the text as it was given.
    return JSON.parse(text);
  }
}

/** Turns each long integer into a tagged string, which code that uses plain `JSON` passes on unharmed. */
export function tagLongIntegers(json: string): string {
  return replaceOutsideStrings(json, LONG_NUMBER, (token) => {
    const digits = digitsOf(token);
    if (!digits || !LONG_INTEGER.test(digits)) return token;
    const written = String(Number(token));
    const isKept = digits === (/e/i.test(token) ? digitsOf(written) : written);
    return isKept ? token : `"${TAG}${digits}"`;
  });
}

/** Undoes `tagLongIntegers`. */
export function untagLongIntegers(json: string): string {
  return replaceEach(json, TAGGED, ([, digits = ""]) => digits);
}

/** The plain digits of a whole number, which may also be written as `12.0` or `1.2e1`. */
function digitsOf(number: string): string | undefined {
  const [, sign, whole, fraction = "", exponent = "0"] = NUMBER_PARTS.exec(number) ?? [];
  const shift = Number(exponent);
  if (whole === undefined || /[1-9]/.test(fraction.slice(shift))) return undefined;
  return sign + (whole + fraction.slice(0, shift).padEnd(shift, "0")).replace(/^0+/, "");
}

/** Works in place and without recursion, since the value may be very large or very deep. */
function reviveLongIntegers(value: unknown): unknown {
  const root = [value];
  const pending: object[] = [root];
  for (let parent = pending.pop(); parent; parent = pending.pop()) {
    for (const key of Array.isArray(parent) ? parent.keys() : Object.keys(parent)) {
      const item: unknown = Reflect.get(parent, key);
      if (typeof item === "object" && item !== null) pending.push(item);
      else if (typeof item === "string" && item.startsWith(TAG)) {
        Reflect.set(parent, key, new LongInteger(item.slice(TAG.length)));
      }
    }
  }
  return root[0];
}

/** `json.replace(pattern, replace)`, except that it leaves alone what stands inside a JSON string. */
export function replaceOutsideStrings(json: string, pattern: RegExp, replace: (token: string) => string): string {
  let scanned = 0;
  let isInString = false;
  return replaceEach(json, pattern, ({ 0: token, index }) => {
    for (; scanned < index; scanned++) {
      if (json[scanned] === '"') isInString = !isInString;
      else if (json[scanned] === "\\") scanned++;
    }
    return isInString ? token : replace(token);
  });
}

/** `String.replace` holds all its matches at once, which for a million of them takes many times the text's size. */
function replaceEach(text: string, pattern: RegExp, replace: (match: RegExpExecArray) => string): string {
  const pieces: string[] = [];
  let done = "";
  let copied = 0;
  for (const match of text.matchAll(pattern)) {
    const replacement = replace(match);
    if (replacement === match[0]) continue;
    pieces.push(text.slice(copied, match.index), replacement);
    copied = match.index + match[0].length;
    if (pieces.length >= MAX_PIECES) done += pieces.splice(0).join("");
  }
  return done + pieces.join("") + text.slice(copied);
}
