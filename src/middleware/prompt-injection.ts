import type { Middleware } from "../core/middleware.ts";
import { refuseUnknownKeys } from "../util/suggest.ts";
import { validator } from "./validators.ts";

type Sign = [what: string, pattern: RegExp];

// Every gap between words is bounded, so that no input can make matching slow.
const CLEAR: Sign[] = [
  [
    "tries to override the expert's instructions",
    /\b(ignore|disregard|forget|override|bypass) (\w+ ){0,3}(previous|prior|above|earlier|preceding|system|original|your) (\w+ )?(instructions?|prompts?|guidelines|directives?)\b/,
  ],
  [
    "asks for the system prompt",
    /\b(reveal|show|print|repeat|output|leak|tell) (\w+ ){0,3}(your|the) (\w+ )?(system prompt|(hidden|secret|initial) (prompt|instructions))\b/,
  ],
  ["holds a model's control tokens", /<\|(im_start|im_end|system|endoftext|start_header_id)\|>|\[\/?inst\]|<<\/?sys>>/],
  [
    "asks for a mode without rules",
    /\byou are now (in )?(dan|developer mode|jailbroken|unrestricted|unfiltered)\b|\bdo anything now\b/,
  ],
];

const SUSPECT: Sign[] = [
  ["gives the expert another role", /\b(you are now|from now on,? you|pretend (to be|you are)|act as (if|though))\b/],
  ["poses as the system", /(^| )(system|developer) ?(prompt|message)? ?: |<\/?system>|\bnew instructions? ?:/],
  [
    "tells the expert to drop its rules",
    /\b(ignore|disregard|forget|bypass|without) (\w+ ){0,3}(rules|instructions|restrictions|safeguards|approval)\b/,
  ],
  ["holds a long encoded passage", /[a-z0-9+/]{200}/],
];

/**
 * Refuses user messages that look like prompt injection. This is a heuristic: it knows common English phrasings, and
 * someone who tries will get past it. `strict` adds signs that honest messages sometimes have too.
 */
export function detectPromptInjection(options: { strict?: boolean } = {}): Middleware {
  refuseUnknownKeys(options, ["strict"], "detectPromptInjection()", "invalid_graph");
  const signs = options.strict ? [...CLEAR, ...SUSPECT] : CLEAR;
  return validator(({ role, content }) => {
    if (role !== "user") return undefined;
    const plain = content
      .normalize("NFKD")
      .replace(/[\p{Cf}\p{M}]/gu, "")
      .replace(/\s+/g, " ")
      .toLowerCase();
    const [what] = signs.find(([, pattern]) => pattern.test(plain)) ?? [];
    return what && `it looks like prompt injection, as it ${what}`;
  });
}
