import { setTimeout as sleep } from "node:timers/promises";
import { Mutex } from "async-mutex";
import { messageOf } from "../core/errors.ts";
import type { Logger } from "../core/logger.ts";
import { untilAborted, waitAtMost } from "../util/abort.ts";
import { newId } from "../util/ids.ts";
import type { JsonObject } from "../util/json.ts";
import { BackOff } from "./back-off.ts";
import { type Breaker, Breakers } from "./breaker.ts";
import { Credential, type TokenSource } from "./credentials.ts";
import { Failure } from "./failure.ts";
import { ToolListing } from "./listing.ts";
import type { PendingCall } from "./pending-calls.ts";
import { Secrets } from "./secrets.ts";
import type { CallRequest, OpenedSession, Session, SessionOptions } from "./session.ts";

/** The longest that start-up, or a step, waits for a server that was not known to be down. */
const WAIT_MS = 3000;
/** How long a step waits for a new attempt at a server that is known to be down. */
const WAIT_WHILE_DOWN_MS = 250;
/** How long a step waits for a list of tools that has only expired. A later step gets a list that comes later. */
const WAIT_FOR_EXPIRED_MS = 500;
/** How long a silent connection has to answer a ping, before a new one is tried beside it. */
const CHECK_MS = 1500;
/** The least time between attempts to connect. Starting a process costs far more than a refused connection. */
const PAUSE_MS = { network: 50, command: 1000 };
/** The longest pause between attempts, even if `Retry-After` asks for more. */
const MAX_PAUSE_MS = 60_000;
const RECONNECT_MS = 2000;

export interface ConnectionOptions
  extends Pick<SessionOptions, "entry" | "log" | "maxMessageBytes" | "builtin" | "wrap"> {
  server: string;
  tokenSource: TokenSource | undefined;
  /** Whether it reconnects by itself, rather than when it is next needed. */
  persistent: boolean;
}

