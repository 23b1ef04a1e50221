import type { Writable } from "node:stream";
import { pino } from "pino";
import type { Logger } from "./core/logger.ts";

const MAX_UNREAD_BYTES = 4 * 2 ** 20;

/** JSON lines on `stream`. While its reader is far behind, lines are dropped, and the log says so once it has caught up. */
export function serviceLog(level: string, stream: Writable = process.stderr): Logger {
  let dropped = 0;

  function reportDropped(): void {
    const lines = dropped;
    dropped = 0;
    logger.error({ lines }, "lines of this log were dropped, because nothing was reading it");
  }

  function write(line: string): void {
    if (stream.writableLength < MAX_UNREAD_BYTES) stream.write(line);
    else if (dropped++ === 0) stream.once("drain", reportDropped);
  }

  const serializers = { err: ({ name, message, stack }: Error) => ({ type: name, message, stack }) };
  const logger = pino({ level, serializers, base: undefined, timestamp: pino.stdTimeFunctions.isoTime }, { write });
  return logger;
}
