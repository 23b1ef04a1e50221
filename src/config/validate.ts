import type { z } from "zod";
import type { ErrorCode } from "../core/errors.ts";
import { closest, didYouMean } from "../util/suggest.ts";
import { quoted } from "../util/text.ts";
import { keysAt, soften, valueAt } from "./lenient.ts";
import { formatPath, type Locator, type Outcome, orThrow, type Path, problemAt } from "./problem.ts";

type Issue = z.core.$ZodIssue;

const BLANK = "is blank; give it a value, or remove it to do without";

const KINDS: Record<string, string> = {
  string: "text",
  number: "a number, in digits with no unit or separator",
  int: "a whole number",
  boolean: "true or false",
  array: "a list, such as [a, b]",
  object: "a map of keys and values",
  record: "a map of keys and values",
};

/** Checks `value` leniently. Each problem names its line and key, after `prefix`, and never quotes a value. */
export function check<S extends z.ZodType>(
  schema: S,
  value: unknown,
  locate: Locator,
  prefix: Path = [],
): Outcome<z.output<S>> {
  const softened = soften(schema, value, locate);
  const result = schema.safeParse(softened, { error: wording });
  if (result.success) return { ok: true, value: result.data };

  const issues = result.error.issues.flatMap(narrow);
  const misspelt = new Set<string>();
  const unknown = issues.flatMap((issue) => {
    if (issue.code !== "unrecognized_keys") return [];
    const known = keysAt(schema, softened, issue.path);
    return issue.keys.map((key) => {
      const meant = closest(key, known);
      if (meant) misspelt.add(formatPath([...issue.path, meant]));
      return problemAt(locate([...issue.path, key]), unknownKey([...prefix, ...issue.path], key, known));
    });
  });
  const others = issues
    // A key that is missing because it is misspelt is one mistake, not two.
    .filter(({ code, path }) => code !== "unrecognized_keys" && !(misspelt.has(formatPath(path)) && isAbsent(path)))
    .map(({ path, message }) => problemAt(locate(path), `${formatPath([...prefix, ...path])} ${message}`.trim()));
  return { ok: false, problems: [...unknown, ...others].sort((a, b) => (a.line ?? 0) - (b.line ?? 0)) };

  function isAbsent(path: Path): boolean {
    return valueAt(softened, path) === undefined;
  }
}

/**
 * Checks the part of a file that lies at `path`, such as a tool's settings in an expert file.
 * Throws `code`, with a line of `file:line: key ...` for each problem.
 */
export function validate<S extends z.ZodType>(
  schema: S,
  value: unknown,
  options: { locate: Locator; path?: Path; code?: ErrorCode },
): z.output<S> {
  const { locate, path = [], code = "invalid_expert" } = options;
  return orThrow(
    code,
    check(schema, value, (rest) => locate([...path, ...rest]), path),
  );
}

function unknownKey(parent: Path, key: string, known: string[]): string {
  // `{ key:abc }` and `{ abc }` both make a key of what was meant as a value, which may be a secret.
  const [, word, glued] = /^([\p{L}$_ .-]{1,32}\d{0,2})(?:([:=]).*)?$/su.exec(key) ?? [];
  if (word && glued) return `${formatPath([...parent, word])} needs ": " after it, with the space`;
  const hint = didYouMean(key, known);
  const name =
    word && (hint || word.length < 16) ? formatPath([...parent, word]) : `${formatPath(parent)} has something that`;
  return `${name} is not a known key${hint || `; the keys are ${quoted(known)}`}`.trim();
}

/** Of a union's complaints, those of the option that the value was meant for. */
function narrow(issue: Issue): Issue[] {
  if (issue.code !== "invalid_union" || issue.errors.length === 0) return [issue];
  const wrongKind = ({ code, path }: Issue): boolean => path.length === 0 && /^invalid_(type|value)$/.test(code);
  const [meant] = issue.errors.filter((option) => !option.some(wrongKind)).sort((a, b) => a.length - b.length);
  if (meant) return meant.flatMap((inner) => narrow({ ...inner, path: [...issue.path, ...inner.path] }));
  const wanted = new Set(issue.errors.flat().map(({ message }) => message.replace(/^must be |; did you.*/g, "")));
  const hint = issue.errors.flat().flatMap(({ message }) => /; did you.*/.exec(message) ?? [])[0] ?? "";
  const absent = ["is required", BLANK].find((message) => wanted.has(message));
  return [{ ...issue, message: absent ?? `must be ${[...wanted].join(", or ")}${hint}` }];
}

/** What follows the key in a message. A schema's own messages take precedence. */
function wording(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input === undefined) return "is required";
  if (issue.input === null) return BLANK;
  switch (issue.code) {
    case "invalid_type":
      return `must be ${KINDS[issue.expected] ?? issue.expected}`;
    case "invalid_value":
      return oneOf(issue.values, issue.input);
    case "invalid_union":
      return "options" in issue && Array.isArray(issue.options)
        ? oneOf(issue.options, valueAt(issue.input, [String(issue.discriminator)]))
        : undefined;
    case "too_small":
      if (issue.origin === "number") return `must be ${issue.inclusive ? "at least" : "more than"} ${issue.minimum}`;
      return issue.minimum === 1 ? "must not be empty" : `must have at least ${issue.minimum} ${unitOf(issue.origin)}`;
    case "too_big":
      if (issue.origin === "number" || issue.origin === "int") return `must be at most ${issue.maximum}`;
      return `must have at most ${issue.maximum} ${unitOf(issue.origin)}`;
    case "invalid_format":
      if (issue.format === "url") return "must be a full URL, such as https://host/path";
      return issue.format === "regex" ? `must match ${issue.pattern}` : `must be a valid ${issue.format}`;
    case "invalid_key":
      return issue.issues[0]?.message;
    default:
      return undefined;
  }
}

function oneOf(allowed: readonly unknown[], input: unknown): string {
  const names = allowed.map(String);
  return `must be one of ${quoted(names)}${typeof input === "string" ? didYouMean(input, names) : ""}`;
}

function unitOf(origin: string): string {
  return origin === "string" ? "characters" : "items";
}
