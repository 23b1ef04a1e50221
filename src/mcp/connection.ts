import { Mutex } from "async-mutex";
import { messageOf } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";
import { waitAtMost } from "../util/abort.ts";
import { newId } from "../util/ids.ts";
import type { JsonObject } from "../util/json.ts";
import { type Breaker, Breakers } from "./breaker.ts";
import { Credential, type TokenSource } from "./credentials.ts";
import type { DialOptions } from "./dial.ts";
import { Failure } from "./failure.ts";
import type { Flight } from "./flights.ts";
import { ToolListing } from "./listing.ts";
import { Secrets } from "./secrets.ts";
import type { CallRequest, Session } from "./session.ts";

/** The longest that start-up, or a step, waits for a server that was not known to be down. */
const PATIENCE_MS = 3000;
/** How long a step waits for a new attempt at a server that is known to be down. */
const GLANCE_MS = 250;
/** The least time between such attempts. Starting a process costs far more than a refused connection. */
const PAUSE_MS = { network: 50, command: 1000 };
/** Whatever `Retry-After` asks for. */
const MAX_PAUSE_MS = 60_000;
const RECONNECT_MS = 2000;

export interface ConnectionOptions extends Pick<DialOptions, "entry" | "log" | "maxMessageBytes" | "builtin" | "wrap"> {
  server: string;
  tokenSource: TokenSource | undefined;
  /** Whether it reconnects by itself, rather than when it is next needed. */
  persistent: boolean;
}

