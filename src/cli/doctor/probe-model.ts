import { BelayError, hasCode } from "../../core/errors.ts";
import { callsOf, type Message } from "../../core/message.ts";
import { DEFAULT_MAX_TOOLS, type Model, type ModelRequest, type ModelResponse } from "../../core/model.ts";
import type { ToolSpec } from "../../core/tool.ts";
import { estimateTokens } from "../../core/usage.ts";
import { encodeJson } from "../../util/json-text.ts";
import { counted } from "../terminal.ts";
import { type Check, failed, note, passed } from "./check.ts";

const PING: ToolSpec = {
  name: "ping",
  description: "Checks that tool calls work.",
  parameters: { type: "object", properties: { word: { type: "string" } }, required: ["word"] },
};
const ASK_FOR_CALL: Message = { role: "user", content: 'Call the tool ping with the word "ok", and then say "done".' };

/** Up to a quarter of the window is kept for the answer. */
const SHARE_FOR_REQUEST = 0.75;

export const ENABLE_TOOLS =
  "Choose a model that can call tools, or turn tool calls on in its server: " +
  "--jinja for llama-server, --enable-auto-tool-choice and --tool-call-parser for vLLM.";
const MAKE_ROOM =
  "Give the model a larger window (-c for llama-server, OLLAMA_CONTEXT_LENGTH for Ollama) and set contextTokens to it, " +
  "or offer fewer tools with maxTools.";

export interface ExpertTools {
  name: string;
  tools: ToolSpec[];
}

/** Asks a model to call a tool, and sends it the result, which is the step at which chat templates tend to fail. */
export async function checkToolCall(subject: string, model: Model, signal: AbortSignal): Promise<Check> {
  const began = performance.now();
  const request = { messages: [ASK_FOR_CALL], tools: [PING], signal };
  const unforced = await ask(model, request);
  if (unforced.gaps?.some(({ kind }) => kind === "call_as_text")) {
    return failed(
      subject,
      `${unforced.model} wrote its tool call as text, which its server did not read`,
      ENABLE_TOOLS,
    );
  }
  const reply = hasCalled(unforced) ? unforced : await ask(model, { ...request, toolChoice: "required" });
  if (!hasCalled(reply)) {
    const fix = reply.cutBy === "length" ? "Raise maxOutputTokens." : ENABLE_TOOLS;
    return failed(subject, `${reply.model} answered, but did not call the tool that it was asked to call`, fix);
  }
  const results = callsOf(reply.message).map(
    ({ id }): Message => ({ role: "tool", toolCallId: id, outcome: "ok", content: "ok" }),
  );
  await ask(model, { ...request, messages: [ASK_FOR_CALL, reply.message, ...results] });
  if (reply === unforced) {
    return passed(subject, `${reply.model} answered in ${Math.round(performance.now() - began)} ms, and called a tool`);
  }
  const fix = "Experts leave that choice to the model, so choose one that is trained to use tools.";
  return note(subject, `${reply.model} called a tool only when it was forced to`, fix);
}

function hasCalled({ message }: ModelResponse): boolean {
  return callsOf(message).some(({ name, malformed }) => name === PING.name && malformed === undefined);
}

/**
 * Checks that the window has room for the largest of these experts' sets of tools: by `contextTokens`, and with a `signal`
 * also by offering them. No call that the model makes is run.
 */
export async function checkWindow(
  subject: string,
  model: Model,
  experts: ExpertTools[],
  { contextTokens = Infinity, signal }: { contextTokens?: number; signal?: AbortSignal },
): Promise<Check[]> {
  const sized = experts.map(({ name, tools: all }) => {
    const tools = all.slice(0, model.maxTools ?? DEFAULT_MAX_TOOLS);
    return { name, tools, tokens: estimateTokens(Buffer.byteLength(encodeJson(tools))) };
  });
  const [largest] = sized.sort((a, b) => b.tokens - a.tokens);
  if (!largest?.tools.length) return [];
  const { name, tools, tokens } = largest;
  const tooSmall = (sign: string): Check[] => {
    const need = `the ${counted(tools.length, "tool")} of expert ${name}, which take about ${tokens} tokens`;
    return [failed(subject, `the context window is too small for ${need}: ${sign}`, MAKE_ROOM)];
  };
  if (tokens > contextTokens * SHARE_FOR_REQUEST) return tooSmall(`contextTokens is ${contextTokens}`);
  if (!signal) return [];
  try {
    const { gaps, usage } = await ask(model, { messages: [{ role: "user", content: 'Say "ok".' }], tools, signal });
    const isCut = gaps?.some(({ kind }) => kind === "history_cut");
    return isCut ? tooSmall(`the server cut the prompt to ${usage.inputTokens} tokens`) : [];
  } catch (error) {
    if (hasCode(error, "context_overflow")) return tooSmall("the server refused them");
    if (!hasCode(error, "model_refused") || !error.details.status) throw error;
    const fix = 'Leave out the tool that the message names, with "tools.exclude" in its server\'s entry.';
    return [failed(subject, `the tools of expert ${name} were refused: ${error.message}`, fix)];
  }
}

async function ask(model: Model, request: ModelRequest): Promise<ModelResponse> {
  for await (const event of model.stream(request)) if (event.type === "done") return event;
  throw new BelayError("model_unavailable", `the model ${model.name} ended its stream without an answer`);
}
