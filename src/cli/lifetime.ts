import { constants } from "node:os";
import { MAX_TIMER_MS, waitAtMost } from "../util/abort.ts";
import { aside, printError } from "./terminal.ts";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;
type Signal = (typeof SIGNALS)[number];

/** The status of a command that Ctrl-C ended. */
export const INTERRUPTED = 130;

/** Together these stay under the 10 s that a process is promised to need after `drainMs`. */
const CLEAN_UP_MS = 8000;
const FLUSH_MS = 500;

const cleanUps: (() => unknown)[] = [];
/** The latest that says it has dealt with a signal keeps it from the rest. */
const listeners: ((signal: Signal) => boolean)[] = [];
let exiting: Promise<never> | undefined;
/** A server, and any command that got a signal, must end in time. Others wait for their reader, which may be a pager. */
let mustEndInTime = false;
let drainMs = (): number => 0;

/** Gives the clean-up this much longer, for the calls that are in flight. It is asked when the process is to end. */
export function allowDrain(ms: () => number): void {
  drainMs = ms;
}

/** Runs `cleanUp` before the process ends, however the command does; the latest first. */
export function onExit(cleanUp: () => unknown): void {
  cleanUps.push(cleanUp);
}

/** What `opening` gives. It is closed before the process ends, also if a signal comes while it is being opened. */
export function held<T>(opening: Promise<T>, close: (opened: T) => unknown): Promise<T> {
  onExit(() => opening.then(close, () => {}));
  return opening;
}

async function cleanUpAll(): Promise<void> {
  for (const cleanUp of cleanUps.toReversed()) await Promise.resolve().then(cleanUp).catch(printError);
}

function flush(stream: NodeJS.WriteStream): Promise<unknown> {
  return new Promise((flushed) => stream.write("", flushed));
}

/** Cleans up and ends the process, whatever an expert has left running. */
export function exit(code = process.exitCode): Promise<never> {
  exiting ??= (async () => {
    const isClean = await waitAtMost(cleanUpAll(), Math.min(drainMs() + CLEAN_UP_MS, MAX_TIMER_MS));
    if (!isClean) aside.line(["red", "belay: "], "not everything has closed in time, so the process ends without it");
    const flushing = Promise.all([process.stdout, process.stderr].map(flush));
    await (mustEndInTime ? waitAtMost(flushing, FLUSH_MS) : flushing);
    process.exit(isClean ? code : code || 1);
  })();
  return exiting;
}

/** The first signal ends the command in good order, and a second one at once. */
export function handleSignals(): void {
  for (const signal of SIGNALS) {
    const code = 128 + constants.signals[signal];
    process.on(signal, () => {
      if (exiting) process.exit(code);
      if (listeners.some((listener) => listener(signal))) return;
      mustEndInTime = true;
      void exit(code);
    });
  }
}

/** For a server: a signal is the normal way to end it. */
export function stopOnSignal(): Promise<never> {
  mustEndInTime = true;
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
