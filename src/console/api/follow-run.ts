import { createParser } from "eventsource-parser";
import type { RunEvent } from "../../core/events.ts";
import { decodeJson } from "../../util/json-text.ts";
import { isTransient, path, request } from "./client.ts";

/** The service writes something every 10 s, so a stream that is silent for this long is dead. */
const SILENCE_MS = 30_000;
const MAX_PAUSE_MS = 2000;

export interface RunListener {
  /** The sequence number of the last event received. */
  after(): number;
  /** Whether the events so far say that the run has ended or paused. */
  hasStopped(): boolean;
  take(events: RunEvent[]): void;
}

/** Reads a run's events until it ends or pauses, through any outage. Throws only if the service refuses for good. */
export async function followRun(runId: string, listener: RunListener, signal: AbortSignal): Promise<void> {
  for (let pauseMs = 250; !signal.aborted; pauseMs = Math.min(pauseMs * 2, MAX_PAUSE_MS)) {
    try {
      if ((await readStream(runId, listener, signal)) && listener.hasStopped()) return;
    } catch (error) {
      if (!isTransient(error)) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}

/** Reads one stream of events, and says whether it ended without an error. */
async function readStream(runId: string, listener: RunListener, signal: AbortSignal): Promise<boolean> {
  const silence = new AbortController();
  const arm = (): ReturnType<typeof setTimeout> => setTimeout(() => silence.abort(), SILENCE_MS);
  let timer = arm();
  let isWhole = true;
  const batch: RunEvent[] = [];
  const parser = createParser({
    onEvent({ event, data }) {
      if (event === "error") isWhole = false;
      else batch.push(decodeJson(data) as RunEvent);
    },
  });
  try {
    const { body } = await request("GET", path`/runs/${runId}/events`, {
      headers: { "last-event-id": String(listener.after()) },
      signal: AbortSignal.any([signal, silence.signal]),
    });
    const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk = await reader?.read(); chunk?.done === false; chunk = await reader?.read()) {
      signal.throwIfAborted();
      clearTimeout(timer);
      timer = arm();
      parser.feed(chunk.value);
      if (batch.length > 0) listener.take(batch.splice(0));
    }
    return isWhole;
  } finally {
    clearTimeout(timer);
  }
}
