import type { Gap } from "../../core/gap.ts";
import type { AssistantMessage, Message } from "../../core/message.ts";
import {
  defineModel,
  type Model,
  type ModelEvent,
  type ModelRequest,
  type ModelResponse,
  withGaps,
} from "../../core/model.ts";
import type { ToolSpec } from "../../core/tool.ts";
import { addUsage } from "../../core/usage.ts";
import { holdsCallAsText } from "../call-as-text.ts";
import { legalName } from "../protocol.ts";
import { silentCutOf } from "../silent-cut.ts";

/** The text may have been a report of a write, so these words must not invite the model to make it again. */
const NOT_RUN =
  "[Your last message held a tool call as text, so nothing was run for it. Earlier calls that have a result stand.";
const CALL_AGAIN = `${NOT_RUN} If you meant a new call, make it through the tool-calling interface. Otherwise answer in words.]`;
const ANSWER_INSTEAD = `${NOT_RUN} No tool can be called now. Answer with what you know.]`;
const AS_TEXT: Gap = {
  kind: "call_as_text",
  reason:
    "The model wrote a tool call as text, and it was not run. " +
    "If this keeps happening, check the chat template and the tool-call parser of the model's server.",
};

/**
 * Checks each reply for what a server gets wrong without an error. A decorated name becomes that of its tool, and a prompt
 * that the server has cut is a gap. A call that is written as text is never run, because it may be quoted from a result:
 * the model is asked once more, and after that the reply has a gap.
 */
export function withCheckedReplies(model: Model): Model {
  /** `botched` is the first reply, if this is the second request. */
  async function* stream(whole: ModelRequest, botched?: ModelResponse): AsyncGenerator<ModelEvent> {
    const request = botched ? withCorrection(whole, botched.message) : whole;
    for await (const event of model.stream(request)) {
      if (event.type !== "done") {
        yield event;
        continue;
      }
      const { message, usage } = event;
      const isBotched = !message.toolCalls && holdsCallAsText(message.content, whole);
      if (isBotched && !botched) {
        yield { type: "reset" };
        return yield* stream(whole, event);
      }
      const gaps = [...(isBotched ? [AS_TEXT] : []), ...silentCutOf(request, usage.inputTokens)];
      const spent = botched ? addUsage(botched.usage, usage) : usage;
      yield withGaps({ ...event, message: withToolNames(message, whole.tools), usage: spent }, gaps);
    }
  }
  return defineModel({ ...model, stream });
}

function withCorrection(request: ModelRequest, botched: AssistantMessage): ModelRequest {
  const correction: Message = { role: "user", content: request.toolChoice === "none" ? ANSWER_INSTEAD : CALL_AGAIN };
  return { ...request, messages: [...request.messages, botched, correction] };
}

function withToolNames(message: AssistantMessage, tools: readonly ToolSpec[] = []): AssistantMessage {
  if (!message.toolCalls) return message;
  return { ...message, toolCalls: message.toolCalls.map((call) => ({ ...call, name: toolMeantBy(call.name, tools) })) };
}

/** Takes off only what chat templates add to a name. A name that is merely close to a tool's might mean another tool. */
function toolMeantBy(written: string, tools: readonly ToolSpec[]): string {
  if (tools.some(({ name }) => name === written)) return written;
  const bare = written
    .replace(/<[|｜].*/s, "")
    .replace(/^(to=)?(functions?|tools?|default_api)[.:/]/, "")
    .replace(/(:\d+|\(\))$/, "")
    .trim();
  const meant = tools.find(({ name }) => name === bare) ?? tools.find(({ name }) => legalName(name) === bare);
  return meant?.name ?? written;
}
