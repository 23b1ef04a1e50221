import type { Middleware } from "../core/middleware.ts";
import { asStored, isObject, mapJson } from "../util/json.ts";
import { LongInteger } from "../util/json-text.ts";
import { refuseUnknownKeys } from "../util/suggest.ts";

const SECRET_NAME =
  "(?:password|passwd|secret|(?<!(?:page|next|continuation)[_-]?)token|api[_-]?key|(?:secret|access|private)[_-]?key|authorization)";
const SECRET_KEY = new RegExp(`${SECRET_NAME}$`, "i");

/** A pattern's `keep` group stays, so that the reader still sees what was there. */
const SECRETS: readonly RegExp[] = [
  /-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]{0,20}PRIVATE KEY-----|$)/g,
  /(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*/g,
  /\b(?:sk-[\w-]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}|xox[abprs]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35})/g,
  /(?<keep>\bBearer |\bAuthorization: Basic )[\w.~+/-]{12,}=*/gi,
  /(?<keep>:\/\/[^\s:/@]{0,100}:)[^\s/]{1,200}(?=@)/g,
  new RegExp(`(?<keep>${SECRET_NAME}\\\\?["']?[ \\t]{0,4}[:=][ \\t]{0,4}\\\\?["'])[^"'\\\\\\n]+`, "gi"),
  // The value of a key in JSON that is a number, or a list or an object with none inside it.
  new RegExp(`(?<keep>${SECRET_NAME}\\\\?" {0,4}: {0,4})(?:\\d+|[[{][^[\\]{}]{1,2000}[\\]}])`, "gi"),
  new RegExp(`(?<keep>${SECRET_NAME}[ \\t]{0,4}[:=][ \\t]{0,4})(?!Bearer |Basic )[^\\s"',;&]+`, "gi"),
];

export interface RedactOptions {
  /** Further things to remove: a pattern, or the text itself. */
  patterns?: readonly (RegExp | string)[];
  /** Whether common kinds of keys, tokens and passwords are removed too; they are unless this is `false`. */
  secrets?: boolean;
  replacement?: string;
}

/** Removes secrets from incoming messages and from tool results, before they are stored or shown to a model. */
export function redact(options: RedactOptions = {}): Middleware {
  refuseUnknownKeys(options, ["patterns", "secrets", "replacement"], "redact()", "invalid_graph");
  const { patterns = [], secrets = true, replacement = "[redacted]" } = options;
  const own = patterns
    .filter(Boolean)
    .map((each) => (typeof each === "string" || each.global ? each : new RegExp(each, `${each.flags}g`)));
  const all = secrets ? [...own, ...SECRETS] : own;
  const mask = (...match: unknown[]): string => {
    const groups = match.at(-1);
    return `${(isObject(groups) && groups.keep) || ""}${replacement}`;
  };
  const inText = (text: string): string =>
    all.reduce<string>((clean, pattern) => clean.replaceAll(pattern, mask), text);
  const inData = (data: unknown): unknown =>
    mapJson(asStored(data), (value, key) => {
      const holdsNothing = value === null || typeof value === "boolean";
      if (secrets && !holdsNothing && SECRET_KEY.test(key)) return replacement;
      if (value instanceof LongInteger && inText(value.digits) !== value.digits) return inText(value.digits);
      return typeof value === "string" ? inText(value) : value;
    });

  return {
    input(input, _ctx, next) {
      const messages = input.messages?.map((message) => ({ ...message, content: inText(message.content) }));
      return next(messages ? { ...input, messages } : input);
    },
    async tool(_invocation, _ctx, next) {
      const result = await next();
      return {
        ...result,
        text: inText(result.text),
        cause: result.cause && inText(result.cause),
        data: result.data === undefined ? undefined : inData(result.data),
      };
    },
  };
}