/** One server under one credential: the current session and tools, and their replacement when they fail. */
export class Connection {
  readonly breakers = new Breakers();
  readonly counters = { refreshes: 0, failedRefreshes: 0 };
  /** The tools that the server last listed. They stay while the server is down. */
  listing: ToolListing | undefined;
  session: Session | undefined;
  readonly #options: ConnectionOptions;
  readonly #secrets: Secrets;
  readonly #log: Logger;
  readonly #credential: Credential | undefined;
  readonly #lock = new Mutex();
  readonly #closing = new AbortController();
  /** For a credential that is refused, or cannot be had. */
  readonly #backOff = new BackOff();
  readonly #draining = new Set<Session>();
  /** Changes with each attempt to connect, whether it works or not. Calls that failed in one generation share a refresh. */
  #generation = newId("generation");
  #attempt: { done: Promise<void>; startedAt: number } | undefined;
  #lastAttempt: { failure?: Failure; notBefore: number } | undefined;
  /** When any call last had a result, by `performance.now()`. */
  #answeredAt = 0;
  #relisting: { done: Promise<void>; waitUntil: number } | undefined;
  #checking: Promise<void> | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(options: ConnectionOptions) {
    this.#options = options;
    this.#log = options.log;
    this.#secrets = new Secrets(options.entry);
    this.#credential = options.tokenSource && new Credential(options.tokenSource, this.#secrets);
  }

  get secrets(): string[] {
    return this.#secrets.all;
  }

  /** Why no call can be sent, or nothing if calls can be sent. */
  get problem(): string | undefined {
    if (this.session && !this.session.failure) return undefined;
    return this.#lastAttempt?.failure?.message ?? this.session?.failure?.summary ?? "is still connecting";
  }

  /** Why the last attempt to connect failed, or why the session ended. */
  get failure(): Failure | undefined {
    return this.#lastAttempt?.failure ?? this.session?.failure;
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
      const { session } = this;
      const now = performance.now();
      if (session && (session.toolsChanged || now >= session.toolsExpireAt)) {
        const waitUntil = now + (session.toolsChanged ? WAIT_MS : WAIT_FOR_EXPIRED_MS);
        this.#relisting ??= { done: this.#relist(session), waitUntil };
      }
      if (this.#relisting) await waitAtMost(this.#relisting.done, this.#relisting.waitUntil - now);
      if (this.problem === undefined) return;
    }
    const { failure, notBefore = 0 } = this.#lastAttempt ?? {};
    if (performance.now() >= notBefore) void this.refresh(this.#generation);
    if (!this.#attempt) return;
    // A bundled server runs in this process, so its first connection is slow only if the whole machine is.
    if (this.#options.entry.builtin && !this.#lastAttempt) return this.#attempt.done;
    const left = this.#attempt.startedAt + (failure ? WAIT_WHILE_DOWN_MS : WAIT_MS) - performance.now();
    if (left > 0) await waitAtMost(this.#attempt.done, left);
  }

  /** Keeps trying to connect until the server has listed its tools, or `ms` have passed and the first attempt is over. */
  async waitForTools(ms: number, signal: AbortSignal): Promise<void> {
    const giveUpAt = performance.now() + ms;
    while (!this.listing && (performance.now() < giveUpAt || (this.#attempt && !this.#lastAttempt))) {
      await sleep(WAIT_WHILE_DOWN_MS, undefined, { signal });
      await this.ready();
    }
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

  /** Makes one attempt on the current session, which is first replaced if it is half open. It throws as `Tool.call` does. */
  async call(request: CallRequest, call: PendingCall): Promise<JsonObject> {
    if (this.session?.needsCheck) await this.#replaceIfSilent(this.session);
    const { session } = this;
    const problem = session?.serves(call.tenant) ? undefined : this.problem;
    const { server } = this.#options;
    const generation = this.#generation;
    const breaker = this.breakers.of(call.tenant);
    const { breaker: state, lastError } = this.breakers.seenBy(call.tenant);
    if (problem === undefined ? !breaker.admit() : state === "open") {
      const message = `keeps failing, so calls to it are held back for now; the last time, it ${lastError?.message}`;
      throw new Failure("refused", message).toToolError(server);
    }
    if (!session || problem) throw new Failure("unreachable", `${problem}`).toToolError(server, generation);
    try {
      const result = await session.call(request, call);
      breaker.succeeded();
      this.breakers.connecting.succeeded();
      this.#answeredAt = performance.now();
      return reportsError(result) ? this.#secrets.hideIn(result) : result;
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      if (error.endsSession) breaker.noteError(error.message);
      const hasOpened = error.traits.unhealthy && this.#countFailure(breaker, error, call.tenant);
      // Time-outs do not mark a session as lost, so a hung one is replaced here, unless it has answered others meanwhile.
      if (hasOpened && this.#answeredAt < breaker.failingSince) void this.refresh(generation);
      throw error.toToolError(server, generation);
    }
  }

  /** With `drain`, pending calls finish first. A later `close()` cuts them short. */
  async close({ drain = false } = {}): Promise<void> {
    this.#closing.abort();
    clearTimeout(this.#timer);
    const sessions = await this.#lock.runExclusive(() => [...this.#draining, ...(this.session ? [this.session] : [])]);
    await Promise.all(sessions.map((session) => (drain ? session.drain() : session.close())));
  }

  /** A server that is only busy answers no new connection either. Its session is then kept, and the call waits its turn. */
  #replaceIfSilent(session: Session): Promise<void> {
    const generation = this.#generation;
    const check = async (): Promise<void> => {
      const answered = session.check();
      if (!(await waitAtMost(answered, CHECK_MS))) await Promise.race([answered, this.refresh(generation)]);
      this.#checking = undefined;
    };
    this.#checking ??= check();
    return this.#checking;
  }

  async #replace(forced: boolean): Promise<void> {
    const old = this.session;
    const wasDown = this.#lastAttempt?.failure;
    // A server that stays down is tried every few seconds, which is not worth a line each time.
    const isRoutineRetry = wasDown !== undefined && !forced;
    const level = isRoutineRetry ? "debug" : "info";
    clearTimeout(this.#timer);
    if (forced) this.#backOff.reset();
    // An attempt that begins during a pause tries no new token, so its refusal says nothing new.
    const isInPause = this.#backOff.remainingMs > 0;
    if (old) this.#logSnapshot(level, "before refresh");
    try {
      const renewToken = forced || (old?.failure?.kind === "unauthorized" && !wasDown);
      const { session, listing } = await this.#openSession(renewToken, isRoutineRetry);
      this.listing = new ToolListing(this.#options, listing, session.features, this.listing);
      this.session = session;
      session.onLost = (failure) => this.#onLost(failure);
      this.#lastAttempt = { notBefore: 0 };
      this.#backOff.reset();
      if (wasDown) this.breakers.closeAll();
      if (old) this.#retire(old);
      this.#logSnapshot("info", old ? "after refresh" : "connected");
    } catch (error) {
      if (this.#closing.signal.aborted) return;
      const reason = `failed: ${this.#secrets.quote(messageOf(error))}`;
      const failure = error instanceof Failure ? error : new Failure("unreachable", reason);
      const pauseMs = failure.details.retryAfterMs ?? PAUSE_MS[this.#options.entry.command ? "command" : "network"];
      this.#lastAttempt = { failure, notBefore: performance.now() + Math.min(pauseMs, MAX_PAUSE_MS) };
      // The server is well, and only a person can change its answer.
      if (failure.kind === "sign_in") return;
      if (failure.concernsCredential && !isInPause) this.#backOff.refused();
      this.counters.failedRefreshes++;
      if (failure.message !== wasDown?.message) this.#log.warn({ reason: failure.message }, "[MCP] could not connect");
      this.#countFailure(this.breakers.connecting, failure);
      if (old) this.#logSnapshot(level, "after failed refresh");
    } finally {
      this.#generation = newId("generation");
      this.#attempt = undefined;
      if (this.problem !== undefined) this.#reconnectLater();
    }
  }

  /** Renews the token at most once: first if `renewToken` is set, or else when the server rejects the current one. */
  async #openSession(renewToken: boolean, isRoutineRetry: boolean): Promise<OpenedSession> {
    // Loading the SDK takes a while, so a process with no servers never does it.
    const { Session } = await import("./session.ts");
    const { signal } = this.#closing;
    const credential = this.#credential;
    const options = {
      ...this.#options,
      credential,
      secrets: this.#secrets,
      isRoutineRetry,
      lastEra: this.session?.era,
    };
    if (!credential) return Session.open(options, signal);
    const { auth } = this.#options.entry;
    const pausedBy = this.#backOff.remainingMs > 0 ? this.#lastAttempt?.failure : undefined;
    if (pausedBy?.details.isCredentialRefused) throw pausedBy;
    // While new tokens are refused too, only the current one is tried. Reading a file troubles nobody, so it never waits.
    const mayRenew = pausedBy?.kind !== "unauthorized" || (auth?.type === "bearer" && auth.file !== undefined);
    const renewal = renewToken ? credential.renew() : undefined;
    // If the renewal fails, the current token is still worth a try.
    if (renewal) await untilAborted(renewal, signal).catch(() => {});
    // The first token is fetched here, so that a slow source does not use up the handshake's time.
    await untilAborted(credential.token(), signal);
    return Session.open(options, signal).catch(async (error: unknown) => {
      if (!(error instanceof Failure && error.kind === "unauthorized" && mayRenew)) throw error;
      // If the renewal above failed, this throws its failure, which explains more than the rejection does.
      await untilAborted(renewal ?? credential.renew(), signal);
      if (renewal) throw error;
      return Session.open(options, signal);
    });
  }

  async #relist(session: Session): Promise<void> {
    try {
      const listing = await session.listTools();
      if (session === this.session)
        this.listing = new ToolListing(this.#options, listing, session.features, this.listing);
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
    this.breakers.connecting.noteError(failure.summary);
    this.#lastAttempt = { notBefore: 0 };
    this.#reconnectLater();
  }

  #reconnectLater(): void {
    if (!this.#options.persistent || this.#closing.signal.aborted || this.failure?.kind === "sign_in") return;
    const pauseMs = (this.#lastAttempt?.notBefore ?? 0) - performance.now();
    const ms = Math.max(RECONNECT_MS * (0.5 + Math.random() / 2), pauseMs, this.#backOff.remainingMs + 1);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.problem && void this.refresh(this.#generation), ms).unref();
  }

  /** Says whether the failure opened the breaker. */
  #countFailure(breaker: Breaker, failure: Failure, tenant?: string): boolean {
    const opened = breaker.failed(failure.message);
    if (opened) this.#log.warn({ reason: failure.message, ...(tenant && { tenant }) }, "[MCP] the breaker is open");
    return opened;
  }

  #logSnapshot(level: "debug" | "info", when: string): void {
    const tools = this.listing?.tools.map((tool) => tool.name);
    this.#log[level]({ clientId: this.session?.id, toolkitId: this.listing?.id, tools }, `[MCP][Snapshot] ${when}`);
  }
}

/** Whether a tool's result, or the state of its task, holds an error's text, in which the server may quote a secret. */
function reportsError({ isError, error, statusMessage, status, result }: JsonObject): boolean {
  return Boolean(isError || error || Object(result).isError || (statusMessage && status !== "completed"));
}
