import type { RunContext } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { AssistantMessage, ToolCall } from "../core/message.ts";
import { type ModelCall, through } from "../core/middleware.ts";
import type { ModelResponse } from "../core/model.ts";
import { MIDDLEWARE, MODEL_CALLS } from "../core/ports.ts";
import { newId } from "../util/ids.ts";
import { findRepetition, type Repetition } from "./repetition.ts";

/**
 * Asks a model from inside a run: through the middleware, with its text streamed to the run's listeners, its usage
 * counted and no call left open. Give `silent` for a step whose text is not meant for the user, such as a plan.
 */
export async function callModel(
  { silent = false, ...call }: ModelCall & { silent?: boolean },
  ctx: RunContext,
): Promise<AssistantMessage> {
  const journal = MODEL_CALLS.of(ctx);
  const middleware = MIDDLEWARE.of(ctx);
  const mayChange = middleware.some(({ model, keepsText }) => model && !keepsText);
  let shown = "";
  const show = (text: string): void => {
    if (silent || !text) return;
    shown += text;
    journal.stream({ type: "text.delta", text, ...(mayChange && { provisional: true }) });
  };
  const retract = (): void => {
    if (shown) journal.stream({ type: "text.reset" });
    shown = "";
  };

  // Ids are given inside the middleware, which so sees those of the log. One from elsewhere, as from a cache, may be taken.
  const unused = new Set<string>();
  const named = (toolCall: ToolCall): ToolCall => {
    const id = newId("call");
    unused.add(id);
    return { ...toolCall, id };
  };

  const ask = async ({ model, ...request }: ModelCall, { signal }: RunContext): Promise<ModelResponse> => {
    retract();
    for await (const event of model.stream({ ...request, signal })) {
      if (event.type === "text") show(event.text);
      else if (event.type === "reset") retract();
      else {
        journal.logUsage(event.model, event.usage);
        return { ...event, message: withCalls(event.message, named) };
      }
    }
    throw new BelayError("model_unavailable", `the model ${model.name} ended its stream without an answer`);
  };

  const layers = middleware.map((layer) => layer.model);
  const messages = journal.withResults(call.messages);
  const repetition = call.tools?.length ? findRepetition(messages) : undefined;
  const response = await through(layers, warned({ ...call, messages }, repetition), ctx, ask).catch(
    (error: unknown) => {
      retract();
      throw error;
    },
  );
  // Some servers ignore `toolChoice`.
  const message = repetition?.mustStop ? repetition.asAnswer(response.message) : response.message;
  if (repetition?.mustStop) ctx.reportGap({ kind: "limit_reached", reason: repetition.reason });
  // Middleware may have changed the text since it was streamed.
  if (shown !== message.content) {
    retract();
    show(message.content);
  }
  for (const reason of response.caveats ?? [])
    ctx.reportGap(response.gaps?.find((gap) => gap.reason === reason) ?? { reason });
  return withCalls(message, (each) => ({ ...each, id: unused.delete(each.id) ? each.id : newId("call") }));
}

function warned(call: ModelCall, repetition: Repetition | undefined): ModelCall {
  if (!repetition) return call;
  const system = [call.system, repetition.advice].filter(Boolean).join("\n\n");
  return { ...call, system, ...(repetition.mustStop && { toolChoice: "none" }) };
}

function withCalls(message: AssistantMessage, change: (call: ToolCall) => ToolCall): AssistantMessage {
  return message.toolCalls ? { ...message, toolCalls: message.toolCalls.map(change) } : message;
}
