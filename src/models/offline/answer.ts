import { newId } from "../../core/ids.ts";
import type { AssistantMessage, ToolCall, ToolMessage } from "../../core/message.ts";
import type { ModelRequest, ModelResponse } from "../../core/model.ts";
import { abridge } from "../../core/text.ts";
import type { ToolSpec } from "../../core/tool.ts";
import type { Live } from "../answerer.ts";
import { stepsOf } from "../transcript.ts";
import { commandedCalls, parametersOf } from "./commands.ts";
import { code, renderResult, table } from "./markdown.ts";
import { rankTools } from "./rank.ts";

const MAX_LISTED = 40;

const NOTICE =
  "_Offline mode: this is not a language model, only keyword matching and real tool calls. " +
  "To use a model, set `OPENAI_API_KEY`, or `OPENAI_BASE_URL` and `BELAY_MODEL` (Ollama, vLLM, llama.cpp), and restart._";

/** Offline mode's step: it calls the tools that the question names or matches, and then lays out their results. */
export function answerOffline(request: ModelRequest, live: Live): ModelResponse {
  const message = nextMessage(request);
  if (message.content) live.text(message.content);
  return { message, usage: { inputTokens: 0, outputTokens: 0 }, model: "offline" };
}

function nextMessage({ messages, tools = [], toolChoice }: ModelRequest): AssistantMessage {
  const asked = messages.findLastIndex((message) => message.role === "user");
  const question = messages[asked]?.content ?? "";
  const sections = stepsOf(messages.slice(asked + 1)).flatMap(({ lead, results }) =>
    results.map((result, index) => section(lead.role === "assistant" ? lead.toolCalls?.[index] : undefined, result)),
  );
  if (sections.length > 0) return reply(...sections);

  const usable = toolChoice === "none" ? [] : tools;
  const commanded = commandedCalls(question, usable);
  const { calls, related } = commanded.length > 0 ? { calls: commanded, related: [] } : rankTools(question, usable);
  if (calls.length > 0) {
    // A run that pauses for approval shows this step's text as its answer, so that needs the notice too.
    const writes = calls.some(({ name }) => !usable.find((tool) => tool.name === name)?.readOnly);
    const toolCalls = calls.map((call) => ({ id: newId("call"), ...call }));
    const names = calls.map(({ name }) => code(name)).join(", ");
    return { ...(writes ? reply(`Calling ${names}.`) : { role: "assistant", content: "" }), toolCalls };
  }
  if (usable.length === 0)
    return reply("No tools are available here, and without a model that leaves no way to answer.");
  if (related.length > 0)
    return reply("These tools match, but need arguments or may change something.", ...menu(related));
  return reply("No available tool matches those words. Ask about one of these, or name it.", ...menu(usable));
}

function reply(...blocks: string[]): AssistantMessage {
  return { role: "assistant", content: [...blocks, NOTICE].join("\n\n").toWellFormed() };
}

function section(call: ToolCall | undefined, { content, outcome, truncated }: ToolMessage): string {
  const args = Object.entries(call?.arguments ?? {}).map(([key, value]) => ` ${key}=${JSON.stringify(value)}`);
  const title = `### ${code(abridge(`${call?.name}${args.join("")}`, 160))}`;
  if (outcome !== "ok") return `${title}\n\n**Outcome: ${outcome}.** ${abridge(content, 1500)}`;
  return `${title}\n\n${renderResult(content, truncated === true)}`;
}

function menu(tools: readonly ToolSpec[]): string[] {
  const rows = tools.slice(0, MAX_LISTED).map((tool) => {
    const needed = parametersOf(tool).required.map((name) => ` ${name}=…`);
    const [sentence = ""] = tool.description.trim().split(/(?<=\.)\s|\n/);
    return [code(tool.name + needed.join("")), abridge(sentence, 120), tool.readOnly ? "yes" : "no"];
  });
  const more = tools.length > MAX_LISTED ? [`…and ${tools.length - MAX_LISTED} more.`] : [];
  return [
    table(["Tool", "What it does", "Read-only"], rows),
    ...more,
    "To call a tool yourself, send `tool key=value`.",
  ];
}
