import type { Interrupt } from "../core/events.ts";
import { asObject, asObjects } from "../models/fields.ts";
import { argumentsFor, parametersOf } from "../models/offline/commands.ts";
import { QUOTED_ARGUMENT_CHARS } from "../tools/approval.ts";
import type { JsonObject } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import { compileSchema, type JsonSchema } from "../util/schema.ts";
import { ask, discardTypedAhead } from "./prompt.ts";
import { aside, type Output, oneLine } from "./terminal.ts";

export const YES: RegExp = /^(y|yes|true)$/i;
const NO = /^(n|no|false)$/i;

export function showQuestion(question: Interrupt, output: Output = aside): void {
  const { text, toolCall, role, approval, approvedBy } = question;
  output.line(["yellow", "? "], ["bold", text.replaceAll("\n", "\n  ")]);
  // An approval's text abridges long arguments, and a person must see all that they approve.
  if (toolCall && encodeJson(toolCall.arguments).length > QUOTED_ARGUMENT_CHARS) output.json(toolCall.arguments);
  const background = { Tool: approval?.description, Request: approval?.request, Expert: approval?.explanation };
  for (const [label, words] of Object.entries(background))
    if (words) output.line(["dim", `  ${label}: `], oneLine(words));
  if (role) output.line(["dim", `  Only someone with the role "${role}" may answer.`]);
  if (approval?.selfApproval === false) output.line(["dim", "  Whoever asked for it may not approve it."]);
  if (approvedBy) output.line(["dim", `  ${progressOf(question)}`]);
}

/** How far an approval has come that needs several people. */
export function progressOf({ approval, approvedBy = [] }: Interrupt): string {
  const who = approvedBy.length > 0 ? ` (${approvedBy.join(", ")})` : "";
  return `Approved by ${approvedBy.length} of ${approval?.approvers ?? 1}${who}.`;
}

/** Puts a question to the person at the terminal, until the answer fits its schema. Throws `Dismissed`. */
export async function answerTo(question: Interrupt): Promise<unknown> {
  await discardTypedAhead();
  showQuestion(question);
  const { schema } = question;
  if (question.toolCall) return approval();
  if (Object.keys(asObject(schema.properties)).length === 0) return field("Answer", schema, true);
  for (;;) {
    const answer = await form(schema);
    if (fits(schema, answer)) return answer;
  }
}

async function approval(): Promise<JsonObject> {
  const text = await ask(["  Approve? ", ["dim", "[y/N, or say why not] "]]);
  if (YES.test(text)) return { approved: true };
  return text === "" || NO.test(text) ? { approved: false } : { approved: false, reason: text };
}

async function form(schema: JsonSchema): Promise<JsonObject> {
  const names = Object.keys(asObject(schema.properties));
  // A form from an MCP server is either filled in, or declined through its last field.
  const [filled = schema, declined] = asObjects(schema.anyOf);
  const decline = declined && names.findLast((name) => /^_?decline$/.test(name));
  if (decline && NO.test(await ask(["  Answer it? ", ["dim", "[Y/n] "]]))) return { [decline]: true };

  // Repaired, so that each field's schema stands alone.
  const { properties } = parametersOf({ name: "", description: "", parameters: { ...schema, anyOf: undefined } });
  const required = [schema.required, decline && filled.required].flat();
  const answers: [string, unknown][] = [];
  for (const [name, property] of properties) {
    if (name !== decline) answers.push([name, await field(name, property, required.includes(name))]);
  }
  return Object.fromEntries(answers.filter(([, value]) => value !== undefined));
}

/** One value that fits `schema`. Nothing, if it may be left out and was. */
async function field(name: string, schema: JsonSchema, isRequired: boolean): Promise<unknown> {
  const isYesOrNo = [schema, ...asObjects(schema.anyOf)].some(({ type }) => type === "boolean");
  const otherwise = "default" in schema ? `, default ${encodeJson(schema.default)}` : isRequired ? "" : ", optional";
  const hint = oneLine(`${isYesOrNo ? "y/n" : kindOf(schema)}${otherwise}`);
  const holder = { name, description: "", parameters: { type: "object", properties: { value: schema } } };
  if (typeof schema.description === "string") aside.line(["dim", `  ${oneLine(schema.description)}`]);
  for (;;) {
    const text = await ask([`  ${oneLine(name)} `, ["dim", `[${hint}] `]]);
    if (!text && ("default" in schema || !isRequired)) return schema.default;
    if (isYesOrNo && (YES.test(text) || NO.test(text))) return YES.test(text);
    const { value } = argumentsFor(holder, [["value", text]]);
    if (text && fits(schema, value)) return value;
  }
}

/** What a value must be, in a few words. */
export function kindOf(schema: JsonSchema): string {
  const choices = asObjects(schema.oneOf ?? schema.anyOf).map(kindOf);
  if (choices.length > 0) return choices.join("|");
  if (schema.type === "array") return `list of ${kindOf(asObject(schema.items))}`;
  return [schema.enum ?? schema.const ?? schema.type ?? "JSON"].flat().join("|");
}

/** Says why, if it does not. */
function fits(schema: JsonSchema, value: unknown): boolean {
  const checked = compileSchema(schema).check(value);
  if (!checked.ok) aside.line(["red", `  That does not fit: ${checked.problem}`]);
  return checked.ok;
}
