import { AsyncLocalStorage } from "node:async_hooks";
import {
  type Attributes,
  type Context,
  defaultTextMapSetter,
  ROOT_CONTEXT,
  type Span,
  SpanKind,
  SpanStatusCode,
  type Tracer,
  trace,
} from "@opentelemetry/api";
import { W3CTraceContextPropagator } from "@opentelemetry/core";
import { isUnwinding, type RunContext } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import { callsOf, type Message } from "../core/message.ts";
import type { Middleware } from "../core/middleware.ts";
import { CALLS } from "../core/ports.ts";
import { hideSecrets } from "../core/secrets.ts";
import { encodeJson } from "../util/json-text.ts";
import { abridge } from "../util/text.ts";

const CONTENT_CHARS = 10_000;

type Operation = "invoke_agent" | "chat" | "execute_tool";

/** Spans by OpenTelemetry's GenAI conventions. What people, models and tools wrote is left out, unless `withContent`. */
export function spans(tracer: Tracer, withContent: boolean): Middleware {
  const current = new AsyncLocalStorage<Context>();
  const propagator = new W3CTraceContextPropagator();

  async function within<T>(
    operation: Operation,
    subject: string | undefined,
    ctx: RunContext,
    work: (span: Span, context: Context) => Promise<T>,
  ): Promise<T> {
    // A queued run is started by the one before it, and is no part of that.
    const parent = (operation !== "invoke_agent" && current.getStore()) || ROOT_CONTEXT;
    const attributes = {
      "gen_ai.operation.name": operation,
      "gen_ai.agent.name": ctx.expert,
      "gen_ai.conversation.id": ctx.threadId,
      "belay.run.id": ctx.runId,
      "belay.tenant": ctx.tenant,
    };
    const kind = operation === "chat" ? SpanKind.CLIENT : SpanKind.INTERNAL;
    const span = tracer.startSpan(subject ? `${operation} ${subject}` : operation, { kind, attributes }, parent);
    const context = trace.setSpan(parent, span);
    try {
      return await current.run(context, work, span, context);
    } catch (error) {
      // An error's message may quote content, so only its code is kept.
      if (!isUnwinding(error)) fail(span, error instanceof BelayError ? error.code : "_OTHER");
      throw error;
    } finally {
      span.end();
    }
  }

  function capture(span: Span, content: () => Attributes): void {
    if (withContent && span.isRecording()) span.setAttributes(hideSecrets(content()));
  }

  return {
    run: ({ reason }, ctx, next) =>
      within("invoke_agent", ctx.expert, ctx, async (span) => {
        span.setAttributes({ "gen_ai.provider.name": "belay", "belay.run.reason": reason });
        const result = await next();
        span.setAttribute("belay.run.status", result.status);
        return result;
      }),

    keepsText: true,
    model: ({ model, system, messages }, ctx, next) =>
      within("chat", model.name, ctx, async (span) => {
        span.setAttributes({ "gen_ai.provider.name": model.provider ?? "belay", "gen_ai.request.model": model.name });
        capture(span, () => ({
          "gen_ai.system_instructions": system && JSON.stringify([textPart(system)]),
          "gen_ai.input.messages": encodeJson(messages.map(conventional)),
        }));
        const response = await next();
        const { message, usage, reported, cutBy } = response;
        // A message's reason is one of the conventions' words, and the span's is the provider's own.
        const finish = cutBy === "other" ? "error" : (cutBy ?? (message.toolCalls?.length ? "tool_call" : "stop"));
        span.setAttributes({
          "gen_ai.response.model": reported?.model ?? response.model,
          "gen_ai.response.id": reported?.id,
          "gen_ai.response.finish_reasons": [reported?.finishReason ?? finish],
          "gen_ai.usage.input_tokens": usage?.inputTokens,
          "gen_ai.usage.output_tokens": usage?.outputTokens,
          "gen_ai.usage.cache_read.input_tokens": usage?.cachedInputTokens,
          "gen_ai.usage.cache_creation.input_tokens": usage?.cacheWriteTokens,
          "gen_ai.usage.reasoning.output_tokens": usage?.reasoningTokens,
        });
        capture(span, () => ({
          "gen_ai.output.messages": encodeJson([{ ...conventional(message), finish_reason: finish }]),
        }));
        return response;
      }),

    // The tool's name, not the call's: one that the model made up is content.
    tool: ({ call, tool }, ctx, next) =>
      within("execute_tool", tool?.name, ctx, async (span, context) => {
        span.setAttributes({
          "gen_ai.tool.name": tool?.name,
          "gen_ai.tool.call.id": ctx.callId,
          "gen_ai.tool.type": tool?.kind === "mcp" ? "extension" : "function",
          "belay.mcp.server": tool?.server,
        });
        capture(span, () => ({ "gen_ai.tool.call.arguments": abridge(encodeJson(call.arguments), CONTENT_CHARS) }));
        const meta = { ...ctx.meta };
        propagator.inject(context, meta, defaultTextMapSetter);
        const result = await next(undefined, { ...ctx, meta });
        const { outcome = "ok" } = result;
        const attempts = CALLS.of(ctx).sent(ctx.callId)?.attempts ?? 0;
        span.setAttributes({ "belay.tool.outcome": outcome, "belay.tool.attempts": attempts });
        if (outcome !== "ok" && outcome !== "denied" && outcome !== "cancelled") fail(span, outcome);
        capture(span, () => ({ "gen_ai.tool.call.result": abridge(result.text, CONTENT_CHARS) }));
        return result;
      }),
  };
}

function fail(span: Span, type: string): void {
  span.setAttribute("error.type", type).setStatus({ code: SpanStatusCode.ERROR });
}

function textPart(text: string): object {
  return { type: "text", content: abridge(text, CONTENT_CHARS) };
}

function conventional(message: Message): object {
  const { role, content } = message;
  if (role === "tool") {
    const response = abridge(content, CONTENT_CHARS);
    return { role, parts: [{ type: "tool_call_response", id: message.toolCallId, response }] };
  }
  const asked = callsOf(message).map(({ id, name, arguments: args }) => ({
    type: "tool_call",
    id,
    name,
    arguments: args,
  }));
  return { role, parts: content ? [textPart(content), ...asked] : asked };
}
