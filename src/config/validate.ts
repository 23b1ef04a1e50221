import { z } from "zod";
import { closest, didYouMean } from "../util/suggest.ts";
import { quoted } from "../util/text.ts";
import { coerce, valueAt } from "./lenient.ts";
import { ConfigError, errorAt, formatPath, type Locator, type Path } from "./problem.ts";

type Issue = z.core.$ZodIssue;

const KINDS: Record<string, string> = {
  string: "text",
  number: "a number, in digits with no unit or separator",
  int: "a whole number",
  boolean: "true or false",
  array: "a list, such as [a, b]",
  object: "a map of keys and values",
  record: "a map of keys and values",
};

/**
 * Checks leniently the part of a file that lies at `path`. Throws a `ConfigError`, in which each problem names its line
 * and key, and never quotes a value.
 */
export function validate<S extends z.ZodType>(
  schema: S,
  value: unknown,
  { locate, path: base = [] }: { locate: Locator; path?: Path },
): z.output<S> {
  const coerced = coerce(schema, value, locate, base);
  // A finished issue does not say which object refused its `keys`, so the keys that it allows are noted here.
  const allowed = new Map<string[], string[]>();
  const error = (issue: z.core.$ZodRawIssue): string | undefined => {
    if (issue.code === "unrecognized_keys" && issue.inst instanceof z.ZodObject)
      allowed.set(issue.keys, Object.keys(issue.inst.shape));
    return wording(issue);
  };
  const result = schema.safeParse(coerced, { error, reportInput: true });
  if (result.success) return result.data;

  const issues = result.error.issues.flatMap(narrow).map((issue) => ({ ...issue, path: [...base, ...issue.path] }));
  const misspelt = new Set<string>();
  const unknown = issues.flatMap((issue) => {
    if (issue.code !== "unrecognized_keys") return [];
    const known = allowed.get(issue.keys) ?? [];
    return issue.keys.map((key) => {
      misspelt.add(formatPath([...issue.path, closest(key, known) ?? key]));
      return errorAt(locate([...issue.path, key]), "unknown_key", unknownKey(issue.path, key, known));
    });
  });
  const others = issues
    // A key that is missing because it is misspelt is one mistake, not two.
    .filter(
      ({ code, path, input }) =>
        code !== "unrecognized_keys" && !(input === undefined && misspelt.has(formatPath(path))),
    )
    .map(({ path, message }) => errorAt(locate(path), "invalid_value", `${formatPath(path)} ${message}`.trim()));
  throw new ConfigError([...unknown, ...others].sort((a, b) => (a.line ?? 0) - (b.line ?? 0)));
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

/** Keeps the issues of the union's option that the value was meant for. If it fits none, one issue lists them all. */
function narrow(issue: Issue): Issue[] {
  if (issue.code !== "invalid_union" || issue.errors.length === 0) return [issue];
  const wrongKind = ({ code, path }: Issue): boolean => path.length === 0 && /^invalid_(type|value)$/.test(code);
  const [meant] = issue.errors.filter((option) => !option.some(wrongKind)).sort((a, b) => a.length - b.length);
  if (meant) return meant.flatMap((inner) => narrow({ ...inner, path: [...issue.path, ...inner.path] }));
  return [{ ...issue, message: absence(issue.input) ?? mustBe(issue.errors.flat(), issue.input) }];
}

function absence(input: unknown): string | undefined {
  if (input === undefined) return "is required";
  return input === null ? "is blank; give it a value, or remove it to do without" : undefined;
}

/** Lists the types and the values that these issues expected. */
function mustBe(issues: { code?: string; expected?: string; values?: readonly unknown[] }[], input: unknown): string {
  const wanted = issues.flatMap(({ expected, values }) =>
    values ? `one of ${quoted(values.map(String))}` : expected ? (KINDS[expected] ?? expected) : [],
  );
  const names = issues.flatMap(({ values = [] }) => values.map(String));
  return `must be ${[...new Set(wanted)].join(", or ")}${typeof input === "string" ? didYouMean(input, names) : ""}`;
}

/** What follows the key in a message. A schema's own messages take precedence. */
function wording(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.input == null) return absence(issue.input);
  switch (issue.code) {
    case "invalid_type":
    case "invalid_value":
      return mustBe([issue], issue.input);
    case "invalid_union":
      return "options" in issue && Array.isArray(issue.options)
        ? mustBe([{ values: issue.options }], valueAt(issue.input, [String(issue.discriminator)]))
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

function unitOf(origin: string): string {
  return origin === "string" ? "characters" : "items";
}
