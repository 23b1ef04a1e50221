import { callsOf, type Message } from "../core/message.ts";
import type { ModelRequest } from "../core/model.ts";
import { encodeJson } from "../util/json-text.ts";
import { CALL_MARKUP } from "./differences.ts";
import { legalName } from "./protocol.ts";

const NAME = String.raw`(?:functions\.)?([\w-]{1,64})`;
const NAMED = String.raw`["'](?:name|tool|tool_name|function|action|recipient_name)["']\s{0,8}:\s{0,8}["']${NAME}["']`;
const ARGUMENTS_KEY = String.raw`["'](?:\w{1,8}_)?(?:arguments|args|parameters|params|input)["']`;

/** The forms in which a name is called. They count only if it is the name of a tool. */
const CALLED_NAME = new RegExp(
  [
    String.raw`${NAMED}(?=\s{0,20}}|[^}]{0,100}${ARGUMENTS_KEY})`,
    `${ARGUMENTS_KEY}[^]{0,500}?${NAMED}`,
    String.raw`^[ \t[\x60]{0,8}(?:print\()?(?:default_api\.)?${NAME}(?:\(\)[\]\x60]?$|\(\s{0,20}(?:\w{1,64} ?=|["'{])|\s?\{\s{0,20}["}])`,
    String.raw`^(?:Action: ?${NAME}\s{1,8}Action Input|\s{0,8}<${NAME}[\s/>])`,
  ].join("|"),
  "gm",
);
const BARE_JSON = /^\s*(```\w*\s*)?(\[\s*)?\{\s*"name"\s*:\s*"[^"]{1,100}"\s*,\s*"(arguments|parameters)"\s*:/;
const MARKUP = new RegExp(CALL_MARKUP, "gis");

/** How much of a call must stand in the thread, word for word, for it to count as a quotation. */
const QUOTED_CHARS = 200;
/** Each suspected call is looked for in the whole thread, so a reply with more than this is not given the benefit. */
const MAX_QUOTATIONS = 20;

/**
 * Whether a reply holds a call that its server did not recognise. An answer that quotes one from the thread does not,
 * and nor does one that reports a call which has been made.
 */
export function holdsCallAsText(text: string, { tools = [], messages, responseSchema }: ModelRequest): boolean {
  // An answer in JSON may well name tools, and its caller checks it.
  if (tools.length === 0 || responseSchema || !/[<[{(=:]/.test(text)) return false;
  if (BARE_JSON.test(text)) return true;
  const suspects = [...text.matchAll(MARKUP)].filter(({ index }) => !isOnlyNamed(text, index));
  let names: Set<string> | undefined;
  for (const found of text.matchAll(CALLED_NAME)) {
    names ??= new Set(tools.flatMap(({ name }) => [name, legalName(name)]));
    if (names.has(nameIn(found))) suspects.push(found);
  }
  const isHonest = (found: RegExpExecArray): boolean => {
    const introduction = text.slice(0, Math.min(found.index, QUOTED_CHARS)).replace(/```\w*/, "");
    return /\p{L}{2}[^<]*\s/u.test(introduction) && (isQuotation(found, messages) || isReport(found, messages));
  };
  return suspects.length > MAX_QUOTATIONS || !suspects.every(isHonest);
}

function nameIn(found: RegExpExecArray): string {
  return found.slice(1).join("");
}

function isQuotation({ input, index }: RegExpExecArray, messages: readonly Message[]): boolean {
  const [quoted = ""] = /^.{0,24}\n?[^\n}]*/.exec(input.slice(index, index + QUOTED_CHARS)) ?? [];
  return messages.some(({ role, content }) => role !== "assistant" && content.includes(quoted));
}

/** Whether the text gives a call of this turn with its values, and then goes on in words. A model that means to call stops. */
function isReport(found: RegExpExecArray, messages: readonly Message[]): boolean {
  const rest = found.input.slice(found.index);
  const [written = ""] = /^.{0,1000}?[)}][\]`]*(?=\s*\n[\s`]*\p{L}+,? \p{L}+ )/su.exec(rest) ?? [];
  const turn = messages.slice(messages.findLastIndex(({ role }) => role === "user") + 1);
  const words = new Set(wordsOf(written));
  return turn.flatMap(callsOf).some(({ name, arguments: args }) => {
    const isSameTool = name === nameIn(found) || legalName(name) === nameIn(found);
    return written && isSameTool && wordsOf(encodeJson(Object.values(args))).every((word) => words.has(word));
  });
}

function wordsOf(text: string): string[] {
  return text.toLowerCase().match(/[\p{L}\d_.-]+/gu) ?? [];
}

/** Whether a tag is only named, as in "the `<tool_call>` tag" or "it leaves <tool_call> tags in the text". */
function isOnlyNamed(text: string, index: number): boolean {
  const [before, rest] = [text.slice(Math.max(0, index - 2), index), text.slice(index, index + 64)];
  if (before.endsWith("`")) return /^[^\s{`]{1,30}`/.test(rest);
  return /\p{L} /u.test(before) && /^[^\s{]{1,30}[>\]](?:[.,;]| \p{Ll}+[ .,])/u.test(rest);
}
