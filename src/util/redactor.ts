import { unescape as unescapeQuery } from "node:querystring";
import { isObject, mapJson } from "./json.ts";

export const HIDDEN = "[hidden]";
/** Hiding shorter values would garble ordinary words and numbers. */
const MIN_LENGTH = 6;
/** A longer secret, such as a whole key file, is looked for only in its usual forms. */
const MAX_PATTERN_LENGTH = 1000;
const SECRET_VARIABLE = /(^|_)(\w*(TOKEN|SECRET|PASSWORD|PASSWD|APIKEY)|KEY|PASS|PAT|DSN|CREDENTIALS?)(_\d+)?$/i;
/** Tokens that were in use once and are no longer known can be told only by their form: a JWT, or what follows `Bearer`. */
const TOKEN = /(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|(?<=\bBearer )[\w.~+/-]{16,}=*/g;

/** Replaces secrets with `[hidden]`, also where they are encoded for a URL, for JSON or as base64. */
export class Redactor {
  /** Longest first, so that a secret which holds another is hidden whole. */
  readonly #forms: string[];
  readonly #patterns: RegExp[];

  /** With `onlyThese`, a token is not hidden just because it has the form of one. */
  constructor(secrets: readonly string[], { onlyThese = false } = {}) {
    const longestFirst = (texts: string[]): string[] => [...new Set(texts)].sort((a, b) => b.length - a.length);
    const hidden = longestFirst(secrets.filter((secret) => secret.length >= MIN_LENGTH));
    this.#forms = longestFirst(hidden.flatMap(formsOf));
    this.#patterns = hidden.filter((secret) => secret.length <= MAX_PATTERN_LENGTH).map(withAnyEscapes);
    if (!onlyThese) this.#patterns.push(TOKEN);
  }

  text(text: string): string {
    const rest = [...this.#forms, ...this.#patterns].reduce<string>(
      (soFar, form) => soFar.replaceAll(form, HIDDEN),
      text,
    );
    // Belay marks with an ellipsis where it has cut a quotation, and the cut may have fallen inside a secret.
    const parts = rest.split("…");
    return parts.map((part, index) => (index < parts.length - 1 ? this.cutText(part) : part)).join("…");
  }

  /** Hides the start of a secret at the end of `text`. */
  cutText(text: string): string {
    for (const form of this.#forms) {
      const start = form.slice(0, MIN_LENGTH);
      for (let at = text.indexOf(start, text.length - form.length); at >= 0; at = text.indexOf(start, at + 1))
        if (form.startsWith(text.slice(at))) return text.slice(0, at) + HIDDEN;
    }
    return text;
  }

  /** Hides secrets in all the keys and values of a JSON value. */
  json<T>(value: T): T {
    const hide = (item: unknown): unknown => {
      if (typeof item === "string") return this.text(item);
      if (isObject(item)) return Object.fromEntries(Object.entries(item).map(([key, each]) => [this.text(key), each]));
      return !Array.isArray(item) && item && this.#forms.includes(String(item)) ? HIDDEN : item;
    };
    return mapJson(value, hide) as T;
  }
}

/** Encoders differ in which characters they escape, and in the case of their digits, so each character may have any form. */
function withAnyEscapes(secret: string): RegExp {
  const anyCase = (hex: string): string => hex.replace(/[a-f]/g, (digit) => `[${digit}${digit.toUpperCase()}]`);
  const patternOf = (char: string): string => {
    const units = char.split("").map((unit) => unit.charCodeAt(0).toString(16).padStart(4, "0"));
    const inUrl = anyCase(Buffer.from(char).toString("hex")).replace(/(\[..\]|\d){2}/g, "%$&");
    const inJson = units.map((unit) => `\\\\u${anyCase(unit)}`).join("");
    const other = { " ": ["\\+"], "/": ["\\\\/"], '"': ['\\\\"'] }[char] ?? [];
    return `(?:${[inUrl, inJson, ...other, units.map((unit) => `\\u${unit}`).join("")].join("|")})`;
  };
  return new RegExp(secret.replace(/[^A-Za-z\d]/gu, patternOf), "g");
}

function formsOf(secret: string): string[] {
  const inQuery = new URLSearchParams({ "": secret }).toString().slice(1);
  const base64 = Buffer.from(secret).toString("base64").replace(/=+$/, "");
  return [secret, encodeURIComponent(secret.toWellFormed()), inQuery, JSON.stringify(secret).slice(1, -1), base64];
}

/** The values of the variables whose names mark them as secret, and the credentials in any variable's URL. */
export function secretsInEnv(env: Readonly<Record<string, string | undefined>>): string[] {
  return Object.entries(env).flatMap(([name, value = ""]) => [
    ...(SECRET_VARIABLE.test(name) ? [value.trim()] : []),
    ...credentialsInUrl(value),
  ]);
}

/** A URL's password, as it is written, as it is meant and as basic authentication sends it, and its secret parameters. */
export function credentialsInUrl(text: string): string[] {
  if (!URL.canParse(text)) return [];
  const { username, password, searchParams } = new URL(text);
  const inQuery = [...searchParams].flatMap(([name, value]) => (/key|token|secret|pass|sig/i.test(name) ? value : []));
  if (!password) return inQuery;
  return [...inQuery, password, unescapeQuery(password), unescapeQuery(`${username}:${password}`)];
}
