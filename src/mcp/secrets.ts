import { type JsonObject, mapJson } from "../util/json.ts";
import { abridge } from "../util/text.ts";
import type { ServerEntry } from "./settings.ts";

const SECRET_NAME = /token|secret|key|pass|pwd|auth|cred|cookie|dsn/i;
/** Hiding shorter values would garble ordinary words and numbers. */
const MIN_LENGTH = 6;
const MAX_TOKENS = 8;
const MAX_QUOTE = 400;

/** The values that one connection must never show, even when its server echoes them in an error or on stderr. */
export class Secrets {
  readonly #configured: string[];
  #tokens: string[] = [];

  constructor({ url, auth, headers = {}, env = {}, args = [] }: ServerEntry) {
    const flags = args.map((arg, i) => /^([\w-]+)[=:]\s*(.+)/.exec(arg)?.slice(1) ?? [args[i - 1] ?? "", arg]);
    const named = [...Object.entries(headers), ...Object.entries(env), ...flags];
    const values = named.flatMap(([name = "", value = ""]) =>
      SECRET_NAME.test(name) ? [value, value.replace(/^\w+ /, "")] : [],
    );
    const tokenUrl = auth?.type === "client_credentials" ? auth.tokenUrl : undefined;
    const inUrls = [url ?? "", tokenUrl ?? "", ...named.map(([, value = ""]) => value)].flatMap(secretsInUrl);
    this.#configured = [...values, ...inUrls];
  }

  /** Adds a token. Only the latest few are kept, since a connection may live through thousands. */
  add(token: string): void {
    this.#tokens = [token, ...this.#tokens.filter((known) => known !== token)].slice(0, MAX_TOKENS);
  }

  get all(): string[] {
    return [...this.#tokens, ...this.#configured];
  }

  hide(text: string): string {
    return this.all
      .filter((secret) => secret.length >= MIN_LENGTH)
      .sort((a, b) => b.length - a.length)
      .reduce((rest, secret) => rest.replaceAll(secret, "[hidden]"), text);
  }

  /** Applies `hide` to each string in a JSON value. */
  hideIn(value: JsonObject): JsonObject {
    return mapJson(value, (item) => (typeof item === "string" ? this.hide(item) : item)) as JsonObject;
  }

  /** Gives a server's own text as one short line, with secrets hidden. */
  quote(text: string): string {
    return abridge(this.hide(text).replace(/\s+/g, " ").trim(), MAX_QUOTE);
  }
}

function secretsInUrl(text: string): string[] {
  if (!URL.canParse(text)) return [];
  const { password, searchParams, pathname } = new URL(text);
  return [password, ...searchParams.values(), ...pathname.split("/").filter((part) => part.length >= 20)];
}
