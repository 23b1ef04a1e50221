import { type Logger, silentLogger } from "../core/logger.ts";
import { aside, oneLine } from "./terminal.ts";

function print({ err, at }: { err?: unknown; at?: unknown }): void {
  if (!(err instanceof Error)) return;
  aside.line(["red", at ? `Fault at ${at}: ` : "Fault: "], oneLine(`${err.name}: ${err.message}`, 1000));
}

/** A logger that shows only the faults in a user's code, each as one line. */
export const faultPrinter: Logger = { ...silentLogger, warn: print, error: print, child: () => faultPrinter };
