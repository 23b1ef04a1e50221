import { readFile } from "node:fs/promises";
import { z } from "zod";
import { BelayError, coded } from "../core/errors.ts";
import { HttpClient } from "../net/http-client.ts";
import { ACCEPT_ENCODING } from "../net/response.ts";
import { type JsonObject, parseJson } from "../util/json.ts";
import { abridge } from "../util/text.ts";
import { type Address, addressFrom, type Env, requestFailure, sendOnce } from "./http-api.ts";

export interface BackendRequest<Reply> {
  /** Any method but GET, which is the default, is a write. */
  method?: "GET" | "POST" | "DELETE";
  path: string;
  /** A list gives its parameter once for each item. */
  query?: Record<string, string | number | readonly string[] | undefined>;
  body?: JsonObject;
  /** The reply is plain text, and not JSON. */
  isText?: boolean;
  reply: z.ZodType<Reply>;
}

const TIMEOUT_MS = 25_000;
const MAX_REPLY_MB = 64;
const HEADER_VALUE = /^[ -~]*$/;

/** The ways in which Prometheus and Alertmanager word an error in JSON. */
const errorBody = z.union([
  z.string(),
  z.object({ error: z.string() }).transform(({ error }) => error),
  z.object({ message: z.string() }).transform(({ message }) => message),
]);

/** The HTTP API of Prometheus or Alertmanager, as the variables that begin with its name describe it. */
export class Backend {
  readonly #name: string;
  readonly #prefix: string;
  readonly #env: Env;
  readonly #address: Address;
  readonly #tenantHeader: Record<string, string>;
  readonly #client: HttpClient;

  /** Throws `invalid_config` if the variables are wrong. It never quotes a value, which may hold a password. */
  constructor(name: string, exampleUrl: string, env: Env) {
    this.#name = name;
    this.#prefix = name.toUpperCase();
    this.#env = env;
    const refuse: (problem: string) => never = (problem) => {
      throw new BelayError("invalid_config", problem.replaceAll("*", this.#prefix));
    };
    this.#address = addressFrom(env, this.#prefix, exampleUrl);
    if ([this.#address.login, this.#setting("TOKEN"), this.#setting("TOKEN_FILE")].filter(Boolean).length > 1)
      refuse("Set only one of *_TOKEN, *_TOKEN_FILE and *_USERNAME.");
    for (const key of ["TOKEN", "TENANT"])
      if (!HEADER_VALUE.test(this.#setting(key) ?? "")) refuse(`*_${key} has a character that no header can hold.`);

    const [tenant, header = "x-scope-orgid"] = [this.#setting("TENANT"), this.#setting("TENANT_HEADER")];
    if (!/^[\w-]+$/.test(header)) refuse("*_TENANT_HEADER must be a header's name, such as THANOS-TENANT.");
    this.#tenantHeader = tenant ? { [header.toLowerCase()]: tenant } : {};
    const caFile = this.#setting("CA_FILE");
    this.#client = new HttpClient({ connectTimeoutMs: TIMEOUT_MS, network: caFile ? { tls: { caFile } } : undefined });
  }

  /** Sends one request, on a new connection, and never retries it. */
  async send<Reply>(request: BackendRequest<Reply>, signal: AbortSignal): Promise<Reply> {
    const { method = "GET", path, body, isText, reply } = request;
    const where = `${this.#name} at ${this.#address.base}`;
    const credentials = await this.#credentials();
    const isWrite = method !== "GET";
    const headers = {
      "user-agent": "Belay",
      accept: isText ? "text/plain" : "application/json",
      "accept-encoding": ACCEPT_ENCODING,
      ...(body && { "content-type": "application/json" }),
      ...(credentials && { authorization: credentials.join(" ") }),
      ...this.#tenantHeader,
    };
    const describeNoAnswer = (message: string): string => {
      const cause = message.replaceAll('"tls.caFile"', `${this.#prefix}_CA_FILE`);
      const advice = /certificate/i.test(cause) ? `${this.#prefix}_CA_FILE` : `that it is up, and ${this.#prefix}_URL`;
      return `No answer from ${where}: ${cause}. Check ${advice}.`;
    };
    const { status, text, truncated } = await sendOnce(
      this.#urlOf(request),
      { method, headers, body: body && JSON.stringify(body), signal },
      { client: this.#client, isWrite, timeoutMs: TIMEOUT_MS, maxBytes: MAX_REPLY_MB * 1e6, describeNoAnswer },
    );
    if (truncated) {
      const advice = "Ask for fewer series, or for fewer points of each.";
      throw requestFailure(`The reply of ${where} has over ${MAX_REPLY_MB} MB. ${advice}`, isWrite);
    }
    const json = parseJson(text);
    const parsed = status < 300 ? reply.safeParse(isText ? text : json) : undefined;
    if (parsed?.success) return parsed.data;

    // An error page in HTML says nothing of use, and any error may echo the request's credentials.
    const said = errorBody.safeParse(json).data ?? (json === undefined && !text.includes("</") ? text : "");
    const secrets = [credentials?.[1], this.#address.login?.password, ...this.#address.query.values()];
    const why = abridge(masked(said.trim(), secrets), 600);
    const answer = `${where} answered ${status} to ${path}${why && `: ${why}`}.${this.#adviceOn(status)}`;
    throw requestFailure(answer, isWrite && (status < 300 || status >= 500));
  }

  #setting(key: string): string | undefined {
    return this.#env[`${this.#prefix}_${key}`]?.trim() || undefined;
  }

  #urlOf({ path, query = {} }: BackendRequest<unknown>): URL {
    const parameters = new URLSearchParams(this.#address.query);
    for (const [name, values] of Object.entries(query))
      for (const value of [values ?? []].flat()) parameters.append(name, String(value));
    return new URL(`${this.#address.base}${path}?${parameters}`);
  }

  /** The token's file is read for each request, because Kubernetes renews a service account's token in place. */
  async #credentials(): Promise<[scheme: string, value: string] | undefined> {
    const { login } = this.#address;
    if (login) return ["Basic", login.basic];
    const file = this.#setting("TOKEN_FILE");
    const token = file
      ? await readFile(file, "utf8").catch((error: unknown) => {
          throw coded(error, "invalid_config", `Cannot read ${this.#prefix}_TOKEN_FILE`);
        })
      : this.#setting("TOKEN");
    return token ? ["Bearer", token.trim()] : undefined;
  }

  #adviceOn(status: number): string {
    const prefix = this.#prefix;
    if (status === 401 || status === 403)
      return ` Check ${prefix}_TOKEN, or ${prefix}_USERNAME and ${prefix}_PASSWORD, and ${prefix}_TENANT.`;
    if (status < 300) return ` That is not a reply of ${this.#name}. Check ${prefix}_URL.`;
    if (status < 400) return ` Belay follows no redirect. Check the scheme and the path of ${prefix}_URL.`;
    return status === 404 ? ` If other requests fail too, check the path of ${prefix}_URL.` : "";
  }
}

/** A very short value, such as `1` in the URL's query, is left alone: masking it would garble the text. */
function masked(text: string, secrets: (string | undefined)[]): string {
  return secrets.reduce<string>((rest, each) => (each && each.length > 5 ? rest.replaceAll(each, "…") : rest), text);
}
