import { createParser } from "eventsource-parser";
import type { Reply, RunEvent } from "../core/events.ts";
import type { Replies } from "../server/replies.ts";
import { sleep } from "../util/abort.ts";
import { decodeJson } from "../util/json-text.ts";
import { ApiError, badArgument, errorIn } from "./api-error.ts";
import { StreamedText } from "./streamed-text.ts";
import { api, type Call, type Exchange, type RequestOptions, type Transport } from "./transport.ts";

/** A run's event, or the client's own notice that the connection was lost, or is back. */
export type StreamEvent = RunEvent | { type: "reconnecting"; error: ApiError } | { type: "reconnected" };

interface Start {
  runId: string;
  /** The `seq` of the last event that is not wanted. */
  after: number;
  /** The first connection, if it is open already. */
  exchange?: Exchange;
  /** Given in place of a stream to an approver from outside the thread, who may not read the run's events. */
  reply?: Reply;
}

const PAUSE_MS = { first: 250, longest: 2000 };

/**
 * A run's events, until it ends or pauses. A run outlives its connection, and even the service's process, so a stream
 * that is cut is rejoined. Leaving the loop closes the connection, and does not stop the run.
 */
export class RunStream implements AsyncIterable<StreamEvent> {
  readonly runId: string;
  readonly #transport: Transport;
  readonly #options: RequestOptions;
  readonly #text = new StreamedText();
  #after: number;
  #exchange: Exchange | undefined;
  /** Set while the latest stored event is a `run.finished`. A run that was resumed has had several of those. */
  #reply: Reply | undefined;
  #hasEvents = false;
  #isReading = false;
  #isOver: boolean;

  constructor(transport: Transport, options: RequestOptions, { runId, after, exchange, reply }: Start) {
    this.runId = runId;
    this.#transport = transport;
    this.#options = options;
    this.#after = after;
    this.#exchange = exchange;
    this.#reply = reply;
    this.#isOver = reply !== undefined;
  }

  /** The answer as of the latest event. Show it in place of what was shown before, since text can be withdrawn. */
  get text(): string {
    return this.#reply?.answer ?? this.#text.current;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<StreamEvent> {
    for await (const events of this.#read()) {
      for (const event of events) {
        this.#take(event);
        yield event;
      }
    }
  }

  /** The same events, with those that arrived together in one list, so that a page can draw once for each list. */
  async *batches(): AsyncGenerator<StreamEvent[]> {
    for await (const events of this.#read()) {
      for (const event of events) this.#take(event);
      yield events;
    }
  }

  /** Reads the events that are left, and gives the reply. */
  async reply(): Promise<Reply> {
    for await (const _events of this.batches());
    return this.#reply ?? this.#readReply();
  }

  /** Cancels the run. The stream then ends with a reply whose status is `cancelled`. */
  async cancel(): Promise<Replies["Cancellation"]> {
    const options = { ...this.#options, signal: undefined };
    const { threadId, runId } = await this.#readReply(options);
    const call: Call = { method: "POST", path: api`/threads/${threadId}/cancel`, body: { runId } };
    return this.#transport.send(call, options, ({ json }) => json<Replies["Cancellation"]>());
  }

  #take(event: StreamEvent): void {
    if (!("branch" in event)) return;
    this.#text.take(event);
    if (event.seq === undefined) return;
    this.#after = event.seq;
    this.#hasEvents = true;
    if (event.type !== "run.finished") this.#reply = undefined;
    else {
      const { type: _type, branch: _branch, time: _time, seq: _seq, ...reply } = event;
      this.#reply = reply;
      this.#isOver = reply.status !== "interrupted";
    }
  }

