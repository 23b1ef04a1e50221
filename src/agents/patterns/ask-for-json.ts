import type { RunContext } from "../../core/context.ts";
import { messageOf } from "../../core/errors.ts";
import type { AssistantMessage } from "../../core/message.ts";
import type { ModelCall } from "../../core/middleware.ts";
import { MAX_DEPTH, nestsDeeperThan } from "../../util/json.ts";
import { decodeJson } from "../../util/json-text.ts";
import type { Checked, CompiledSchema } from "../../util/schema.ts";
import { callModel } from "../call-model.ts";
import { withInstruction } from "./run-member.ts";

/** The value, or what was still wrong with it. If the model wants to call tools first, `toolRequest` is its message. */
export type JsonAnswer<T> = Checked<T> | { ok: false; problem: string; toolRequest: AssistantMessage };

/**
 * Asks for a value that fits `schema`. An answer that does not is sent back with what is wrong, up to `maxRepairs`
 * times. Neither the user nor the thread sees those answers.
 */
export async function askForJson<T>(
  first: ModelCall,
  { schema, maxRepairs }: { schema: CompiledSchema<T>; maxRepairs: number },
  ctx: RunContext,
): Promise<JsonAnswer<T>> {
  if (first.model.name === "offline") {
    return {
      ok: false,
      problem: "offline mode cannot write JSON; set OPENAI_API_KEY, ANTHROPIC_API_KEY or OPENAI_BASE_URL for a model",
    };
  }
  let call = first;
  for (let repairs = 0; ; repairs++) {
    const message = await callModel({ ...call, responseSchema: schema.json, silent: true }, ctx);
    if (message.toolCalls?.length && call.toolChoice !== "none") {
      return { ok: false, problem: "the model called tools", toolRequest: message };
    }
    const answer = valueIn(message.content, schema);
    if (answer.ok || repairs === maxRepairs) return answer;
    const complaint = `That answer cannot be used: ${answer.problem}. Give the corrected JSON, and nothing else.`;
    const refused: AssistantMessage = { role: "assistant", content: message.content || "(nothing)" };
    call = { ...call, messages: withInstruction([...call.messages, refused], complaint), toolChoice: "none" };
  }
}

/** Finds JSON in a code fence or amid prose. It repairs nothing, because a guess would pass for the model's answer. */
function valueIn<T>(text: string, schema: CompiledSchema<T>): Checked<T> {
  const fenced = text.split("```").findLast((_part, index) => index % 2 === 1);
  const [open, close] = schema.json.type === "array" ? ["[", "]"] : ["{", "}"];
  const bracketed = text.slice(text.indexOf(open), text.lastIndexOf(close) + 1);
  const readings = [text, fenced?.replace(/^json\w?/i, ""), bracketed].flatMap((part) => (part ? [parse(part)] : []));
  const json = readings.find(({ ok }) => ok) ?? readings.at(-1) ?? { ok: false, problem: "it is empty" };
  return json.ok ? schema.check(json.value) : json;
}

function parse(text: string): Checked {
  try {
    const value = decodeJson(text);
    if (nestsDeeperThan(value, MAX_DEPTH)) return { ok: false, problem: `it nests more than ${MAX_DEPTH} levels deep` };
    return { ok: true, value };
  } catch (error) {
    return { ok: false, problem: `it is not JSON (${messageOf(error)})` };
  }
}
