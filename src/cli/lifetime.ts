import { constants } from "node:os";
import { printError } from "./terminal.ts";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
type Signal = (typeof SIGNALS)[number];

/** The status of a command that Ctrl-C ended. */
export const INTERRUPTED = 130;

const cleanUps: (() => unknown)[] = [];
/** The latest that says it has dealt with a signal keeps it from the rest. */
const listeners: ((signal: Signal) => boolean)[] = [];
let exiting: Promise<never> | undefined;

/** Runs `cleanUp` before the process ends, however the command does; the latest first. */
export function onExit(cleanUp: () => unknown): void {
  cleanUps.push(cleanUp);
}

/** What `opening` gives. It is closed before the process ends, also if a signal comes while it is being opened. */
export function held<T>(opening: Promise<T>, close: (opened: T) => unknown): Promise<T> {
  onExit(() => opening.then(close, () => {}));
  return opening;
}

/** Cleans up and ends the process, whatever an expert has left running. */
export function exit(code = process.exitCode): Promise<never> {
  exiting ??= (async () => {
    for (const cleanUp of cleanUps.toReversed()) await Promise.resolve().then(cleanUp).catch(printError);
    for (const stream of [process.stdout, process.stderr]) await new Promise((flushed) => stream.write("", flushed));
    process.exit(code);
  })();
  return exiting;
}

/** The first signal ends the command in good order, and a second one at once. */
export function handleSignals(): void {
  for (const signal of SIGNALS) {
    const code = 128 + constants.signals[signal];
    process.on(signal, () => {
      if (exiting) process.exit(code);
      if (!listeners.some((listener) => listener(signal))) void exit(code);
    });
  }
}

/** For a server: a signal is the normal way to end it. */
export function stopOnSignal(): Promise<never> {
  return new Promise(() =>
    listeners.unshift(() => {
      void exit(0);
      return true;
    }),
  );
}

/** While `work` runs, the first Ctrl-C aborts its signal instead of ending the command. */
export async function interruptible<T>(work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const controller = new AbortController();
  const listener = (signal: Signal): boolean => {
    const isOurs = signal === "SIGINT" && !controller.signal.aborted;
    if (isOurs) controller.abort();
    return isOurs;
  };
  listeners.unshift(listener);
  return work(controller.signal).finally(() => listeners.splice(listeners.indexOf(listener), 1));
}
