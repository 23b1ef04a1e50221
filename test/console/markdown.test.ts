import "./location.ts";
import fc from "fast-check";
import { createElement } from "react";
import { renderToStaticMarkup } from "react-dom/server";
import { describe, expect, it } from "vitest";
import { Markdown } from "../../src/console/ui/markdown.tsx";

const html = (text: string) => renderToStaticMarkup(createElement(Markdown, { text }));
const textOf = (text: string) => html(text).replace(/<[^>]*>/g, "");

describe("Markdown", () => {
  it("lays out tables, lists and code", () => {
    const page = html("| a | b |\n| - | -: |\n| 1 | **2** |\n\n3. x\n\n```python\nimport os\n\nx = 1\n```");
    expect(page).toContain('<td class="brief right"><strong>2</strong></td>');
    expect(page).toContain('<ol start="3"><li>x</li></ol>');
    expect(page).toContain('<code><span class="token-keyword">import</span> os\n\nx = ');
  });

  it("shows HTML as it was written", () => {
    expect(html("<script>go()</script>\n\nand <b onclick=go()>this</b>")).toBe(
      '<div class="markdown"><p class="verbatim">&lt;script&gt;go()&lt;/script&gt;</p>' +
        "<p>and &lt;b onclick=go()&gt;this&lt;/b&gt;</p></div>",
    );
  });

  it("reads an entity once in prose, and not at all in code", () => {
    expect(textOf("&copy; &#65; &amp;lt; &#38;lt; `&copy;`")).toBe("© A &amp;lt; &amp;lt; &amp;copy;");
  });

  it("turns an image into a link, so that nothing is loaded", () => {
    const page = html("![disks](https://example.com/a.png)");
    expect(page).toMatch(/<a href="https:\/\/example.com\/a.png"[^>]* rel="noopener noreferrer">\[image: disks\]<\/a>/);
    expect(page).not.toContain("<img");
  });

  it.each(["javascript:go()", "JaVaScRiPt:go()", "java&#115;cript:go()", "data:text/html,x", "/api/v1/me", "#/inbox"])(
    "leaves only the words of a link to %s",
    (address) => expect(html(`[words](${address})`)).toBe('<div class="markdown"><p>words</p></div>'),
  );

  it("keeps the text of nesting that is too deep to lay out", () => {
    expect(textOf(`${">".repeat(5000)} bottom`)).toContain("bottom");
  });

  it("makes only harmless elements and addresses of any text", () => {
    const pieces = ["<img src=x>", "<", ">", "![", "[", "](", ")", "javascript:", "https://a.b", '"', "`", "```", "\n"];
    const source = fc.array(fc.constantFrom(...pieces, " ", "|", "-", "*", "&#", "x;", "<a href=x>"), {
      size: "large",
    });
    const harmless =
      /^<\/?(div|p|h\d|em|strong|del|blockquote|[bh]r|code|pre|[uo]l|li|input|t\w+|fig\w+|span|button|svg|path)\b/;
    fc.assert(
      fc.property(source, (parts) => {
        const tags = html(parts.join("")).match(/<[^>]*>/g) ?? [];
        expect(tags.filter((tag) => !harmless.test(tag) && !/^<(\/a>|a href="(https?|mailto):)/.test(tag))).toEqual([]);
      }),
      { seed: 7, numRuns: 200 },
    );
  });
});
