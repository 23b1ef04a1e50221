import "./markdown.css";
import { decodeHTMLStrict } from "entities/decode";
import { Lexer, type MarkedToken, type Token, type Tokens } from "marked";
import { createElement, memo, type ReactNode, useDeferredValue } from "react";
import { Code } from "./code.tsx";
import { mapByIndex, Table } from "./parts.tsx";

/**
 * Markdown from a model. It becomes elements token by token and never HTML text, so there is nothing to sanitise
 * afterwards: HTML in it is shown as written, an image becomes a link, and a link leads only to the web or to mail.
 */
export function Markdown({ text }: { text: string }): ReactNode {
  return <Parsed text={useDeferredValue(text)} />;
}

const Parsed = memo(function Parsed({ text }: { text: string }): ReactNode {
  try {
    return <div className="markdown">{all(Lexer.lex(text, { gfm: true }))}</div>;
  } catch {
    // Nesting can be deep enough to overflow the stack.
    return <div className="verbatim">{text}</div>;
  }
});

function all(tokens: Token[] = []): ReactNode {
  // Only an extension makes other kinds of token, and there is none.
  return mapByIndex(tokens as MarkedToken[], one);
}

function one(token: MarkedToken): ReactNode {
  switch (token.type) {
    case "space":
    case "def":
      return null;
    case "text":
      return token.tokens ? all(token.tokens) : decodeHTMLStrict(token.text);
    case "escape":
      return token.text;
    case "paragraph":
      return <p>{all(token.tokens)}</p>;
    case "heading":
      return createElement(`h${Math.min(token.depth + 1, 6)}`, null, all(token.tokens));
    case "strong":
    case "em":
    case "del":
    case "blockquote":
      return createElement(token.type, null, all(token.tokens));
    case "br":
    case "hr":
      return createElement(token.type);
    case "codespan":
      return <code>{token.text}</code>;
    case "code":
      return <Code text={token.text} language={token.lang?.split(/\s/)[0]} />;
    case "list":
      return token.ordered ? <ol start={token.start || 0}>{all(token.items)}</ol> : <ul>{all(token.items)}</ul>;
    case "list_item":
      return <li className={token.task ? "task" : undefined}>{all(token.tokens)}</li>;
    case "checkbox":
      return <input type="checkbox" checked={token.checked} disabled aria-label={token.checked ? "Done" : "To do"} />;
    case "table":
      return (
        <Table head={mapByIndex(token.header, cell)}>
          {mapByIndex(token.rows, (row) => (
            <tr>{mapByIndex(row, cell)}</tr>
          ))}
        </Table>
      );
    case "link":
      return link(token.href, all(token.tokens));
    case "image":
      return link(token.href, `[image: ${token.text || token.href}]`);
    case "html":
      // A table's cell has no other way to break a line.
      if (/^<br\s*\/?>$/i.test(token.text)) return <br />;
      return token.block ? <p className="verbatim">{token.text.trimEnd()}</p> : token.text;
  }
}

/** A figure stays on one line with its unit, and prose keeps a width that can be read. */
function cell({ header, align, text, tokens }: Tokens.TableCell): ReactNode {
  const className = [text.length > 24 ? "prose" : "brief", align].filter(Boolean).join(" ");
  return createElement(header ? "th" : "td", { className }, all(tokens));
}

function link(address: string, label: ReactNode): ReactNode {
  const href = decodeHTMLStrict(address);
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return label;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {label}
    </a>
  );
}
