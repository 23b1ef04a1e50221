import type { ModelRequest } from "../core/model.ts";
import * as workaround from "./workarounds.ts";

// How providers, gateways and chat templates differ, as data. A quirk is recognised by the words of a refusal and not by
// an address, because any server may stand behind a gateway.

export type Api = "chat" | "responses" | "messages";
export type ProviderKind = "openai" | "azure" | "anthropic" | "compatible";

interface ProviderFacts {
  /** Its name in OpenTelemetry's conventions. */
  traceName: string;
  /** The API that is spoken unless `api` names another. */
  api: Api;
  baseUrl?: string;
  /** The models that are used if none is named. */
  models?: { chat: string; embedding?: string };
  /** The quirks that need not be learned. */
  quirks?: Quirk[];
}

export const PROVIDERS: Record<ProviderKind, ProviderFacts> = {
  openai: {
    traceName: "openai",
    api: "responses",
    baseUrl: "https://api.openai.com/v1",
    models: { chat: "gpt-5.4-mini", embedding: "text-embedding-3-small" },
    quirks: ["noMaxTokens"],
  },
  azure: { traceName: "azure.ai.openai", api: "chat" },
  anthropic: {
    traceName: "anthropic",
    api: "messages",
    baseUrl: "https://api.anthropic.com",
    models: { chat: "claude-sonnet-5-6" },
  },
  compatible: { traceName: "openai", api: "chat", quirks: ["noSchemaWithTools"] },
};

function anyOf(...patterns: RegExp[]): RegExp {
  return new RegExp(patterns.map(({ source }) => source).join("|"), "is");
}

export type Meaning = "throttled" | "no_credit" | "overflow" | "botched" | "filtered" | "refused" | "outage" | "set_up";

/** The status that an error inside a stream stands for, by its `type` or `code`. Any other counts as 500. */
export const STREAM_STATUSES: Record<string, number> = {
  invalid_request_error: 400,
  authentication_error: 401,
  billing_error: 402,
  permission_error: 403,
  not_found_error: 404,
  request_too_large: 413,
  rate_limit_error: 429,
  rate_limit_exceeded: 429,
  overloaded_error: 529,
};

/** Gateways pass the refusals of their providers on as 500, and so do servers whose chat template throws. */
const REFUSALS = [400, 422, 500];

const WINDOW_PASSED = anyOf(
  /(exceed|maximum|longer than|larger than|greater than|too (long|large|many)|overflow|\bfit\b|reached).{0,80}\bcontext[ _](length|window|size|limit)/,
  /\bcontext[ _](length|window|size|limit).{0,60}(exceed|too (long|large|small)|overflow|is only|is full|reached)/,
  /(prompt|input|request|messages?|conversation) (is |are |was )?too (long|large)|too large for model/,
);

/** What an error means. The first row counts whose `statuses` and `says` both fit, where it has them. */
export const ERRORS: { meaning: Meaning; statuses?: number[]; says?: RegExp }[] = [
  // The refusal of a tool quotes its schema, which may hold any of the words below.
  { meaning: "refused", statuses: [400, 422], says: /invalid schema|input_schema|function_declarations/i },
  { meaning: "throttled", statuses: [429], says: /(try again|retry) (in|after) \d/i },
  // Only a request that is too large by itself is cured by shrinking, although any rate limit speaks of tokens.
  { meaning: "overflow", statuses: [413] },
  { meaning: "overflow", statuses: [429], says: /request too large/i },
  { meaning: "overflow", says: /\bcontext_length_exceeded/ },
  { meaning: "no_credit", statuses: [402] },
  {
    meaning: "no_credit",
    says: anyOf(
      /insufficient[ _](\w+[ _])?(quota|credit|balance|fund)|billing_(hard_limit|error|not_active)|spend(ing)?[ _]limit/,
      /\b(credit|balance|funds)s?\b.{0,30}\b(too low|insufficient|exhausted|depleted|expired|used up|run out)/,
      /\b(out of|no|not enough) (remaining )?(credits?|funds|balance)\b|payment required|arrearage/,
      /\bbudget[ _](has been |was |is )?exceeded|\bexceeded.?budget|specified.{0,20} usage limits|organization_on_hold/,
    ),
  },
  // As a 429, these are said of a limit for each minute, which a higher plan would raise.
  {
    meaning: "no_credit",
    statuses: [400, 403, 422],
    says: anyOf(
      /exceeded your (current )?quota|\b(quota|usage limit).{0,12} (exceeded|exhausted|reached)/,
      /billing details|(&|and) billing|\btop.up\b|\brecharge|\b(more|purchase|add) (credits?|funds|balance)\b/,
    ),
  },
  { meaning: "throttled", statuses: [429] },
  {
    meaning: "throttled",
    statuses: REFUSALS,
    says: /\brate.?limit|\bthrottl|too many requests|slow down|\b(per|this|each|a) (min(ute)?|hour|day)\b|\bTPM\b/i,
  },
  { meaning: "outage", statuses: [500], says: /out of memory/i },
  {
    meaning: "botched",
    statuses: REFUSALS,
    says: anyOf(
      /\b(tool_use_failed|output_parse_failed|json_validate_failed|malformed_function_call|failed_generation)\b/,
      /failed to call a function|tool call validation failed|(error parsing|failed to parse) (the )?tool.?call/,
      /model (produced|generated) (an )?invalid/,
    ),
  },
  // Gateways add "try again later" to any error, so it counts only after the causes that are named outright.
  { meaning: "overflow", statuses: [400, 422], says: WINDOW_PASSED },
  { meaning: "filtered", says: /\b(content_filter|content_policy|invalid_prompt)/i },
  { meaning: "throttled", statuses: REFUSALS, says: /please wait|\b(try again|retry) (later|shortly|in \d|after \d)/i },
  {
    meaning: "overflow",
    statuses: REFUSALS,
    says: anyOf(
      WINDOW_PASSED,
      /too many (input )?tokens|maximum (prompt|model|input|sequence) length|exceeded model token limit/,
      /(token count|input length|(prompt|input) token).{0,40} exceed|reduce the length of (the |your )?(messages|prompt|input)/,
      /tokens.{0,24} must be <=|must have less than \d+ tokens|\]\.(content|output)\W+string too long/,
      /range of input length|prompt exceeds|too many total text bytes/,
    ),
  },
  { meaning: "refused", statuses: [400, 422] },
  { meaning: "outage", statuses: [408, 409, 425] },
];

