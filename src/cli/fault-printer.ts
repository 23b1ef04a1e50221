import { type Logger, silentLogger } from "../core/logger.ts";
import { aside, oneLine } from "./terminal.ts";

/** A logger that gives `show` only the faults in a user's code, each as one line. */
export function faultLogger(show: (line: string) => void): Logger {
  const report = ({ err, at }: { err?: unknown; at?: unknown }): void => {
    if (err instanceof Error) show(`Fault${at ? ` at ${at}` : ""}: ${oneLine(`${err.name}: ${err.message}`, 1000)}`);
  };
  const logger: Logger = { ...silentLogger, warn: report, error: report, child: () => logger };
  return logger;
}

export const faultPrinter: Logger = faultLogger((line) => aside.line(["red", line]));
