import type { Interrupt } from "../core/events.ts";
import { isObject, type JsonObject } from "../core/json.ts";
import { compileSchema, type JsonSchema } from "../core/schema.ts";
import { argumentsFor, parametersOf } from "../models/offline/commands.ts";
import { ask, discardTypedAhead } from "./prompt.ts";
import { aside, oneLine } from "./terminal.ts";

const YES = /^(y|yes|true)$/i;
const NO = /^(n|no|false)$/i;

/** Shows a question. That of an approval abridges long arguments, and a person must see all that they approve. */
export function showQuestion({ text, toolCall, role }: Interrupt): void {
  aside.line(["yellow", "? "], ["bold", text.replaceAll("\n", "\n  ")]);
  if (toolCall && !text.includes(JSON.stringify(toolCall.arguments))) aside.json(toolCall.arguments);
  if (role) aside.line(["dim", `  Only someone with the role "${role}" may answer.`]);
}

/** Puts a question to the person at the terminal, until the answer fits its schema. Throws `Dismissed`. */
export async function answerTo(question: Interrupt): Promise<unknown> {
  await discardTypedAhead();
  showQuestion(question);
  const { schema } = question;
  if (question.toolCall) return approval();
  for (;;) {
    const answer = isObject(schema.properties) ? await form(schema) : await field("Answer", schema, true);
    const checked = compileSchema(schema).check(answer);
    if (checked.ok) return answer;
    aside.line(["red", `  That does not fit: ${checked.problem}`]);
  }
}

async function approval(): Promise<JsonObject> {
  const text = await ask(["  Approve? ", ["dim", "[y/N, or say why not] "]]);
  if (YES.test(text)) return { approved: true };
  return text === "" || NO.test(text) ? { approved: false } : { approved: false, reason: text };
}

async function form(parameters: JsonSchema): Promise<JsonObject> {
  const { properties, required } = parametersOf({ name: "", description: "", parameters });
  const answers: [string, unknown][] = [];
  for (const [name, schema] of properties) answers.push([name, await field(name, schema, required.includes(name))]);
  return Object.fromEntries(answers.filter(([, value]) => value !== undefined));
}

/** One value, of the type that its schema asks for. Nothing, if it may be left out and was. */
async function field(name: string, schema: JsonSchema, isRequired: boolean): Promise<unknown> {
  const isYesOrNo = [schema, ...[schema.anyOf].flat()].some((choice) => isObject(choice) && choice.type === "boolean");
  const kind = isYesOrNo ? "y/n" : [schema.enum ?? schema.type ?? "text or JSON"].flat().join(" | ");
  if (typeof schema.description === "string") aside.line(["dim", `  ${oneLine(schema.description)}`]);
  for (;;) {
    const text = await ask([`  ${oneLine(name)} `, ["dim", `[${oneLine(kind)}${isRequired ? "" : ", optional"}] `]]);
    if (isYesOrNo && (YES.test(text) || NO.test(text))) return YES.test(text);
    const parameters = { type: "object", properties: { value: schema } };
    if (text) return argumentsFor({ name, description: "", parameters }, [["value", text]]).value;
    if (!isRequired) return undefined;
    if ("default" in schema) return schema.default;
  }
}
