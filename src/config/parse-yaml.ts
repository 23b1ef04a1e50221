import {
  type Document,
  type ErrorCode,
  isAlias,
  isMap,
  isNode,
  isPair,
  isScalar,
  isSeq,
  type Pair,
  parseDocument,
  visit,
} from "yaml";
import type { Parsed, ParseWarning } from "./parser.ts";
import { PROSE_KEYS, uncurl } from "./pasted-text.ts";
import type { Path } from "./problem.ts";

const QUOTE = "put quotes around a value that starts with a symbol";
const INDENT = "the indentation does not match that of the lines around it";

// The library's own messages can quote the text, and so a secret.
const FAULTS: Partial<Record<ErrorCode, string>> = {
  TAB_AS_INDENT: "indent with spaces, not tabs",
  DUPLICATE_KEY: "this key appears twice; keep one",
  BAD_INDENT: `${INDENT}, or a bracket is not closed`,
  BLOCK_AS_IMPLICIT_KEY: `a value that holds ": " needs quotes, or ${INDENT}`,
  MULTILINE_IMPLICIT_KEY: 'a key needs ": " after it, with the space',
  MISSING_CHAR: 'a closing quote, a comma or the ": " after a key is missing, or the indentation is off',
  BAD_DQ_ESCAPE: "a backslash in double quotes must be doubled; or use single quotes",
  MULTIPLE_DOCS: "the file holds a second document; remove the ---",
  BAD_SCALAR_START: QUOTE,
  TAG_RESOLVE_FAILED: QUOTE,
  UNEXPECTED_TOKEN: `unexpected text; check the brackets and the indentation, and ${QUOTE}`,
};

// `{ key: ${KEY} }` is not YAML, yet everyone writes it, so a variable's braces are hidden from the parser.
const hide = (text: string): string =>
  text
    .replace(/\$\{\{([^{}\n"']*)\}\}/g, "$\ufdd0\ufdd0$1\ufdd1\ufdd1")
    .replace(/\$\{([\w:./-][^{}\n"']*)\}/g, "$\ufdd0$1\ufdd1");
const reveal = (text: string): string =>
  text.replace(/\$\ufdd0[^\ufdd1]*\ufdd1+/g, (hidden) => hidden.replaceAll("\ufdd0", "{").replaceAll("\ufdd1", "}"));

/** Parses one YAML document, with anchors and `<<` merges. */
export function parse(text: string): Parsed {
  const document = parseDocument(hide(text), { prettyErrors: false, merge: true, logLevel: "error" });
  const faults = [...document.errors, ...document.warnings].map(({ code, pos }) => ({
    fault: FAULTS[code] ?? code.replaceAll("_", " ").toLowerCase(),
    offset: pos[0],
  }));
  const warnings: ParseWarning[] = [];
  visit(document, {
    Pair(_key, pair) {
      warnings.push(...proseCutByComment(pair, text));
    },
    Scalar(role, node, ancestors) {
      // The tenant `007:` is not 7.
      if (role === "key" && /^(number|boolean)$/.test(typeof node.value)) node.value = node.source;
      // `password: &abc` is an anchor on nothing.
      if (node.anchor && node.value === null) faults.push({ fault: QUOTE, offset: node.range?.[0] ?? 0 });
      if (typeof node.value !== "string") return;
      const parent = ancestors.at(-1);
      const isProse = isPair(parent) && PROSE_KEYS.includes(String(parent.key));
      node.value = reveal(node.type === "PLAIN" && !isProse ? uncurl(node.value) : node.value);
    },
    Alias(_key, node, ancestors) {
      const target = node.resolve(document);
      if (target && !ancestors.includes(target)) return;
      faults.push({ fault: `* must name an earlier anchor; ${QUOTE}`, offset: node.range?.[0] ?? 0 });
    },
  });
  if (faults[0]) return { ...faults[0], fault: `not valid YAML: ${faults[0].fault}` };
  try {
    return {
      value: document.toJS(),
      warnings,
      find: (path) => find(document, { label: document.contents, node: document.contents }, path),
    };
  } catch {
    return { fault: "not valid YAML: its aliases expand too far, or << merges something that is not a map", offset: 0 };
  }
}

/** Warns of a `#1` or `#ops` that was meant as text. It may be on the same line, or on an indented line under the key. */
function proseCutByComment({ key, value }: Pair, text: string): ParseWarning[] {
  if (!isScalar(key) || !key.range || !PROSE_KEYS.includes(String(key.value))) return [];
  if (!isScalar(value) || value.type !== "PLAIN" || !value.range) return [];
  const column = key.range[0] - text.lastIndexOf("\n", key.range[0]) - 1;
  const end = value.range[1];
  const gap = new RegExp(`^([ \\t]*|\\s*\\n {${column + 1},})#[^\\s#]`).exec(text.slice(end))?.[1];
  if (gap === undefined) return [];
  const message = `${key.value} ends at the #, which starts a comment; to keep the rest, put the text in quotes`;
  return [{ code: "likely_mistake", message, offset: end + gap.length }];
}

/** A value, and the node that gives its line: its key in a map, or the value itself in a list. */
interface Part {
  label: unknown;
  node: unknown;
}

function find(document: Document, root: Part, path: Path): { offset: number; spelling?: string } | undefined {
  const resolved = (node: unknown): unknown => (isAlias(node) ? node.resolve(document) : node);
  const child = (written: unknown, key: PropertyKey): Part | undefined => {
    const parent = resolved(written);
    if (isSeq(parent)) return { label: parent.items[Number(key)], node: parent.items[Number(key)] };
    if (!isMap(parent)) return undefined;
    const named = (name: PropertyKey): Pair | undefined =>
      parent.items.find((item) => isScalar(item.key) && (item.key.value === name || item.key.source === name));
    const own = named(key);
    if (own) return { label: own.key, node: own.value };
    const merged = resolved(named("<<")?.value);
    return (isSeq(merged) ? merged.items : [merged]).map((map) => child(map, key)).find(Boolean);
  };
  const { label, node } = path.reduce<Part | undefined>((part, key) => child(part?.node, key), root) ?? {};
  if (!isNode(label) || !label.range) return undefined;
  const value = resolved(node);
  return { offset: label.range[0], spelling: isScalar(value) ? value.source : undefined };
}