  async *#read(): AsyncGenerator<StreamEvent[]> {
    if (this.#isReading) throw badArgument("this stream is being read already; call reply() after the loop");
    this.#isReading = true;
    let outage: { since: number; pauseMs: number } | undefined;
    let isConnected = true;
    try {
      while (!this.#isOver) {
        try {
          this.#exchange ??= await this.#connect();
          if (!isConnected) yield [{ type: "reconnected" }];
          isConnected = true;
          for await (const events of this.#readConnection(this.#exchange)) {
            outage = undefined;
            if (events.length > 0) yield events;
            if (this.#isOver) return;
          }
          this.#disconnect();
          // A stream with no events may have begun after the run's last one, or may have been cut. If the run has
          // stopped, one more connection brings whatever was missed.
          if (!this.#hasEvents && !this.#reply && (await this.#hasStopped())) continue;
          if (!this.#reply) throw new ApiError("unreachable", "the stream ended before its run did");
          this.#isOver = true;
        } catch (error) {
          this.#disconnect();
          if (!(error instanceof ApiError)) throw error;
          outage ??= { since: performance.now(), pauseMs: PAUSE_MS.first };
          const pauseMs = Math.max(error.retryAfterMs ?? 0, outage.pauseMs * (0.5 + Math.random() / 2));
          const leftMs = outage.since + this.#transport.setting("reconnectMs", this.#options) - performance.now();
          // The run has been accepted, so the caller needs its id to come back to it.
          error.details.runId = this.runId;
          error.inDoubt = true;
          if (!error.retryable || pauseMs > leftMs) throw error;
          if (isConnected) yield [{ type: "reconnecting", error }];
          isConnected = false;
          outage.pauseMs = Math.min(outage.pauseMs * 2, PAUSE_MS.longest);
          await sleep(pauseMs, this.#options.signal);
        }
      }
    } finally {
      this.#isReading = false;
      this.#disconnect();
    }
  }

  #connect(): Promise<Exchange> {
    const headers = { "last-event-id": String(this.#after) };
    const call: Call = { method: "GET", path: api`/runs/${this.runId}/events`, headers };
    return this.#transport.send(call, { ...this.#options, retries: 0 }, (exchange) => {
      if (isEventStream(exchange)) return exchange;
      exchange.close();
      throw exchange.notBelay();
    });
  }

  #disconnect(): void {
    this.#exchange?.close();
    this.#exchange = undefined;
  }

  /** Gives a list for each piece that arrives. That of a keep-alive line is empty. */
  async *#readConnection({ response, wait }: Exchange): AsyncGenerator<RunEvent[]> {
    const events: RunEvent[] = [];
    let failure: ApiError | undefined;
    const parser = createParser({
      onEvent({ event, data }) {
        if (event === "error") failure = errorIn(decodeJson(data));
        else events.push(decodeJson(data) as RunEvent);
      },
    });
    // Streamed text is not stored: a new connection gets it again from its start, or a restart has lost it. It is
    // withdrawn only once something comes in its place, so that a page keeps showing it through an outage.
    const resets = this.#text.resets();
    const reader = response.body?.getReader();
    const decoder = new TextDecoder();
    while (reader) {
      const { done, value } = await wait(reader.read());
      this.#options.signal?.throwIfAborted();
      if (done) return;
      parser.feed(decoder.decode(value, { stream: true }));
      if (events.length > 0) yield [...resets.splice(0), ...events.splice(0)];
      else if (!failure) yield [];
      if (failure) throw failure;
    }
  }

  async #hasStopped(): Promise<boolean> {
    const reply = await this.#readReply({ ...this.#options, retries: 0 });
    if (reply.status !== "queued" && reply.status !== "running") this.#reply = reply;
    return this.#reply !== undefined;
  }

  #readReply(options = this.#options): Promise<Reply> {
    const call: Call = { method: "GET", path: api`/runs/${this.runId}` };
    return this.#transport.send(call, options, ({ json }) => json<Reply>());
  }
}

/** Sends a request that starts or resumes a run, and gives the run's stream once the service has stored the request. */
export function openStream(transport: Transport, call: Call, options: RequestOptions): Promise<RunStream> {
  return transport.send(call, options, async (exchange) => {
    const { headers } = exchange.response;
    const reply = isEventStream(exchange) ? undefined : await exchange.json<Reply | null>();
    const runId = reply?.runId ?? headers.get("x-run-id");
    if (runId) {
      const after = Number(headers.get("x-last-event-id"));
      return new RunStream(transport, options, reply ? { runId, after, reply } : { runId, after, exchange });
    }
    exchange.close();
    throw exchange.notBelay();
  });
}

function isEventStream({ response }: Exchange): boolean {
  return response.headers.get("content-type")?.startsWith("text/event-stream") ?? false;
}
