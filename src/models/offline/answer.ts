import { isOutage } from "../../core/gap.ts";
import { type AssistantMessage, callsOf, type Message, type ToolCall, type ToolMessage } from "../../core/message.ts";
import type { ModelEvent, ModelRequest } from "../../core/model.ts";
import { READ_RESULT } from "../../core/results.ts";
import type { ToolSpec } from "../../core/tool.ts";
import { newId } from "../../util/ids.ts";
import { parseJson } from "../../util/json.ts";
import { encodeJson } from "../../util/json-text.ts";
import { abridge } from "../../util/text.ts";
import { GO_ON } from "../fillers.ts";
import { stepsOf, wellFormed } from "../transcript.ts";
import { type PlannedCall, parametersOf } from "./commands.ts";
import { aboutFiles, fileSearches, searchTitle } from "./files.ts";
import { code, fenced, literal } from "./literal.ts";
import { firstLookUps, matchableTools, secondLookUps } from "./look-ups.ts";
import { inline, more, renderAnswer, renderResult, table } from "./markdown.ts";
import { readQuestion } from "./question.ts";
import { mentions, rankTools } from "./rank.ts";

const MAX_LISTED = 40;
const MAX_CAUSE = 1500;

type DownServer = { server: string; reason: string };

/** This ends the last message of each turn. It is removed from a sub-agent's answer, so that it appears only once. */
const NOTICE =
  "_Offline mode: this is not a language model, only keyword matching and real tool calls. " +
  "To use a model, set `OPENAI_API_KEY` or `ANTHROPIC_API_KEY`, or `OPENAI_BASE_URL` and `BELAY_MODEL` (Ollama, vLLM, llama.cpp), and restart._";

/** Takes one step in offline mode. It calls the tools that the question names or matches, and then lays out their results. */
export function* answerOffline(request: ModelRequest): Generator<ModelEvent> {
  const message = nextMessage(request);
  if (message.content) yield { type: "text", text: message.content };
  yield { type: "done", message, usage: { inputTokens: 0, outputTokens: 0 }, model: "offline" };
}

function nextMessage({ gaps = [], messages, tools = [], toolChoice }: ModelRequest): AssistantMessage {
  const asked = messages.findLastIndex((message) => message.role === "user");
  const usable = toolChoice === "none" ? [] : tools;
  const message = messages[asked] ?? GO_ON;
  // A file is data, so neither commands nor keywords are taken from it.
  const written = (message.role === "user" ? message.ownText : undefined) ?? message.content;
  const { words: question, commanded, alerts, remedies } = readQuestion(written, usable);
  const matchable = alerts.length > 0 ? matchableTools(question, usable) : usable;
  const { calls, related } = commanded.length > 0 ? { calls: commanded, related: [] } : rankTools(question, matchable);
  const steps = stepsOf(wellFormed(messages.slice(asked + 1))).filter(({ results }) => results.length > 0);
  const first = [
    ...(toolChoice === "none" ? [] : fileSearches(message)),
    ...firstLookUps(alerts, question, usable),
    ...calls,
  ];
  const second = first.length > 0 ? secondLookUps(alerts, steps[0], usable) : [];
  const next = [first, second, remedies].filter((round) => round.length > 0)[steps.length];
  if (next && next !== remedies) return callMessage(next, usable);
  // The finding is given together with the remedy, so the last answer need only say what came of the remedy.
  const sections = steps
    .slice(remedies.length > 0 && !next ? -1 : 0)
    .flatMap((step) =>
      step.results.flatMap((result, index) => section(callsOf(step.message)[index], result, tools, message)),
    );
  if (remedies.length > 0) return next ? callMessage(remedies, usable, sections) : answer(sections);

  const down = gaps.flatMap(({ kind, server, reason }) => (isOutage({ kind }) && server ? [{ server, reason }] : []));
  const files = aboutFiles(message);
  if (sections.length === 0 && related.length === 0) return answer([...files, ...noMatch(usable, down)]);
  const named = commanded.length > 0 ? [] : down.filter(({ server }) => mentions(question, server));
  const offer =
    sections.length > 0
      ? "These tools also match, but were not called: they need arguments or may change something."
      : "These tools match, but need arguments or may change something.";
  return answer([
    ...sections,
    ...files,
    ...(related.length > 0 ? [offer, ...menu(related)] : []),
    ...(named.length > 0 ? ["You also named these servers, which are not available:", serverList(named)] : []),
  ]);
}

