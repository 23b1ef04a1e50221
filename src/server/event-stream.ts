import type { ServerResponse } from "node:http";
import type { RunEvent } from "../core/events.ts";
import type { Logger } from "../core/logger.ts";
import type { Subscription } from "../host/host.ts";
import { problemOf } from "./problem.ts";
import { dataFrame, drained } from "./send.ts";

const KEEP_ALIVE_MS = 10_000;
/** Events this close together share one write to the socket, which costs more than making them does. */
const GATHER_MS = 15;
/** This much text is written without waiting for more. */
const GATHER_CHARS = 64 * 1024;

/** How a protocol writes a run as server-sent events. */
export interface Framing {
  /** What comes before any event. */
  start?: string;
  event(event: RunEvent): string;
  error(error: unknown): string;
}

/** Belay's own: the type is the event's name, and the sequence number its id. */
export function nativeFraming(logger: Logger): Framing {
  return {
    event: (event) => `${event.seq ? `id: ${event.seq}\n` : ""}event: ${event.type}\n${dataFrame(event)}`,
    error: (error) => `event: error\n${dataFrame(problemOf(error, logger))}`,
  };
}

/** Streams a run until it ends or pauses. A slow reader holds back only itself, and one that leaves stops nothing. */
export async function streamRun(res: ServerResponse, run: Subscription, framing: Framing): Promise<undefined> {
  res.writeHead(200, {
    "x-run-id": run.runId,
    // A client that is cut off before any event rejoins from here, and so does not get a resumed run from its start.
    "x-last-event-id": run.after,
    "content-type": "text/event-stream; charset=utf-8",
    "x-accel-buffering": "no",
  });
  const keepAlive = setInterval(() => res.writableNeedDrain || res.write(": keep-alive\n\n"), KEEP_ALIVE_MS);
  let unsent = framing.start ?? "";
  const flush = (): void => {
    clearTimeout(timer);
    res.write(unsent);
    [unsent, timer] = ["", undefined];
  };
  // The headers go out with the first write, which is made even if no event has come by then.
  let timer: NodeJS.Timeout | undefined = setTimeout(flush, GATHER_MS);
  try {
    for await (const events of whileOpen(res, run)) {
      for (const event of events) {
        unsent += framing.event(event);
        if (unsent.length >= GATHER_CHARS) flush();
        else timer ??= setTimeout(flush, GATHER_MS);
        if (res.writableNeedDrain) await drained(res);
      }
    }
  } catch (error) {
    unsent += framing.error(error);
  } finally {
    clearInterval(keepAlive);
    clearTimeout(timer);
    res.end(unsent);
  }
}

/** `run`, closed when the client leaves. */
export function whileOpen(res: ServerResponse, run: Subscription): Subscription {
  if (res.destroyed) run.close();
  res.once("close", () => run.close());
  return run;
}
