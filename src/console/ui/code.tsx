import { createElement, memo, type ReactNode } from "react";
import { parse } from "sugar-high/core";
import { lang, languages } from "sugar-high/lang";
import { CopyButton } from "./copy-button.tsx";
import { showJson } from "./format.ts";
import { SCROLLABLE } from "./parts.tsx";

/** Text beyond the first limit is not coloured, and text beyond the second is cut, to keep the page fast. */
const COLOURED_CHARS = 30_000;
const SHOWN_CHARS = 200_000;

const COLOURED = new Set(["keyword", "string", "class", "property", "comment"]);

interface CodeProps {
  text: string;
  language?: string;
  /** Defaults to the name of the language. */
  title?: string;
}

export const Code = memo(function Code({ text, language = "", title = language }: CodeProps): ReactNode {
  return (
    <figure className="code">
      <figcaption>
        <span>{title}</span>
        <CopyButton text={text} label={`Copy ${title.toLowerCase() || "code"}`} />
      </figcaption>
      <pre {...SCROLLABLE}>
        <code>{coloured(text.slice(0, SHOWN_CHARS), language)}</code>
      </pre>
      {text.length > SHOWN_CHARS && (
        <p className="muted">Only the start is shown. Copy takes all {text.length.toLocaleString("en")} characters.</p>
      )}
    </figure>
  );
});

/** Text as it is, and any other value as JSON. */
export const Payload = memo(function Payload({ title, value }: { title: string; value: unknown }): ReactNode {
  if (typeof value === "string") return <Code title={title} text={value} />;
  return <Code title={title} text={showJson(value)} language="json" />;
});

function coloured(text: string, language: string): ReactNode {
  const known = languages.find(({ id }) => id === lang(language));
  if (!known || text.length > COLOURED_CHARS) return text;
  let key = 0;
  return parse(text, known.config).lines.flatMap(({ index, tokens }) => [
    index > 0 ? "\n" : "",
    ...tokens.map(({ type, value }) =>
      COLOURED.has(type) ? createElement("span", { key: key++, className: `token-${type}` }, value) : value,
    ),
  ]);
}
