import type { RunContext } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import type { AssistantMessage, ToolCall } from "../core/message.ts";
import { type ModelCall, through } from "../core/middleware.ts";
import type { ModelResponse } from "../core/model.ts";
import { BUDGETS, MIDDLEWARE, MODEL_CALLS } from "../core/ports.ts";
import { newId } from "../util/ids.ts";
import { showAttachments } from "./context/show-attachments.ts";
import { findRepetition, type Repetition } from "./repetition.ts";

export interface ReasonerCall extends ModelCall {
  /** @internal What the caller has found in the whole thread. If this is not given, the request's messages are searched. */
  repetition?: Repetition | false;
}

/**
 * Asks a model from inside a run. The request passes the middleware and holds no call without a result. The text is
 * streamed to the run's listeners, unless `silent` is set, as it is for a plan. The usage is logged,
 * and counts against the budgets.
 */
export async function callModel(
  { silent = false, repetition: found, ...call }: ReasonerCall & { silent?: boolean },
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
  const resetText = (): void => {
    if (shown) journal.stream({ type: "text.reset" });
    shown = "";
  };

  // Calls get their ids inside the middleware, so that it sees the ids that the log will have. A call that middleware
  // supplies itself, for example from a cache, may carry an id that is already in use, so it gets a new one below.
  const freshIds = new Set<string>();
  const withFreshId = (toolCall: ToolCall): ToolCall => {
    const id = newId("call");
    freshIds.add(id);
    return { ...toolCall, id };
  };

  const ask = async ({ model, ...request }: ModelCall, { signal }: RunContext): Promise<ModelResponse> => {
    resetText();
    const isMetered = BUDGETS.find(ctx) || model.price || model.billing?.hasPrice;
    const events = isMetered
      ? (await import("./meter.ts")).metered(model, { ...request, signal }, ctx)
      : model.stream({ ...request, signal });
    for await (const event of events) {
      if (event.type === "text") show(event.text);
      else if (event.type === "reset") resetText();
      else {
        if (!isMetered) journal.logUsage(event.model, event.usage);
        return { ...event, message: withCalls(event.message, withFreshId) };
      }
    }
    throw new BelayError("model_unavailable", `the model ${model.name} ended its stream without an answer`);
  };

  const layers = middleware.map((layer) => layer.model);
  const messages = journal.withResults(await showAttachments(call.messages, call.model, ctx));
  const repetition = (found ?? (call.tools?.length && findRepetition(messages))) || undefined;
  const advised = withAdvice({ ...call, messages }, repetition);
  const response = await through(layers, advised, ctx, ask).catch((error: unknown) => {
    resetText();
    throw error;
  });
  // Some servers ignore `toolChoice`.
  const message = repetition?.mustStop ? repetition.asAnswer(response.message) : response.message;
  if (repetition?.mustStop) ctx.reportGap({ kind: "limit_reached", reason: repetition.reason });
  // Middleware may have changed the text since it was streamed.
  if (shown !== message.content) {
    resetText();
    show(message.content);
  }
  for (const reason of response.caveats ?? [])
    ctx.reportGap(response.gaps?.find((gap) => gap.reason === reason) ?? { reason });
  return withCalls(message, (each) => ({ ...each, id: freshIds.delete(each.id) ? each.id : newId("call") }));
}

function withAdvice(call: ModelCall, repetition: Repetition | undefined): ModelCall {
  if (!repetition) return call;
  const system = [call.system, repetition.advice].filter(Boolean).join("\n\n");
  return { ...call, system, ...(repetition.mustStop && { toolChoice: "none" }) };
}

function withCalls(message: AssistantMessage, change: (call: ToolCall) => ToolCall): AssistantMessage {
  return message.toolCalls ? { ...message, toolCalls: message.toolCalls.map(change) } : message;
}
