import { readFile, stat } from "node:fs/promises";
import { BelayError, messageOf } from "../core/errors.ts";
import { decodeText } from "../util/decode-text.ts";
import { isObject, MAX_DEPTH, nestsDeeperThan, parseJson } from "../util/json.ts";
import { describeIssues } from "../util/schema.ts";
import { RECORDING_FORMAT, RECORDING_VERSION, type Recording, recordingSchema } from "./format.ts";

const MAX_MB = 256;
/** A result may nest `MAX_DEPTH` deep by itself, and lies a few levels down. */
const MAX_RECORDING_DEPTH = MAX_DEPTH + 10;

export async function readRecording(file: string): Promise<Recording> {
  const unreadable = (cause: unknown): never => {
    throw new BelayError("not_found", `${file} cannot be read: ${messageOf(cause)}`, { cause });
  };
  if ((await stat(file).catch(unreadable)).size > MAX_MB * 1024 * 1024)
    throw new BelayError("too_large", `${file} is over ${MAX_MB} MB, which is the most that a replay reads`);
  const text = decodeText(await readFile(file).catch(unreadable), file);
  const value = parseJson(text);
  if (value === undefined && text.slice(0, 100).includes(RECORDING_FORMAT))
    throw new BelayError(
      "invalid_request",
      `${file} is a recording that is cut short or damaged: it is not valid JSON`,
    );
  return checkRecording(value, file);
}

/** `name` is what messages call the value. */
export function checkRecording(value: unknown, name: string): Recording {
  const refusal = (why: string): BelayError => new BelayError("invalid_request", `${name} ${why}`);
  if (!isObject(value) || value.format !== RECORDING_FORMAT)
    throw refusal('is not a recording. Make one with "belay export <thread>"');
  if (typeof value.version === "number" && value.version > RECORDING_VERSION) {
    throw refusal(
      `is a recording of version ${value.version}, from a newer Belay; this one reads up to version ${RECORDING_VERSION}. Upgrade Belay`,
    );
  }
  if (nestsDeeperThan(value, MAX_RECORDING_DEPTH)) throw refusal(`nests more than ${MAX_DEPTH} levels deep`);
  const { data, error } = recordingSchema.safeParse(value);
  if (data) return data;
  throw refusal(`is a damaged recording: ${describeIssues(error.issues)}`);
}