function callMessage(calls: PlannedCall[], tools: readonly ToolSpec[], finding: string[] = []): AssistantMessage {
  const writes = calls.some(({ name }) => name !== READ_RESULT && !tools.find((tool) => tool.name === name)?.readOnly);
  const names = calls.map(({ name }) => code(name)).join(", ");
  // A run that pauses for approval shows this step's text as its answer.
  const content = [...finding, ...(writes ? [`Offline mode is calling ${names}.`] : [])].join("\n\n").toWellFormed();
  return { role: "assistant", content, toolCalls: calls.map((call) => ({ id: newId("call"), ...call })) };
}

function answer(blocks: string[]): AssistantMessage {
  return { role: "assistant", content: [...blocks, NOTICE].join("\n\n").toWellFormed() };
}

function noMatch(tools: readonly ToolSpec[], down: DownServer[]): string[] {
  if (tools.length === 0) {
    return down.length > 0
      ? ["No tools are available, because of these servers:", serverList(down)]
      : ["No tools are available here, and without a model that leaves no way to answer."];
  }
  const why =
    down.length > 0
      ? ["The tool for that may be on one of these servers, which are not available:", serverList(down)]
      : ["No tool matches those words."];
  return [...why, "Ask about one of these tools, or name it.", ...menu(tools)];
}

function serverList(down: DownServer[]): string {
  return down.map(({ server, reason }) => `- ${code(server)}: ${literal(reason)}`).join("\n");
}

function section(
  call: ToolCall | undefined,
  result: ToolMessage,
  tools: readonly ToolSpec[],
  asked: Message,
): string[] {
  const { content, outcome, truncated = false } = result;
  const tool = tools.find(({ name }) => name === call?.name);
  const args = Object.entries(call?.arguments ?? {}).map(([key, value]) => ` ${key}=${encodeJson(value)}`);
  const title = searchTitle(call, asked) ?? `### ${code(abridge(`${call?.name}${args.join("")}`, 160))}`;
  if (outcome !== "ok") return [title, ...failure(result, tool)];
  // A reasoner offers whole `Tool` objects, which have a `kind`. A direct caller may offer only a `ToolSpec`.
  const isAnswer = tool && "kind" in tool && tool.kind === "agent" && parseJson(content) === undefined;
  return [title, isAnswer ? renderAnswer(content.replaceAll(NOTICE, "")) : renderResult(content, truncated)];
}

function failure({ outcome, content, cause: fullCause = content }: ToolMessage, tool: ToolSpec | undefined): string[] {
  const verdict = `**Outcome: ${outcome}.**`;
  const cause = abridge(fullCause.trim(), MAX_CAUSE);
  const blocks = cause.includes("\n") ? [verdict, fenced(cause)] : [`${verdict} ${literal(cause)}`];
  if (outcome === "unknown") blocks.push("It may have taken effect. Check before you send it again.");
  if (outcome === "invalid" && tool && parametersOf(tool).required.length > 0)
    blocks.push(`Send it as ${usage(tool)}.`);
  return blocks;
}

function usage(tool: ToolSpec): string {
  return code([tool.name, ...parametersOf(tool).required.map((name) => `${name}=…`)].join(" "));
}

function menu(tools: readonly ToolSpec[]): string[] {
  const rows = tools.slice(0, MAX_LISTED).map((tool) => {
    const [sentence = ""] = tool.description.trim().split(/(?<=\.)\s|\n/);
    return [usage(tool), inline(sentence, 120), tool.readOnly ? "yes" : "no"];
  });
  return [
    table(["Tool", "What it does", "Read-only"], rows),
    ...more(tools.length - MAX_LISTED),
    'To call a tool yourself, send `tool key=value`, or `tool key="several words"`.',
  ];
}