export type Quirk =
  | "responsesOnly"
  | "noStreamOptions"
  | "noMaxTokens"
  | "noEncryptedReasoning"
  | "noCacheControl"
  | "noSchemaWithTools"
  | "refusedSchema"
  | "refusedToolChoice"
  | "shortDescriptions"
  | "needsTools"
  | "noTools"
  | "noSystemRole"
  | "alternatingRoles"
  | "needsThinkingFirst"
  | "needsReasoningField"
  | "needsCallSignature"
  | "noReasoningFields"
  | "noNullContent"
  | "reusesCallIds"
  | "refusedImages"
  | "refusedReasoning";

/** The quirks that a request is written for, each with the refusal that showed it. */
export type Quirks = ReadonlyMap<Quirk, string>;

export interface QuirkFacts {
  /** The words of the refusal. A quirk without them is never learned. */
  says?: RegExp;
  /** Whether the quirk is also tried for a 400 or 422 in any other words, after those that the words suggest. */
  isLastResort?: true;
  /** What it is remembered for, once avoiding it has worked. By default, that is every request to the model. */
  holdsFor?: "schema" | "messages" | "request";
  /** Changes the request. A quirk without this is avoided by the API's `Protocol`. */
  adapt?(request: ModelRequest, refusal: string): ModelRequest;
  /** What the answer lacks if the request had to be changed in this way. */
  gap?: string;
  /** Is added to the error if the request fails all the same. */
  advice?: string;
}

function near(first: RegExp, second: RegExp): RegExp {
  return new RegExp(`(${first.source}).{0,160}(${second.source})|(${second.source}).{0,160}(${first.source})`, "is");
}

