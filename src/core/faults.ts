import { basename, isAbsolute, join, normalize, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { packagePath } from "../util/manifest.ts";
import { BelayError, type ErrorCode, messageOf } from "./errors.ts";
import type { Logger } from "./logger.ts";
import { hideSecrets } from "./secrets.ts";

// A fault is an error in a user's own code. The log gets all of it, and a model or a caller only its message.

const MAX_CAUSES = 8;
const BELAY_CODE = ["dist", "src"].map((folder) => join(packagePath(folder), sep));
/** A line of a stack: `at async name (path:line:column)`, of which only the place is always there. */
const FRAME = /^ +at (async )?(?:[^(\n]*\()?((?:file:|[/\\]|[a-z]:[/\\]).*):(\d+):\d+\)?$/gim;
/** The errors with which Belay refuses what a user's code has asked of it. */
const MISUSE: ErrorCode[] = ["invalid_update", "invalid_graph", "invalid_schema", "invalid_tool", "invalid_expert"];
/** The errors whose `cause`, if they have one, was thrown by a user's code. */
const WRAPPERS: ErrorCode[] = ["node_failed", "input_refused", "invalid_update", "model_unavailable", "model_refused"];

interface Frame {
  file: string;
  line: number;
  /** It was only waiting for the code that threw. */
  isAsync: boolean;
}

/** The error's cause, the cause of that, and so on. Those of an `AggregateError` are its errors. */
export function causesOf(error: unknown): unknown[] {
  const chain = new Set([error]);
  for (const link of chain) {
    if (!(link instanceof Error) || chain.size > MAX_CAUSES) continue;
    if (link.cause !== undefined) chain.add(link.cause);
    if (link instanceof AggregateError) for (const each of link.errors.slice(0, MAX_CAUSES)) chain.add(each);
  }
  return [...chain].slice(1);
}

/** The innermost place in the error's stack, or else in its causes', that is in neither Belay nor a package. */
export function userFrameOf(error: unknown): Frame | undefined {
  const frames = [error, ...causesOf(error)].flatMap(framesOf);
  return frames.find((frame) => !isBelays(frame) && !frame.file.split(sep).includes("node_modules"));
}

/** What to log of an error, or nothing if it is no fault, such as an outage or a ready-made tool's refusal. */
export function faultIn(error: unknown): unknown {
  if (error instanceof BelayError) {
    if (error.cause !== undefined && WRAPPERS.includes(error.code)) return faultIn(error.cause);
    return MISUSE.includes(error.code) || error.details.reason === "missing_secret" ? error : undefined;
  }
  // Ready-made tools refuse with a plain `Error` that quotes the model's arguments, and those stay out of the log.
  const [top] = framesOf(error);
  if (error instanceof Error && error.name === "Error" && top && isBelays(top) && !top.isAsync) return undefined;
  return error ?? String(error);
}

/** Logs the error if it is a fault. Only code that does not throw it on calls this, so each fault is logged once. */
export function logFault(log: Logger, what: string, error: unknown, fields: object = {}): void {
  const err = faultIn(error);
  if (err !== undefined) log.warn({ ...fields, err }, `${what} failed: ${publicMessage(err)}`);
}

/** The error's message without secrets, and without the stacks and paths that Node puts into some messages. */
export function publicMessage(error: unknown): string {
  const { path, dest } = Object(error);
  const paths = [path, dest].filter((each): each is string => typeof each === "string" && isAbsolute(each));
  const message = messageOf(error)
    .replace(/\nRequire stack:(?:\n- .*)*|\n +at .*(?::\d+:\d+\)?|\))$/gm, "")
    .replace(/^(Cannot find \w+ ')([^']*)'(?: imported from .*)?/, (_all, lead: string, name: string) => {
      return `${lead}${isAbsolute(name) ? basename(name) : name}'`;
    });
  return hideSecrets(paths.reduce((text, each) => text.replaceAll(`'${each}'`, () => `'${basename(each)}'`), message));
}

/** Works like `coded`, for what a user's code has thrown. */
export function codedFault(error: unknown, code: ErrorCode, where: string): BelayError {
  if (error instanceof BelayError) return error;
  return new BelayError(code, `${where}: ${publicMessage(error)}`, { cause: error ?? String(error) });
}

function framesOf(error: unknown): Frame[] {
  const stack = error instanceof Error ? String(error.stack) : "";
  // The message comes first, and may quote any text, such as the stack of another program.
  const start =
    error instanceof Error && stack.includes(error.message) ? stack.indexOf(error.message) + error.message.length : 0;
  return Array.from(stack.slice(start).matchAll(FRAME), ([, async, place = "", line]) => ({
    file: place.startsWith("file:///") ? fileURLToPath(place) : normalize(place),
    line: Number(line),
    isAsync: async !== undefined,
  }));
}

function isBelays({ file }: Frame): boolean {
  return BELAY_CODE.some((folder) => file.startsWith(folder));
}
