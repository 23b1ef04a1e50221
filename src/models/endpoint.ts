import { json } from "node:stream/consumers";
import { BelayError, coded, messageOf } from "../core/errors.ts";
import { Deadline } from "../util/abort.ts";
import { isObject } from "../util/json.ts";
import { retry } from "../util/retry.ts";
import { abridge, quoted } from "../util/text.ts";
import { type Address, addressOf } from "./address.ts";
import type { Client, Incoming } from "./client.ts";
import { transient } from "./failure.ts";
import type { ModelSettings } from "./settings.ts";

const IDLE_TIMEOUT_MS = 120_000;
const RETRIES = 3;
const LONGEST_RETRY_AFTER_MS = 60_000;
const EMBEDS = /embed|\bbge|minilm|\be5\b|\bgte\b/i;
const OPENAI_DEFAULTS = { chat: "gpt-5.4-mini", embedding: "text-embedding-3-small" };

export interface Exchange<T> {
  path: string;
  /** Posted, if given. */
  json?: Buffer;
  signal: AbortSignal | undefined;
  /** Runs for each attempt. It calls `progress` to hold off the idle time-out. */
  read(incoming: Incoming, progress: () => void): Promise<T>;
}

/** One provider's address, with the one retry policy that every request to a model goes through. */
export class Endpoint {
  readonly address: Address;
  readonly #idleMs: number;
  readonly #retries: number;
  #client: Promise<Client> | undefined;
  #model: string | undefined;

  constructor(settings: ModelSettings) {
    this.address = addressOf(settings);
    this.#idleMs = settings.idleTimeoutMs ?? IDLE_TIMEOUT_MS;
    this.#retries = settings.retries ?? RETRIES;
    this.#model = this.address.model;
  }

  /** The configured model; or else OpenAI's default, or the only one of that kind that the server lists. */
  async model(kind: keyof typeof OPENAI_DEFAULTS, signal: AbortSignal | undefined): Promise<string> {
    this.#model ??= this.defaultModel(kind);
    if (this.#model) return this.#model;
    const listing = await this.exchange({ path: "/models", signal, read: readJson });
    const entries: unknown[] = isObject(listing) && Array.isArray(listing.data) ? listing.data : [];
    const all = entries.flatMap((entry) => (isObject(entry) && typeof entry.id === "string" ? [entry.id] : []));
    const [only, ...others] = all.length === 1 ? all : all.filter((id) => EMBEDS.test(id) === (kind === "embedding"));
    if (!only || others.length > 0) {
      const problem = `no model is named. Set BELAY_MODEL (model); the server lists ${quoted(all.slice(0, 12))}`;
      throw new BelayError("invalid_config", problem);
    }
    this.#model = only;
    return only;
  }

  defaultModel(kind: keyof typeof OPENAI_DEFAULTS): string | undefined {
    return this.address.kind === "openai" ? OPENAI_DEFAULTS[kind] : undefined;
  }

  exchange<T>(exchange: Exchange<T>): Promise<T> {
    return retry(() => this.#attempt(exchange), {
      retries: this.#retries,
      // An answer may stream for minutes before it is cut, so attempts are bounded by count and not by time.
      budgetMs: Number.POSITIVE_INFINITY,
      pauseMs: 250,
      signal: exchange.signal,
      beforeRetry: ({ retryAfterMs = 0 }) => retryAfterMs <= LONGEST_RETRY_AFTER_MS,
    });
  }

  /** `error` as it may be shown: coded, saying which model failed, and free of secrets. */
  explain(error: unknown): BelayError {
    const { code, message, retryable, retryAfterMs, details } = coded(error, "model_unavailable", "the request failed");
    const secrets = this.address.secrets.filter((secret) => secret.length >= 6);
    const problem = secrets.reduce((text, secret) => text.replaceAll(secret, "[hidden]"), message);
    const where = `${this.#model ? `model "${this.#model}"` : "the model server"} at ${this.address.baseUrl}`;
    return new BelayError(code, `${where}: ${abridge(problem, 800)}`, { retryable, retryAfterMs, details });
  }

  async #attempt<T>({ path, json, signal, read }: Exchange<T>): Promise<T> {
    this.#client ??= import("./client.ts").then(({ Client }) => new Client(this.address));
    const client = await this.#client;
    const deployed = this.address.deploymentInPath && path !== "/responses";
    const route = deployed ? `/deployments/${encodeURIComponent(this.#model ?? "")}${path}` : path;
    const stalled = (): BelayError => transient(`sent nothing for ${this.#idleMs} ms (idleTimeoutMs)`);
    const deadline = new Deadline(this.#idleMs, stalled, signal);
    try {
      return await read(await client.send(route, json, deadline.signal), () => deadline.extend());
    } catch (error) {
      deadline.signal.throwIfAborted();
      throw error instanceof BelayError ? error : transient(`the response was cut or garbled: ${messageOf(error)}`);
    } finally {
      deadline.release();
    }
  }
}

export function readJson({ body }: Incoming): Promise<unknown> {
  return json(body);
}
