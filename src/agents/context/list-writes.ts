import type { ListedWrite } from "../../core/requests.ts";
import { ALL_WRITES, READ_RESULT } from "../../core/results.ts";
import { encodeJson } from "../../util/json-text.ts";
import { abridge } from "../../util/text.ts";
import { jsonBytes } from "./sizes.ts";

const SHORT_ARGUMENT_CHARS = 200;
const WHOLE_LIST = `${READ_RESULT} with id "${ALL_WRITES}" has the whole list`;

/**
 * Lists writes for a model in about `bytes`. If they do not fit, long arguments are cut first. Then writes are left out
 * of the middle, except those that may or may not have happened.
 */
export function listWrites(writes: readonly ListedWrite[], bytes: number): string {
  const whole = writes.map((write) => lineOf(write, Infinity)).join("\n");
  if (jsonBytes(whole) <= bytes) return whole;

  const lines = writes.map((write, at) => ({
    at,
    text: lineOf(write, SHORT_ARGUMENT_CHARS),
    rank: isOpen(write) ? -1 : Math.min(at, writes.length - 1 - at),
  }));
  let left = bytes - 2 * WHOLE_LIST.length;
  const listed = lines
    .toSorted((a, b) => a.rank - b.rank)
    .filter(({ at, text }) => {
      left -= jsonBytes(text);
      return left >= 0 || at === 0;
    })
    .sort((a, b) => a.at - b.at);
  const missing = writes.length - listed.length;
  const cut = missing > 0 ? `${missing} more writes ran, and are not listed here` : "Long arguments are cut";
  return [...listed.map(({ text }) => text), `${cut}: ${WHOLE_LIST}.`].join("\n");
}

function isOpen({ outcome, settled }: ListedWrite): boolean {
  return outcome === "running" || (outcome === "unknown" && !settled);
}

function lineOf(write: ListedWrite, argumentChars: number): string {
  const { startedAt, name, outcome, approvedBy, settled } = write;
  const facts = [
    outcome === "unknown" && !settled ? "unknown (it may have taken effect, so do not repeat it)" : outcome,
    settled && `${JSON.stringify(settled.by)} found that it ${settled.happened ? "happened" : "did not happen"}`,
    approvedBy?.length && `approved by ${approvedBy.map((user) => JSON.stringify(user)).join(", ")}`,
  ];
  const call = `${name} ${abridge(encodeJson(write.arguments), argumentChars)}`;
  return `- ${startedAt.slice(0, 19)}Z ${call}: ${facts.filter(Boolean).join("; ")}`;
}
