import { setImmediate as yieldTurn } from "node:timers/promises";

const CHUNK_CHARS = 8192;
/** The parser's work for each tag grows with the depth. */
const MAX_DEPTH = 1000;
/** Made absolute, a short link can be far longer than it was. */
const MAX_LINK_CHARS = 1_000_000;

const UNSEEN = /^(script|style|noscript|template|svg|iframe|select)$/;
const BLOCK =
  /^(p|div|section|article|main|header|footer|nav|aside|table|tr|ul|ol|li|d[ltd]|pre|blockquote|h[1-6r]|br|form)$/;

export interface Page {
  title: string;
  text: string;
  truncated: boolean;
}

/** What a reader would see of a page: its text in lines, with headings, lists, table cells and links marked. */
export async function htmlToText(html: string, base?: URL): Promise<Page> {
  const { Parser } = await import("htmlparser2");
  const lines: string[] = [];
  const open: { isUnseen: boolean; isPre: boolean; href?: string }[] = [];
  let line = "";
  let title: string | undefined;
  let inTitle = false;
  let linkChars = 0;
  const endLine = (): void => {
    const text = open.at(-1)?.isPre ? line.trimEnd() : line.replace(/\s+/g, " ").trim();
    // A mark waits for its text, which may lie in a further block.
    if (/^(#+|-)$/.test(text)) return;
    if (text) lines.push(text);
    line = "";
  };

  const parser = new Parser({
    onopentag(name, { href, hidden, alt }) {
      const around = open.at(-1);
      const isUnseen = around?.isUnseen || UNSEEN.test(name) || hidden !== undefined;
      if (BLOCK.test(name)) endLine();
      open.push({ isUnseen, isPre: around?.isPre || name === "pre", href: name === "a" ? href : undefined });
      if (isUnseen) return;
      inTitle = name === "title";
      if (/^h[1-6]$/.test(name)) line = `${"#".repeat(Number(name[1]))} `;
      else if (name === "li") line = "- ";
      else if (name === "td" || name === "th") line += " | ";
      else if (name === "img" && alt) line += ` ${alt} `;
    },
    ontext(text) {
      if (inTitle) title = (title ?? "") + text;
      else if (!open.at(-1)?.isUnseen) line += text;
    },
    onclosetag(name) {
      inTitle = false;
      if (BLOCK.test(name)) endLine();
      if (/^(h[1-6]|li)$/.test(name)) line = "";
      const { href, isUnseen } = open.pop() ?? {};
      const target = href && base && !isUnseen && !href.startsWith("#") ? URL.parse(href, base.href) : undefined;
      if (!target?.protocol.startsWith("http")) return;
      line += ` (${target.href})`;
      linkChars += target.href.length;
    },
  });
  let read = 0;
  for (; read < html.length && open.length < MAX_DEPTH && linkChars < MAX_LINK_CHARS; read += CHUNK_CHARS) {
    parser.write(html.slice(read, read + CHUNK_CHARS));
    await yieldTurn();
  }
  parser.end();
  endLine();
  return { title: title?.replace(/\s+/g, " ").trim() ?? "", text: lines.join("\n"), truncated: read < html.length };
}