/** What a server may refuse, in the order in which the quirks are tried and applied. */
export const QUIRKS: Record<Quirk, QuirkFacts> = {
  // Azure and OpenAI, for newer models with tools.
  responsesOnly: {
    says: /\b(use|only|requires?|via|through|try|switch|instead)\b.{0,60}(\/responses\b|responses.? (api|endpoint))/is,
    advice: 'This model needs the Responses API: set "api: responses" for it.',
  },
  noStreamOptions: { says: /stream_options|include_usage/ },
  noMaxTokens: { says: /max_tokens.*max_completion_tokens/s },
  noEncryptedReasoning: { says: /encrypted.content.{0,20} not supported|['"`]include['"`]/i },
  noCacheControl: { says: /cache_control/ },
  // Servers that enforce a schema by a grammar can then write no call.
  noSchemaWithTools: { adapt: workaround.withoutSchemaBesideTools },
  refusedSchema: {
    says: /response_format|json.?schema|(text|output_config)\.format|output.format|\bgrammar|schema.{0,40}(complex|compil)/i,
    holdsFor: "schema",
    adapt: (request) => ({ ...request, responseSchema: undefined }),
  },
  refusedToolChoice: {
    says: /tool_choice/,
    holdsFor: "request",
    adapt: (request) => ({ ...request, toolChoice: undefined }),
  },
  // Azure and older OpenAI models.
  shortDescriptions: {
    says: near(
      /description/,
      /too.long|max(imum)?.?length|at most|exceed|longer than|\d characters|length.{0,30}(less|<=)/,
    ),
    adapt: workaround.withShortDescriptions,
  },
  // Bedrock, for a thread that holds calls.
  needsTools: {
    says: /must define .?tools|toolConfig.{0,20} must be defined|without .?tools=/i,
    adapt: workaround.withSomeTool,
  },
  // Ollama, vLLM and llama.cpp, for a model or a server that cannot call tools.
  noTools: {
    says: /does not support tools|enable-auto-tool-choice|tools.{0,20}requires --jinja/i,
    adapt: workaround.withoutLoneReader,
  },
  // Gemma's template.
  noSystemRole: {
    says: /system (role|messages?|prompts?) (is |are )?not (supported|allowed)|does not support .?system|developer instruction is not enabled/i,
    adapt: workaround.withoutSystemRole,
  },
  // The templates of Mistral, Gemma, Llama 2 and Qwen.
  alternatingRoles: {
    says: anyOf(
      /\balternat(e|ing)\b|role .?\w+.? after role|(successive|consecutive) .{0,30}(messages|roles|turns)|take turns/,
      /system message.{0,20} (beginning|first|start)|(template|jinja).{0,200}\broles?\b/,
    ),
    isLastResort: true,
    adapt: workaround.withAlternatingRoles,
  },
  // Anthropic with a thinking budget, when it takes over a turn in which another model has made calls.
  needsThinkingFirst: { says: /must start with a thinking block|expected .?thinking/i, holdsFor: "request" },
  // DeepSeek and Kimi, also for a message that had no reasoning.
  needsReasoningField: { says: near(/reasoning_content/, /missing|must be passed|required/) },
  // Gemini, for the calls of another model.
  needsCallSignature: { says: near(/thought.?signature/, /missing|required/) },
  // Groq, Mistral and Cerebras refuse fields that they do not know, and at times their own.
  noReasoningFields: {
    says: anyOf(
      /^(?!.*(signature|encrypted)).*\b(reasoning_content|reasoning_details|thinking_blocks|extra_content)\b/,
      near(
        /\breasoning\b/,
        /unsupported|not (permitted|allowed|supported)|unknown|unrecogni[sz]ed|unexpected|extra_forbidden/,
      ),
    ),
    adapt: workaround.withoutReasoning,
  },
  noNullContent: {
    says: anyOf(near(/\bcontent\b/, /\b(null|none|nil|string|required|missing|type|must|invalid)\b/), /NoneType/),
  },
  reusesCallIds: { says: near(/\bids?\b|_id\b/, /unique|duplicate/) },
  // Signed or encrypted reasoning is void after a change of key, of region, or of the messages before it.
  refusedReasoning: {
    says: /signature|encrypted.content|thinking.{0,3} block|item.{0,40}\brs_/i,
    isLastResort: true,
    holdsFor: "messages",
    adapt: workaround.withoutReasoning,
  },
  // A server that takes no images may only say that it expected a string.
  refusedImages: {
    says: /\bimage(s|_url|_dimensions\w*)?\b|media_processing_failed|multimodal/i,
    isLastResort: true,
    holdsFor: "messages",
    adapt: workaround.withoutImages,
    gap: "The model's server refused an image, so the model saw no images of this thread.",
  },
};

/** The fields of a Chat Completions message that DeepSeek, vLLM, OpenRouter, LiteLLM and Gemini want back. */
export const REASONING_FIELDS = [
  "reasoning_content",
  "reasoning",
  "reasoning_details",
  "thinking_blocks",
  "extra_content",
] as const;

/** What Gemini documents as the signature of a call that it did not make. */
export const FOREIGN_CALL_SIGNATURE = { google: { thought_signature: "skip_thought_signature_validator" } };

/** The tags around reasoning that a server leaves in the text, each with its closing tag. */
export const REASONING_TAGS: ReadonlyMap<string, string> = new Map([
  ["<think>", "</think>"],
  ["<thinking>", "</thinking>"],
  ["<thought>", "</thought>"],
  ["<reasoning>", "</reasoning>"],
  ["<seed:think>", "</seed:think>"],
  ["[THINK]", "[/THINK]"],
  ["◁think▷", "◁/think▷"],
  ["<|channel>thought", "<channel|>"],
  ["<|channel|>analysis<|message|>", "<|channel|>final<|message|>"],
]);

/** What begins a call that a server has left in the text, in the formats of Qwen, Llama, Mistral, DeepSeek and others. */
export const CALL_MARKUP: RegExp = anyOf(
  /<(\w+:)?(tool_?calls?|function_?calls?|tool_use|tool_code)[>\s]|<function(=|\s+name)|<invoke\s+name/,
  /\[TOOL_(CALLS|REQUEST)\]|<\|(python_tag|tool_call|function_call|action_start)|<｜(tool▁call|DSML)|\bto=functions\.[\w-]+(?![\w-]|\.\w)/,
);
