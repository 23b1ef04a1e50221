import { type Node, type ParseError, parseTree, printParseErrorCode } from "jsonc-parser";
import type { Parsed } from "./parser.ts";

const BACKSLASH = "a backslash must be doubled, as in C:\\\\tools";

const FAULTS: Record<string, string> = {
  InvalidEscapeCharacter: BACKSLASH,
  InvalidUnicode: BACKSLASH,
  InvalidSymbol: "keys and text need double quotes, and a comment starts with //",
  UnexpectedEndOfString: "a closing quote is missing",
  CommaExpected: "a comma is missing before this",
  CloseBraceExpected: "a closing } is missing",
  CloseBracketExpected: "a closing ] is missing",
  EndOfFileExpected: "the file must be one { ... }, with nothing after it",
};

/** Parses JSON as editors take it: with comments and trailing commas. */
export function parse(text: string): Parsed {
  const errors: ParseError[] = [];
  const root = parseTree(text, errors, { allowTrailingComma: true, allowEmptyContent: true });
  if (errors[0]) {
    const code = printParseErrorCode(errors[0].error);
    const fault = FAULTS[code] ?? code.replace(/\B[A-Z]/g, " $&").toLowerCase();
    return { fault: `not valid JSON: ${fault}`, offset: errors[0].offset };
  }
  const repeats: Node[] = [];
  const value = root ? build(root, repeats) : null;
  return {
    value,
    warnings: repeats.map(({ value: key, offset }) => ({
      code: "duplicate",
      message: `"${key}" appears twice, and only this one counts`,
      offset,
    })),
    find(path) {
      const node = path.reduce(childOf, root);
      if (!node) return undefined;
      const { offset } = node.parent?.type === "property" ? node.parent : node;
      return {
        offset,
        spelling: node.type === "number" ? text.slice(node.offset, node.offset + node.length) : undefined,
      };
    },
  };
}

/** If a key appears twice, this takes the last, as `build` does. The library's own look-up takes the first. */
function childOf(node: Node | undefined, key: PropertyKey): Node | undefined {
  if (node?.type === "array") return node.children?.[Number(key)];
  return node?.children?.findLast((property) => property.children?.[0]?.value === key)?.children?.[1];
}

function build(node: Node, repeats: Node[]): unknown {
  const children = node.children ?? [];
  if (node.type === "array") return children.map((child) => build(child, repeats));
  if (node.type !== "object") return node.value;
  const entries = new Map<string, unknown>();
  for (const [key, value] of children.map((property) => property.children ?? [])) {
    // A key such as "//" is how people write comments in strict JSON.
    if (!key || !value || /^(\/\/|#|[_$]comment)/.test(key.value)) continue;
    if (entries.has(key.value)) repeats.push(key);
    entries.set(key.value, build(value, repeats));
  }
  return Object.fromEntries(entries);
}
