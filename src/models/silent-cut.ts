import type { Gap } from "../core/gap.ts";
import type { ModelRequest } from "../core/model.ts";
import type { ToolSpec } from "../core/tool.ts";
import { asObject, asText } from "./fields.ts";
import { threadTotal } from "./prefix-cache.ts";

/** No server's window is so small that it would cut a prompt to fewer tokens. A lower count is a placeholder. */
const FEWEST_KEPT_TOKENS = 1024;
/** Ordinary text has fewer characters for each token than this, so its words need not be counted. */
const CHARS_PER_TOKEN = 5;
/** What no tokenizer fits more than one of into a token: a word, three digits, or three ideographs. */
const PIECE = /\p{Ideographic}{1,3}|[\p{L}\p{M}]{1,16}|\d{1,3}/gu;
/** This allows for tokenizers that do better than that on common phrases. */
const PIECES_PER_TOKEN = 1.25;

const SILENT_CUT: Gap = {
  kind: "history_cut",
  reason:
    "The model's server counted far fewer tokens than it was sent, so it has cut the prompt, and the model saw only a part. " +
    "Give the server a larger context window (for Ollama, OLLAMA_CONTEXT_LENGTH), and set contextTokens to its size.",
};

const countChars = threadTotal(({ content }) => content.length);

/** Gives a gap if the server counted fewer tokens than the request can have, as Ollama does when it cuts a prompt. */
export function silentCutOf({ system = "", tools = [], messages }: ModelRequest, inputTokens: number): Gap[] {
  if (inputTokens < FEWEST_KEPT_TOKENS) return [];
  const opening = [system, ...tools.map(textOf)];
  if (opening.reduce((sum, { length }) => sum + length, countChars(messages)) < inputTokens * CHARS_PER_TOKEN)
    return [];
  let allowed = inputTokens * PIECES_PER_TOKEN;
  for (const text of [...opening, ...messages.map(({ content }) => content)]) {
    for (const _piece of text.matchAll(PIECE)) if (--allowed < 0) return [SILENT_CUT];
  }
  return [];
}

const toolTexts = new WeakMap<ToolSpec, string>();

/** The part of a tool that every chat template shows. How much more of its schema they show differs. */
function textOf(tool: ToolSpec): string {
  let text = toolTexts.get(tool);
  if (text === undefined) {
    const parameters = Object.entries(asObject(tool.parameters.properties));
    const described = parameters.map(([name, schema]) => `${name} ${asText(asObject(schema).description)}`);
    text = [tool.name, tool.description, ...described].join(" ");
    toolTexts.set(tool, text);
  }
  return text;
}
