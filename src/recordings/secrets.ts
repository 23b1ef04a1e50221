import { readFile } from "node:fs/promises";
import { dirname } from "node:path";
import { unescape as unescapeQuery } from "node:querystring";
import { readDocument } from "../config/document.ts";
import { listFolder } from "../config/folders.ts";
import type { Project } from "../config/project.ts";
import { expand } from "../config/variables.ts";
import { Secrets } from "../mcp/secrets.ts";
import { perTenantOf, type ServerEntry } from "../mcp/settings.ts";
import { isObject, type JsonObject, listOf, mapJson } from "../util/json.ts";

const HIDDEN = "[hidden]";
/** Hiding shorter values would garble ordinary words and numbers. */
const MIN_LENGTH = 6;
/** A longer secret, such as a whole key file, is looked for only in its usual forms. */
const MAX_PATTERN_LENGTH = 1000;
/** The keys of `belay.yaml` and of a server's entry that hold a secret. */
const SECRET_KEY = /^(key|\w*(apiKey|secretKey|accessKey|secret|token|password))$/i;
const SECRET_VARIABLE = /(^|_)(\w*(TOKEN|SECRET|PASSWORD|PASSWD|APIKEY)|KEY|PASS|PAT|DSN|CREDENTIALS?)(_\d+)?$/i;
/** Tokens that were in use once and are no longer known can be told only by their form: a JWT, or what follows `Bearer`. */
const TOKEN = /(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|(?<=\bBearer )[\w.~+/-]{16,}=*/g;

/** Replaces secrets with `[hidden]`, also where they are encoded for a URL, for JSON or as base64. */
export class Redactor {
  /** Longest first, so that a secret which holds another is hidden whole. */
  readonly #forms: string[];
  readonly #escaped: RegExp[];

  constructor(secrets: readonly string[]) {
    const longestFirst = (texts: string[]): string[] => [...new Set(texts)].sort((a, b) => b.length - a.length);
    const hidden = longestFirst(secrets.filter((secret) => secret.length >= MIN_LENGTH));
    this.#forms = longestFirst(hidden.flatMap(formsOf));
    this.#escaped = hidden.filter((secret) => secret.length <= MAX_PATTERN_LENGTH).map(withAnyEscapes);
  }

  text(text: string): string {
    const rest = [...this.#forms, ...this.#escaped, TOKEN].reduce<string>(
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

/** Every secret in the project's settings, its servers' entries, their token files and its environment. */
export async function configuredSecrets(project: Project): Promise<string[]> {
  const { config, servers, env } = project;
  const found: string[] = [];
  mapJson([config, servers, await serverFilesOf(project)], (item, key) => {
    if (isObject(item)) found.push(...new Secrets(connectionOf(item)).all);
    if (typeof item === "string") found.push(...(SECRET_KEY.test(key) ? [item] : credentialsInUrl(item)));
    return item;
  });
  for (const [name, value = ""] of Object.entries(env))
    found.push(...(SECRET_VARIABLE.test(name) ? [value.trim()] : []), ...credentialsInUrl(value));

  const files = Object.values(servers)
    .flatMap((entry) => [entry.auth ?? {}, ...Object.values(perTenantOf(entry))])
    .flatMap((auth) => ("file" in auth && typeof auth.file === "string" ? auth.file : []));
  // A file that cannot be read has given no token either.
  for (const file of files) found.push((await readFile(file, "utf8").catch(() => "")).trim());
  return found;
}

/** What `mcp-config/` holds. The project's `servers` lack the settings of an entry that is broken or switched off. */
async function serverFilesOf({ dir, env }: Project): Promise<unknown[]> {
  const read = async (path: string): Promise<unknown> =>
    expand((await readDocument(path, path)).root, { dir, env, beside: dirname(path) }).value;
  const paths = await listFolder(dir, "mcp-config").catch(() => []);
  return Promise.all(paths.map((path) => read(path).catch(() => undefined)));
}

/** The parts of any settings in which an MCP connection would look for secrets. */
function connectionOf({ url, headers, env, args }: JsonObject): ServerEntry {
  const strings = (given: unknown): Record<string, string> =>
    Object.fromEntries(Object.entries(isObject(given) ? given : {}).map(([name, value]) => [name, String(value)]));
  return { url: String(url ?? ""), headers: strings(headers), env: strings(env), args: listOf(args).map(String) };
}

/** A URL's password, as it is written, as it is meant and as basic authentication sends it, and its secret parameters. */
function credentialsInUrl(text: string): string[] {
  if (!URL.canParse(text)) return [];
  const { username, password, searchParams } = new URL(text);
  const inQuery = [...searchParams].flatMap(([name, value]) => (/key|token|secret|pass|sig/i.test(name) ? value : []));
  if (!password) return inQuery;
  return [...inQuery, password, unescapeQuery(password), unescapeQuery(`${username}:${password}`)];
}
