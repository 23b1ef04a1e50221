import type { ActionsBlock, Button, KnownBlock } from "@slack/web-api";
import { abridge, head } from "../../util/text.ts";
import { elementsOf, type Line, plainTextOf } from "./rich-text.ts";

const HEADER_CHARS = 150;
const SECTION_CHARS = 3000;
const PREVIEW_CHARS = 300;
const LINK_LABEL = "Open in Belay";

/** What a message says. Any of its text may come from a model, a tool or an alert. */
export interface Message {
  title?: string;
  lines: readonly Line[];
  /** Its page in the console. */
  url?: string;
  /** Gives it the buttons Approve and Deny, each with this value. */
  buttonValue?: string;
}

/** The arguments with which the Web API takes a message. */
export interface MessageForm {
  text: string;
  blocks: KnownBlock[];
}

/** Makes text safe for a message's `text`, in which Slack reads `<!here>` and `<@U123>` as mentions. */
export function escapeText(text: string, maxChars: number): string {
  const escaped = text
    .replaceAll("&", "&amp;")
    .replaceAll("<", "&lt;")
    .replaceAll(">", "&gt;")
    // A zero-width space keeps a bare `@here` harmless, whichever way Slack is parsing names.
    .replace(/\B@(?=\w)/g, "@\u200b");
  return escaped.length <= maxChars ? escaped : `${head(escaped, maxChars - 1).replace(/&\w*$/, "")}…`;
}

/** The forms in which to offer a message to Slack, the best first. The last has no blocks that Slack could refuse. */
export function formsOf({ title, lines, url, buttonValue }: Message, maxTextChars: number): MessageForm[] {
  const whole = [title, plainTextOf(lines).trim()].filter(Boolean).join("\n");
  const preview = escapeText(whole, PREVIEW_CHARS);
  const address = url ? `\n${LINK_LABEL}: ${url}` : "";
  const link: Line[] = url ? [{ kind: "section", spans: [{ type: "link", url, text: LINK_LABEL }] }] : [];
  const header: KnownBlock[] = title ? [{ type: "header", text: plainText(title, HEADER_CHARS) }] : [];
  const body: KnownBlock = { type: "rich_text", elements: elementsOf([...lines, ...link]) };
  const plainBody: KnownBlock = {
    type: "section",
    text: plainText(abridge(whole, SECTION_CHARS - address.length) + address, SECTION_CHARS),
  };
  const buttons = buttonValue === undefined ? [] : [buttonsWith(buttonValue)];
  return [
    { text: preview, blocks: [...header, body, ...buttons] },
    ...buttons.map((actions) => ({ text: preview, blocks: [plainBody, actions] })),
    { text: escapeText(whole, maxTextChars - address.length) + address, blocks: [] },
  ];
}

function plainText(text: string, maxChars: number): Button["text"] {
  return { type: "plain_text", text: abridge(text, maxChars), emoji: false };
}

function buttonsWith(value: string): ActionsBlock {
  const elements: Button[] = [
    { type: "button", action_id: "approve", text: { type: "plain_text", text: "Approve" }, style: "primary", value },
    { type: "button", action_id: "deny", text: { type: "plain_text", text: "Deny" }, style: "danger", value },
  ];
  return { type: "actions", elements };
}
