import { once } from "node:events";
import { createRequire } from "node:module";
import { Worker } from "node:worker_threads";
import { Semaphore } from "async-mutex";
import { Deadline } from "../util/abort.ts";
import { abridge } from "../util/text.ts";

const MAX_INPUT_BYTES = 16 * 1024 * 1024;
const TIME_LIMIT_MS = 10_000;
const OUT_OF_MEMORY = "jq ran out of memory. Use a filter that builds less, or use search";
/** jq-wasm is built with at most 256 MB of memory for each instance, so this also bounds what all queries take. */
const workers = new Semaphore(2);

/**
 * The worker's code. jq-wasm 1 drops each byte of its input with `slice`, which copies the rest and takes seconds for
 * 200 KB. A view does the same without a copy, and the change reaches nothing outside the worker.
 */
const WORKER = `
  const { parentPort, workerData: { library, input, program } } = require("node:worker_threads");
  Uint8Array.prototype.slice = Uint8Array.prototype.subarray;
  console.error = () => {};
  require(library).raw(input, program, ["--raw-input", "--slurp", "--compact-output"]).then(
    (output) => parentPort.postMessage({ output }),
    (error) => parentPort.postMessage({ error: error.message, crashed: error.name !== "Error" }),
  );`;

/** Gives the filter one input: the text's JSON value, or else its lines, of which those that hold JSON are parsed. */
const READ = String.raw`. as $text | try fromjson catch ($text | rtrimstr("\n") / "\n" |
  map(rtrimstr("\r") | . as $line | if startswith("{") or startswith("[") then try fromjson catch $line end))`;

export interface Query {
  filter: string;
  /** The part of the output to return, in code points. */
  offset: number;
  length: number;
}

/** Runs a jq filter on `input`, in a worker of its own. It returns a part of the output, and the length of all of it. */
export async function runJq(
  input: string,
  { filter, offset, length }: Query,
  signal: AbortSignal,
  timeLimitMs = TIME_LIMIT_MS,
): Promise<{ part: string; total: number }> {
  if (Buffer.byteLength(input) > MAX_INPUT_BYTES)
    throw new Error(`jq takes results of up to ${MAX_INPUT_BYTES >> 20} MB. Use search or offset for this one`);
  // The output is cut inside jq, because jq-wasm is slow to hand over much of it. It avoids `join`, whose time is
  // quadratic. The filter has lines of its own, so that a comment ends with it.
  const print = String.raw`reduce .[] as $each (""; . + "\($each)\n") | .[:-1] | { part: .[${offset}:${offset + length}], total: length }`;
  const program = `${READ} | [(\n${filter}\n)] |\n${print}`;
  return JSON.parse(await workers.runExclusive(() => inWorker(input, program, signal, timeLimitMs)));
}

async function inWorker(input: string, program: string, signal: AbortSignal, timeLimitMs: number): Promise<string> {
  signal.throwIfAborted();
  const library = createRequire(import.meta.url).resolve("jq-wasm");
  const worker = new Worker(WORKER, { eval: true, workerData: { library, input, program }, env: {}, execArgv: [] });
  const late = (): Error => new Error(`jq was stopped after ${timeLimitMs / 1000} s. Use a simpler filter`);
  const deadline = new Deadline(timeLimitMs, late, signal);
  try {
    const [{ output, error, crashed }] = await once(worker, "message", { signal: deadline.signal });
    if (output) return output;
    throw new Error(crashed ? OUT_OF_MEMORY : explain(error ?? "jq was halted by the filter"));
  } catch (error) {
    deadline.signal.throwIfAborted();
    throw error;
  } finally {
    deadline.release();
    await worker.terminate();
  }
}

/** Keeps jq's first complaint, without its position in a program that the model has not seen. */
function explain(error: string): string {
  const [first = ""] = abridge(error, 500).split("\n");
  return first.replace(/ \(at \/dev\/stdin:\d+\)| \(Unix shell quoting issues\?\)| at <top-level>, line \d+:/g, "");
}
