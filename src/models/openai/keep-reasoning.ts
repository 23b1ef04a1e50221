import type { JsonObject } from "../../util/json.ts";
import { REASONING_FIELDS } from "../differences.ts";
import { asObjects, asText } from "../fields.ts";
import type { PartialReply } from "../partial-reply.ts";

const FIELDS = new Set<string>(REASONING_FIELDS);
/** Where the blocks of OpenRouter and LiteLLM hold their text. */
const TEXT_KEYS = ["text", "summary", "thinking"];

/** Adds a chunk's reasoning to what is stored with the reply, under the name that the server gave it. */
export function keepReasoning(reply: PartialReply, delta: JsonObject): void {
  // A chunk has few fields, and mostly none of these.
  for (const field in delta) {
    if (!FIELDS.has(field)) continue;
    const more = delta[field];
    if (!more || (Array.isArray(more) && more.length === 0)) continue;
    reply.replay ??= {};
    const kept = reply.replay[field];
    if (Array.isArray(more)) reply.replay[field] = asObjects(more).reduce(addFragment, Array.isArray(kept) ? kept : []);
    else reply.replay[field] = typeof more === "string" ? asText(kept) + more : more;
    // OpenRouter ties Gemini's signature to a call by that call's id.
    reply.keepsCallIds ||= asObjects(more).some(({ id, data }) => id && data);
  }
}

/** A block streams as fragments of its text, and then its signature. The signature is valid only for the whole block. */
function addFragment(blocks: JsonObject[], fragment: JsonObject): JsonObject[] {
  const last = blocks.at(-1);
  const key = TEXT_KEYS.find((name) => typeof (last?.[name] ?? fragment[name]) === "string");
  const isNext = last?.signature && (fragment.index === undefined || (fragment.signature && key && fragment[key]));
  if (!last || !key || isNext || last.type !== fragment.type || last.index !== fragment.index) {
    blocks.push({ ...fragment });
    return blocks;
  }
  const [earlier, more] = [asText(last[key]), asText(fragment[key])];
  for (const [name, value] of Object.entries(fragment)) last[name] ||= value;
  // LiteLLM may send the whole text once more, with the signature.
  last[key] = fragment.signature && more === earlier ? earlier : earlier + more;
  return blocks;
}
