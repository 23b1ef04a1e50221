import type { JSONRPCMessage } from "@modelcontextprotocol/client";
import { isObject, parseJson } from "../../util/json.ts";
import { replaceOutsideStrings } from "../../util/json-text.ts";
import { Failure } from "../failure.ts";
import type { TransportEvents, TransportSettings } from "./transport.ts";

/** Python's `json` module writes these, though JSON has no such numbers. */
const NOT_FINITE = /NaN|-?Infinity/g;
const REPLY_KEYS = ["jsonrpc", "id", "result", "error"];

/** How much of each end of a broken message is searched for its envelope. */
export const ENVELOPE_CHARS = 200;
const VERSION = String.raw`"jsonrpc"\s*:\s*"2\.0"`;
const ID = String.raw`"id"\s*:\s*"?(\d+)"?`;
const STARTS_AS_REPLY = new RegExp(
  String.raw`^[\s[]*\{\s*(?:${VERSION}\s*,\s*)?(?:${ID}\s*,\s*)?(?:${VERSION}\s*,\s*)?"(?:result|error)"`,
);
const ENDS_WITH_ID = new RegExp(String.raw`(?:${VERSION}\s*,\s*${ID}|${ID}\s*,\s*${VERSION})\s*\}[\s\]]*$`);

export type MessageEvents = Pick<TransportEvents, "message" | "unreadable">;

/** Gives the messages in `text`: one, a batch, or none if it is not JSON-RPC. The SDK checks their shapes further. */
export function parseMessages(text: string): JSONRPCMessage[] {
  const json = text.trim();
  const value = parseJson(json) ?? parseJson(replaceOutsideStrings(json, NOT_FINITE, (word) => `"${word}"`));
  return [value].flat().filter(isMessage);
}

function isMessage(value: unknown): value is JSONRPCMessage {
  if (!isObject(value)) return false;
  if (value.jsonrpc === "2.0") return true;
  const keys = Object.keys(value);
  return "id" in value && keys.length > 1 && keys.every((key) => REPLY_KEYS.includes(key));
}

/** Hands on the messages in `text`, or reports a broken reply. Other output, such as a banner, is logged and skipped. */
export function deliver(text: string, { log, secrets }: TransportSettings, events: MessageEvents): void {
  const messages = parseMessages(text);
  for (const message of messages) events.message(message);
  if (messages.length > 0 || !text.trim()) return;
  log.warn({ text: secrets.quote(text) }, "[MCP] skipped output that is not MCP");
  reportIfReply(text, new Failure("unusable", "sent a reply that is not valid JSON-RPC"), events);
}

/** Reports `failure` if `text`, which cannot be read whole, has the envelope of a reply. */
export function reportIfReply(text: string, failure: Failure, events: MessageEvents): void {
  const start = STARTS_AS_REPLY.exec(text.slice(0, ENVELOPE_CHARS));
  if (!start) return;
  const end = ENDS_WITH_ID.exec(text.slice(-ENVELOPE_CHARS));
  events.unreadable(failure, start[1] ?? end?.[1] ?? end?.[2]);
}