/** One server under one credential: the current session and tools, and their replacement when they fail. */
export class Connection {
  readonly breaker = new Breakers();
  readonly counters = { refreshes: 0, failedRefreshes: 0 };
  /** The last one known. It stays while the server is down. */
  listing: ToolListing | undefined;
  session: Session | undefined;
  readonly #options: ConnectionOptions;
  readonly #secrets: Secrets;
  readonly #log: Logger;
  readonly #credential: Credential | undefined;
  readonly #lock = new Mutex();
  readonly #closing = new AbortController();
  readonly #draining = new Set<Session>();
  /** Changes with each attempt to connect, whether it works or not. */
  #generation = newId("generation");
  #attempt: { done: Promise<void>; startedAt: number } | undefined;
  #lastAttempt: { failure?: Failure; notBefore: number } | undefined;
  /** When any call last had a result, by `performance.now()`. */
  #answeredAt = 0;
  #relisting: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(options: ConnectionOptions) {
    this.#options = options;
    this.#log = options.log;
    this.#secrets = new Secrets(options.entry);
    this.#credential = options.tokenSource && new Credential(options.tokenSource, this.#secrets);
  }

  /** Why no call can be sent, if so. */
  get problem(): string | undefined {
    if (this.session && !this.session.failure) return undefined;
    return (this.#lastAttempt?.failure ?? this.session?.failure)?.message ?? "is still connecting";
  }

  get state(): "connected" | "connecting" | "down" {
    return this.problem === undefined ? "connected" : this.#lastAttempt ? "down" : "connecting";
  }

  get busy(): boolean {
    return this.#attempt !== undefined || this.#draining.size > 0 || this.session?.busy === true;
  }

  /** Brings the connection and its tools up to date, as far as that can be done quickly. */
  async ready(): Promise<void> {
    if (this.problem === undefined) {
      if (this.session?.toolsChanged) this.#relisting ??= this.#relist(this.session);
      if (this.#relisting) await waitAtMost(this.#relisting, PATIENCE_MS);
      if (this.problem === undefined) return;
    }
    const { failure, notBefore = 0 } = this.#lastAttempt ?? {};
    if (performance.now() >= notBefore) void this.refresh(this.#generation);
    if (!this.#attempt) return;
    const left = this.#attempt.startedAt + (failure ? GLANCE_MS : PATIENCE_MS) - performance.now();
    if (left > 0) await waitAtMost(this.#attempt.done, left);
  }

  /**
   * Replaces the session and the listing, unless that has been tried since generation `stale`. With no `stale`, it
   * also renews the token. It never fails: what works is kept, and `problem` says what does not.
   */
  refresh(stale?: unknown): Promise<void> {
    if (this.#closing.signal.aborted) return Promise.resolve();
    if (!this.#attempt && (stale === undefined || stale === this.#generation)) {
      const done = this.#lock.runExclusive(() => this.#replace(stale === undefined));
      this.#attempt = { done, startedAt: performance.now() };
    }
    return this.#attempt?.done ?? Promise.resolve();
  }

  /** One attempt on the current session, without waiting for the lock. Throws as `Tool.call` does. */
  async call(request: CallRequest, flight: Flight): Promise<JsonObject> {
    const { session } = this;
    const problem = session?.serves(flight.tenant) ? undefined : this.problem;
    const { server } = this.#options;
    const generation = this.#generation;
    const breaker = this.breaker.of(flight.tenant);
    const { breaker: state, lastError } = this.breaker.seenBy(flight.tenant);
    if (problem === undefined ? !breaker.admit() : state === "open") {
      const message = `keeps failing, so calls to it are held back for now; the last time, it ${lastError?.message}`;
      throw new Failure("refused", message).toToolError(server);
    }
    if (!session || problem) throw new Failure("unreachable", `${problem}`).toToolError(server, generation);
    try {
      const result = await session.call(request, flight);
      breaker.succeeded();
      this.breaker.connecting.succeeded();
      this.#answeredAt = performance.now();
      return result.isError ? this.#secrets.hideIn(result) : result;
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      const hasOpened = error.traits.unhealthy && this.#note(breaker, error, flight.tenant);
      // A session that only ever hangs would never be replaced otherwise. One that has served others meanwhile is sound.
      if (hasOpened && this.#answeredAt < breaker.failingSince) void this.refresh(generation);
      throw error.toToolError(server, generation);
    }
  }

  /** With `drain`, calls in flight finish first. A later `close()` cuts them short. */
  async close({ drain = false } = {}): Promise<void> {
    this.#closing.abort();
    clearTimeout(this.#timer);
    const sessions = await this.#lock.runExclusive(() => [...this.#draining, ...(this.session ? [this.session] : [])]);
    await Promise.all(sessions.map((session) => (drain ? session.drain() : session.close())));
  }

  async #replace(forced: boolean): Promise<void> {
    const old = this.session;
    const wasDown = this.#lastAttempt?.failure;
    // A server that stays down is tried every few seconds, which is not worth a line each time.
    const isRoutineRetry = wasDown !== undefined && !forced;
    const level = isRoutineRetry ? "debug" : "info";
    clearTimeout(this.#timer);
    if (old) this.#logSnapshot(level, "before refresh");
    try {
      const { dial } = await import("./dial.ts");
      const { session, listing } = await dial({
        ...this.#options,
        credential: this.#credential,
        secrets: this.#secrets,
        isRoutineRetry,
        lastEra: old?.era,
        renewToken: forced || (old?.failure?.kind === "unauthorized" && !wasDown),
        signal: this.#closing.signal,
      });
      this.listing = new ToolListing(this.#options, listing, this.listing);
      this.session = session;
      session.onLost = (failure) => this.#onLost(failure);
      this.#lastAttempt = { notBefore: 0 };
      if (wasDown) this.breaker.closeAll();
      if (old) this.#retire(old);
      this.#logSnapshot("info", old ? "after refresh" : "connected");
    } catch (error) {
      if (this.#closing.signal.aborted) return;
      const failure =
        error instanceof Failure
          ? error
          : new Failure("unreachable", `failed: ${this.#secrets.quote(messageOf(error))}`);
      const pauseMs = failure.particulars.retryAfterMs ?? PAUSE_MS[this.#options.entry.command ? "command" : "network"];
      this.#lastAttempt = { failure, notBefore: performance.now() + Math.min(pauseMs, MAX_PAUSE_MS) };
      this.counters.failedRefreshes++;
      if (failure.message !== wasDown?.message) this.#log.warn({ reason: failure.message }, "[MCP] could not connect");
      this.#note(this.breaker.connecting, failure);
      if (old) this.#logSnapshot(level, "after failed refresh");
    } finally {
      this.#generation = newId("generation");
      this.#attempt = undefined;
      if (this.problem !== undefined) this.#reconnectLater();
    }
  }

  async #relist(session: Session): Promise<void> {
    try {
      const listing = await session.listTools();
      if (session === this.session) this.listing = new ToolListing(this.#options, listing, this.listing);
    } catch (error) {
      this.#log.warn({ reason: messageOf(error) }, "[MCP] could not list the changed tools");
      setTimeout(() => Object.assign(session, { toolsChanged: true }), RECONNECT_MS).unref();
    } finally {
      this.#relisting = undefined;
    }
  }

  #retire(old: Session): void {
    this.counters.refreshes++;
    this.#draining.add(old);
    void old.drain().then(() => this.#draining.delete(old));
  }

  #onLost(failure: Failure): void {
    this.#log.warn({ reason: failure.message }, "[MCP] lost the connection");
    this.breaker.connecting.lastError = { message: failure.message, at: new Date().toISOString() };
    this.#lastAttempt = { notBefore: 0 };
    this.#reconnectLater();
  }

  #reconnectLater(): void {
    if (!this.#options.persistent || this.#closing.signal.aborted) return;
    const ms = Math.max(
      RECONNECT_MS * (0.5 + Math.random() / 2),
      (this.#lastAttempt?.notBefore ?? 0) - performance.now(),
    );
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.problem && void this.refresh(this.#generation), ms).unref();
  }

  /** Says whether the failure opened the breaker. */
  #note(breaker: Breaker, failure: Failure, tenant?: string): boolean {
    const opened = breaker.failed(failure.message);
    if (opened) this.#log.warn({ reason: failure.message, ...(tenant && { tenant }) }, "[MCP] the breaker is open");
    return opened;
  }

  #logSnapshot(level: "debug" | "info", when: string): void {
    const tools = this.listing?.tools.map((tool) => tool.name);
    this.#log[level]({ clientId: this.session?.id, toolkitId: this.listing?.id, tools }, `[MCP][Snapshot] ${when}`);
  }
}
