import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";

/** The links of a Markdown page, other than those to the web, each with the path that it leads to. */
export function linksIn(page: string): { link: string; target: string; anchor?: string }[] {
  const found = readFileSync(page, "utf8").matchAll(/\]\((?!https?:)([^)#\s]*)(?:#([^)]+))?\)/g);
  return Array.from(found, ([link, file, anchor]) => ({
    link,
    target: file ? resolve(dirname(page), file) : page,
    anchor,
  }));
}

function anchorsIn(page: string): string[] {
  return Array.from(readFileSync(page, "utf8").matchAll(/^#+ (.*)/gm), ([, title = ""]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

/** The links of a page that lead to no file, or to no heading. */
export function brokenLinksIn(page: string): string[] {
  return linksIn(page)
    .filter(({ target, anchor }) => !existsSync(target) || (anchor && !anchorsIn(target).includes(anchor)))
    .map(({ link }) => `${basename(page)}: ${link}`);
}
