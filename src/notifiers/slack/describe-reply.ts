import type { Reply, ToolCallReport } from "../../core/events.ts";
import type { Gap } from "../../core/gap.ts";
import { encodeJson } from "../../util/json-text.ts";
import { abridge, head } from "../../util/text.ts";
import { parseMarkdown } from "./markdown.ts";
import { BLANK, type Line, lineOf, textOf } from "./rich-text.ts";

const MAX_PARTS = 4;
const PART_CHARS = 3000;
/** Slack refuses blocks of about 13,000 characters of JSON. The rest of that is for the notes. */
const PART_JSON_CHARS = 7000;
/** No more than this could be shown, even of a table that is mostly padding, so no more is parsed. */
const PARSED_CHARS = 50_000;
const MAX_ITEMS = 8;
const ITEM_CHARS = 200;
const ERROR_CHARS = 500;

const OUTCOMES: Record<ToolCallReport["outcome"], string> = {
  ok: "has run",
  error: "has run, and reported an error",
  unknown: "may or may not have run, so check before you repeat it",
  invalid: "was not run",
  unavailable: "was not run",
  denied: "was not run",
  cancelled: "was cancelled",
};

/** The answer as Markdown. A run that has only a structured output is shown by that. */
export function answerOf({ answer, output }: Reply): string {
  return answer.trim() || (output === undefined ? "" : `\`\`\`\n${encodeJson(output, 2)}\n\`\`\``);
}

/** Splits an answer into the lines of one message or of a few. What does not fit in those is cut, with a mark. */
export function partsOf(answer: string): Line[][] {
  const parts: Line[][] = [];
  let [chars, jsonChars] = [Infinity, Infinity];
  for (const line of parseMarkdown(head(answer, PARSED_CHARS))) {
    const [length, jsonLength] = [textOf(line.spans).length + 1, JSON.stringify(line).length];
    if (chars + length > PART_CHARS || jsonChars + jsonLength > PART_JSON_CHARS) {
      if (line.spans.length === 0) continue;
      parts.push([]);
      [chars, jsonChars] = [0, 0];
    }
    parts.at(-1)?.push(line);
    [chars, jsonChars] = [chars + length, jsonChars + jsonLength];
  }
  const isCut = parts.length > MAX_PARTS || answer.length > PARSED_CHARS;
  return parts.slice(0, MAX_PARTS).map((part, index, { length }) => {
    if (index < length - 1) return [...part, remark("The answer goes on in the thread.")];
    return isCut ? [...part, remark("The answer is cut here. The whole of it is in Belay.")] : part;
  });
}

/** What a reader must know beside the answer: how the run ended, what came of its approvals, and what the answer lacks. */
export function notesOn({ status, error, answers = [], toolCalls, gaps }: Reply): Line[] {
  const decided = toolCalls.filter(({ id }) => answers.some(({ callId }) => callId === id));
  const outcomes = doubtsFirst(decided).map(({ name, outcome }) => `${name} ${OUTCOMES[outcome]}.`);
  const failure = error ? `The run failed (${error.code}): ${abridge(error.message, ERROR_CHARS)}` : "The run failed.";
  return [
    ...(status === "failed" ? [BLANK, lineOf(failure, "section", { bold: true })] : []),
    ...(status === "cancelled" ? [BLANK, lineOf("The run was cancelled before it had finished.")] : []),
    ...listOf("Calls that needed approval", outcomes),
    ...listOf("Gaps in this answer", [...new Set(doubtsFirst(gaps).map(describeGap))]),
  ];
}

/** Links to the console, where each reader signs in as themselves. `threadUrl` is the address of another of its pages. */
export function signInLinks({ gaps }: Reply, threadUrl: string | undefined): Line[] {
  if (!threadUrl) return [];
  const servers = new Set(gaps.flatMap(({ kind, server }) => (kind === "sign_in" && server) || []));
  return [...servers].slice(0, MAX_ITEMS).map((server) => {
    const { href } = new URL(`#/servers/${encodeURIComponent(server)}`, threadUrl);
    return { kind: "section", spans: [{ type: "link", url: href, text: `Sign in to ${server}` }] };
  });
}

export function remark(text: string): Line {
  return lineOf(text, "section", { italic: true });
}

/** A write that may have happened must not be among the items that are left out. */
function doubtsFirst<Item extends Pick<Gap, "outcome">>(items: Item[]): Item[] {
  return items.toSorted((a, b) => Number(b.outcome === "unknown") - Number(a.outcome === "unknown"));
}

function describeGap({ tool, server, reason }: Gap): string {
  return [tool ?? server, reason].filter(Boolean).join(": ");
}

function listOf(heading: string, items: string[]): Line[] {
  if (items.length === 0) return [];
  const shown = items.slice(0, MAX_ITEMS).map((item) => abridge(item, ITEM_CHARS));
  if (items.length > shown.length) shown.push(`and ${items.length - shown.length} more`);
  return [BLANK, lineOf(heading, "section", { bold: true }), ...shown.map((item) => lineOf(item, "list"))];
}
