import { head } from "../util/text.ts";
import { REASONING_TAGS } from "./differences.ts";

const TAGS = [...REASONING_TAGS].flat();
const OPENING_OF = new Map(Array.from(REASONING_TAGS, ([opening, closing]) => [closing, opening]));
const ANY_TAG = new RegExp(TAGS.map((tag) => tag.replace(/[|[\]]/g, "\\$&")).join("|"));
const TAG_START = new RegExp(`[${[...new Set(TAGS.map((tag) => tag[0]))].join("")}]`, "g");
const LONGEST_TAG = Math.max(...TAGS.map(({ length }) => length));
/** How many characters on each side of a tag show whether it is only mentioned. */
const CONTEXT = 4;
/** Each tag costs a look at the whole answer so far. A text with this many is about them, and the rest is not searched. */
const MAX_TAGS = 200;

export interface AnswerOptions {
  /** Set if the text may be reasoning from its start, so that none is given out before a closing tag or the end. */
  holdsBack?: boolean;
  /** Whether a person or a tool wrote this text in the thread. */
  isQuoted?(text: string): boolean;
}

/** Separates a model's answer from reasoning that its server has left in the text, while that text streams in. */
export class AnswerText {
  answer = "";
  reasoning = "";
  /** Whether reasoning came with a closing tag alone, because the chat template had put the opening tag in the prompt. */
  beganInReasoning = false;
  /** Text that may yet prove to hold a tag, or reasoning whose closing tag has not come. */
  #pending = "";
  #open: { opening: string; closing: string; text: string } | undefined;
  #hasReasoned = false;
  #isBlank = true;
  #tags = 0;
  #notGivenOut = "";
  #hasGivenOut = false;
  #mustReset = false;

  constructor(private readonly options: AnswerOptions = {}) {}

  /** Takes more text, and returns what may be shown now. `end` is given with the last of it. */
  push(text: string, end?: "whole" | "cut"): string {
    this.#pending += text;
    while (this.#open ? this.#readReasoning(end) : this.#readAnswer(end));
    if (!end && (this.#isBlank || (this.options.holdsBack && !this.#hasReasoned))) return "";
    // Half a surrogate pair is held back until the rest comes.
    const shown = end ? this.#notGivenOut : head(this.#notGivenOut, this.#notGivenOut.length);
    this.#notGivenOut = this.#notGivenOut.slice(shown.length);
    this.#hasGivenOut ||= shown !== "";
    return shown.toWellFormed();
  }

  /** Whether text that was given out before the latest `push` has proved to be reasoning. It says so once. */
  takeReset(): boolean {
    const mustReset = this.#mustReset;
    this.#mustReset = false;
    return mustReset;
  }

  /** Each of these two returns whether it got past a tag. */
  #readAnswer(end: string | undefined): boolean {
    const found = this.#tags < MAX_TAGS ? ANY_TAG.exec(this.#pending) : null;
    this.#addAnswer(this.#take(found?.index ?? (end ? Infinity : startOfTag(this.#pending))));
    if (!found || (!end && this.#pending.length < found[0].length + CONTEXT)) return false;
    const tag = this.#take(found[0].length);
    const closing = REASONING_TAGS.get(tag);
    this.#tags++;
    if (this.#isMention(tag)) this.#addAnswer(tag);
    else if (closing) {
      if (this.#isBlank) this.#dropAnswer();
      this.#open = { opening: tag, closing, text: "" };
    } else if (!this.#hasReasoned) {
      this.reasoning += this.answer;
      this.beganInReasoning = true;
      this.#hasReasoned = true;
      this.#dropAnswer();
    }
    return true;
  }

  #readReasoning(end: string | undefined): boolean {
    if (!this.#open) return false;
    const { opening, closing } = this.#open;
    const at = this.#pending.indexOf(closing);
    this.#open.text += this.#take(at >= 0 ? at : end ? Infinity : Math.max(0, this.#pending.length - closing.length));
    if (at < 0 && !end) return false;
    // In the middle of a whole answer, a tag that never closes was a part of that answer.
    if (at < 0 && end === "whole" && !this.#isBlank) this.#addAnswer(opening + this.#open.text);
    else this.reasoning += this.#open.text;
    this.#take(closing.length);
    this.#open = undefined;
    this.#hasReasoned = true;
    return true;
  }

  /** Whether the answer speaks of the tag or quotes it: in code, a sentence or a table, or as the thread has it. */
  #isMention(tag: string): boolean {
    if (this.#isBlank) return false;
    const opening = OPENING_OF.get(tag);
    // Tags such as <reasoning> have other uses, so they count only at the start.
    if (opening ? this.answer.includes(opening) : !/think/i.test(tag)) return true;
    const line = this.answer.slice(this.answer.lastIndexOf("\n") + 1);
    const isInCode = this.answer.split("```").length % 2 === 0 || line.split("`").length % 2 === 0;
    const [before, after] = [this.answer.slice(-CONTEXT), this.#pending.slice(0, CONTEXT)];
    const isInQuotes = /(["'“‘(*]|\| )$/.test(before) && /^(["'”’)*]| \|)/.test(after);
    const isInSentence = /[\p{L}\d,:] $/u.test(before) && /^( [\p{Ll}(–—]|[.,;:)?!]|$)/u.test(after);
    const { isQuoted } = this.options;
    const beside = [before.trim() && before + tag, after.trim() && tag + after];
    return isInCode || isInQuotes || isInSentence || beside.some((text) => text && isQuoted?.(text));
  }

  #take(length: number): string {
    const taken = this.#pending.slice(0, length);
    this.#pending = this.#pending.slice(taken.length);
    return taken;
  }

  #addAnswer(more: string): void {
    const text = this.#isBlank && this.#hasReasoned ? more.trimStart() : more;
    this.answer += text;
    this.#notGivenOut += text;
    this.#isBlank &&= !text.trim();
  }

  #dropAnswer(): void {
    this.#mustReset ||= this.#hasGivenOut;
    this.answer = "";
    this.#notGivenOut = "";
    this.#isBlank = true;
  }
}

/** Where `text` ends in what may be the start of a tag, or else its length. */
function startOfTag(text: string): number {
  TAG_START.lastIndex = Math.max(0, text.length - LONGEST_TAG);
  for (let found = TAG_START.exec(text); found; found = TAG_START.exec(text)) {
    const rest = text.slice(found.index);
    if (TAGS.some((tag) => tag.startsWith(rest))) return found.index;
  }
  return text.length;
}
