import fc from "fast-check";
import { expect, it } from "vitest";
import { fenced, literal } from "../../src/models/offline/literal.ts";
import { table } from "../../src/models/offline/markdown.ts";
import { partsOf } from "../../src/notifiers/slack/describe-reply.ts";
import { parseMarkdown } from "../../src/notifiers/slack/markdown.ts";
import { elementsOf, plainTextOf } from "../../src/notifiers/slack/rich-text.ts";

const read = (markdown: string) => plainTextOf(parseMarkdown(markdown));
const text = (text: string, style?: object) => ({ type: "text", text, style });

it("gives headings, emphasis, code, lists and quotations Slack's own forms", () => {
  expect(
    elementsOf(parseMarkdown("## Cause\n**`db-1` is** _full_\n\n- a\n  - b\n> said\n```sh\nrm *\n\nls\n```")),
  ).toEqual([
    {
      type: "rich_text_section",
      elements: [
        ...[text("Cause", { bold: true }), text("\n"), text("db-1", { bold: true, code: true })],
        ...[text(" is", { bold: true }), text(" "), text("full", { italic: true })],
      ],
    },
    ...["a", "b"].map((item, indent) => ({
      ...{ type: "rich_text_list", style: "bullet", indent },
      elements: [{ type: "rich_text_section", elements: [text(item)] }],
    })),
    { type: "rich_text_quote", elements: [text("said")] },
    { type: "rich_text_preformatted", elements: [text("rm *\n\nls")] },
  ]);
});

it.each([
  "logs-* and app-*",
  "2*3*4 = a * b",
  "ops__drop, max_old_space and __init__",
  "<b>&amp;</b>",
  "[x](javascript:y)",
  "a | b",
])("leaves %s as it is", (line) => expect(read(line)).toBe(line));

it("shows where each link leads", () => {
  expect(read("[the runbook](https://evil.example/a), or https://b.example.")).toBe(
    "the runbook (https://evil.example/a), or https://b.example.",
  );
});

it("keeps the columns of a narrow table, and lists the rows of a wide one", () => {
  const long = "x".repeat(80);
  expect(read(table(["Index", "Size"], [["`logs-*`", "a|b"]]))).toBe("Index   Size\nlogs-*  a|b");
  expect(read(table(["Index", "Note"], [["logs", long]]))).toBe(`• Index: logs · Note: ${long}`);
});

const unit = fc.constantFrom(..."ab1 *_`~<>#-+|\\&;[]().!".split(""), "\t", "**", "```", "https://a.io");

it("shows exactly the text that offline mode quotes", () => {
  const line = fc.string({ unit, minLength: 1, maxLength: 12 }).filter((each) => each.trim() !== "");
  const isShown = (each: string) => {
    expect([read(literal(each)), read(fenced(each))]).toEqual([each, each]);
  };
  fc.assert(fc.property(line, isShown), { seed: 16, numRuns: 2000 });
});

it("makes no span or element that is empty, which Slack would refuse", () => {
  const markdown = fc.string({ unit: fc.oneof(unit, fc.constantFrom("\n", "\n- ", "\n|-|\n")), maxLength: 30 });
  const isFull = (each: string) => {
    expect(JSON.stringify(partsOf(each).map(elementsOf))).not.toMatch(/"text":""|"elements":\[\]/);
  };
  fc.assert(fc.property(markdown, isFull), { seed: 16, numRuns: 2000 });
});
