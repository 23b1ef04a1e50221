import type { JsonSchema } from "../util/schema.ts";
import type { Gap } from "./gap.ts";
import type { AssistantMessage, Message } from "./message.ts";
import type { ToolSpec } from "./tool.ts";
import type { Price, Usage } from "./usage.ts";

/** How many tools a request may offer to a model that names no `maxTools`. */
export const DEFAULT_MAX_TOOLS = 128;

export interface ModelRequest {
  system?: string;
  messages: readonly Message[];
  tools?: readonly ToolSpec[];
  toolChoice?: "auto" | "required" | "none";
  /** Asks for an answer that is JSON of this shape. The caller still validates it. */
  responseSchema?: JsonSchema;
  /** What the run has found missing so far, for a model that is a program. The request says the same in words. */
  gaps?: readonly Gap[];
  /** @internal If this is given, a request that is too long is not shortened. It fails, after this is told what share fits. */
  onOverflow?(share: number): void;
  /** @internal Is called before the error, if a model had begun to work on the request and then gave no answer. */
  onUnanswered?(reply: UnansweredReply): void;
  signal?: AbortSignal;
  /** @internal A model with `billing` calls this in place of each `attempt.stream(request)` that asks a provider. */
  meter?(attempt: Model, request: ModelRequest, inputBytes: number): AsyncIterable<ModelEvent>;
}

/** @internal What is known of the cost of a reply that was cut off, or was of no use. */
export interface UnansweredReply {
  /** A count that the provider had not yet reported is zero. */
  usage: Usage;
  /** The size of the text, the reasoning and the calls so far. */
  writtenBytes: number;
}

export interface ModelResponse {
  message: AssistantMessage;
  usage: Usage;
  /** The model that answered, which is not the one asked if a fallback stepped in. */
  model: string;
  /** What the provider said about the response: its id, the exact model, and its own word for why that stopped. */
  reported?: { id?: string; model?: string; finishReason?: string };
  /** Set if the model was stopped before it had finished. */
  cutBy?: "length" | "content_filter" | "other";
  /** Why this answer may be incomplete, such as a cut at the token limit, or history that was left out. */
  caveats?: string[];
  /** Gives the kinds of the `caveats`. Each gap has its caveat as its `reason`. Built-in models give one for each. */
  gaps?: Gap[];
}

export type ModelEvent =
  | { type: "text"; text: string }
  /** The step is being tried again: discard the text so far. */
  | { type: "reset" }
  | ({ type: "done" } & ModelResponse);

/** @internal */
export interface ContextWindow {
  /** How large a request may be. It is `Infinity` while that is neither configured nor learned. */
  readonly bytes: number;
  /** How long an answer may be. */
  readonly outputTokens: number;
  /** Whether older messages are summarised. */
  readonly compaction: boolean;
}

/** The one interface to a model. Providers, the wrappers around them, offline mode and scripted models all implement it. */
export interface Model {
  readonly name: string;
  /** Whose API it speaks, by OpenTelemetry's names, such as `openai`. */
  readonly provider?: string;
  /** The most tools that one request may offer; 128 if not given. */
  readonly maxTools?: number;
  /** @internal A model that has this also reads each message's `addendum` and `pinned`, and calls `onOverflow`. */
  readonly window?: ContextWindow;
  /** Ends with exactly one `done`, or throws: the signal's reason if it aborted, and otherwise a `BelayError`. */
  stream(request: ModelRequest): AsyncIterable<ModelEvent>;
  /** For a model of your own: what its tokens cost, and how many a budget reserves for its answer (1,000 if not given). */
  readonly price?: Price;
  readonly maxOutputTokens?: number;
  /** @internal Set if the model calls a request's `meter`. `hasPrice` is true if it or its fallback has a price. */
  readonly billing?: { hasPrice: boolean };
  /** Returns the same model, but it offers `tools` in each request that names none. */
  bindTools(tools: readonly ToolSpec[]): Model;
}

/** Adds `gaps` to a response, before those that it has, and their reasons to its `caveats`. */
export function withGaps<R extends ModelResponse>(response: R, gaps: readonly Gap[]): R {
  if (gaps.length === 0) return response;
  const caveats = [...gaps.map(({ reason }) => reason), ...(response.caveats ?? [])];
  return { ...response, caveats, gaps: [...gaps, ...(response.gaps ?? [])] };
}

/** Completes a `Model` by adding `bindTools`. */
export function defineModel(base: Omit<Model, "bindTools">, bound?: readonly ToolSpec[]): Model {
  return {
    name: base.name,
    provider: base.provider,
    maxTools: base.maxTools,
    window: base.window,
    stream: (request) => base.stream(bound && !request.tools ? { ...request, tools: bound } : request),
    bindTools: (tools) => defineModel(base, tools),
    price: base.price,
    maxOutputTokens: base.maxOutputTokens,
    billing: base.billing,
  };
}
