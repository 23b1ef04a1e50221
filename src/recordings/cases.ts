import { readdir, stat } from "node:fs/promises";
import { dirname, isAbsolute, join, parse, resolve } from "node:path";
import picomatch from "picomatch";
import { z } from "zod";
import { readDocument } from "../config/document.ts";
import { ConfigError, failAt, type Locator, type Path } from "../config/problem.ts";
import { validate } from "../config/validate.ts";
import { LOCAL_IDENTITY } from "../core/context.ts";
import { BelayError, coded, messageOf } from "../core/errors.ts";
import { TOOL_NAME } from "../core/tool.ts";
import { isObject } from "../util/json.ts";
import { encodeJson } from "../util/json-text.ts";
import { didYouMean, isSlipOf } from "../util/suggest.ts";
import { callPatternSchema } from "./call-pattern.ts";
import { RECORDING_FORMAT } from "./format.ts";
import { readRecording } from "./read-recording.ts";
import { REPLAY_USER, type Script, type ScriptedCall, type ScriptedRun, scriptOf } from "./script.ts";

const text = z.string().regex(/\S/, "is empty");
const object = z.record(z.string(), z.unknown());
const list = <T extends z.ZodType>(item: T): z.ZodOptional<z.ZodArray<T>> =>
  z.array(item).min(1, "is empty, so it checks nothing").optional();

const expectationsSchema = z.strictObject({
  calls: list(callPatternSchema),
  neverCalls: list(callPatternSchema),
  answerIncludes: list(text),
  maxSteps: z.int().min(1).optional(),
  judge: text.optional(),
});

const madeUpToolSchema = z.strictObject({
  result: z.unknown().optional(),
  results: list(z.unknown()),
  error: text.optional(),
  description: text.optional(),
  parameters: object.optional(),
  readOnly: z.boolean().optional(),
  approved: z.boolean().optional(),
});

const caseSchema = z.strictObject({
  name: text.optional(),
  recording: text.optional(),
  expert: text.optional(),
  message: text.optional(),
  context: object.optional(),
  tools: z.record(z.string().regex(TOOL_NAME, "is not a tool's name, such as system__disks"), z.unknown()).optional(),
  mayDiverge: z.boolean().default(false),
  matchLoosely: z.array(text).optional(),
  expect: expectationsSchema.nullish(),
});

export type Expectations = z.infer<typeof expectationsSchema>;
/** A case as it is written in a file. */
export type EvalCase = z.input<typeof caseSchema>;

export interface Case {
  name: string;
  file?: string;
  /** A recording is read anew for this, so that the recordings of a large folder are not all in memory at once. */
  script(): Promise<Script>;
  mayDiverge: boolean;
  expect: Expectations;
  locate: Locator;
}

const ANSWERS = ["result", "results", "error"];
const isCaseFile = picomatch("**/*.{yaml,yml}", { nocase: true, windows: true });

/** Reads every case, so that a mistake in any of them shows before a model is asked. */
export async function readCases(sources: readonly (string | EvalCase)[]): Promise<Case[]> {
  if (sources.length === 0) throw new BelayError("invalid_request", "no case was given");
  const cases: Case[] = [];
  for (const source of sources) {
    if (typeof source !== "string") cases.push(await caseOf(source, () => ({ file: "the case" })));
    else for (const file of await filesAt(source)) cases.push(await readCase(file));
  }
  return cases;
}

async function filesAt(path: string): Promise<string[]> {
  const found = await stat(path).catch((cause: unknown) => {
    throw new BelayError("not_found", `${path} cannot be read: ${messageOf(cause)}`, { cause });
  });
  if (!found.isDirectory()) return [path];
  const names = (await readdir(path, { recursive: true })).filter((name) => isCaseFile(name)).sort();
  if (names.length > 0) return names.map((name) => join(path, name));
  throw new BelayError("invalid_request", `${path} has no cases. A case is a .yaml file`);
}

async function readCase(file: string): Promise<Case> {
  const { root, warnings } = await readDocument(resolve(file), file);
  // Of two `expect` keys, only one would be checked.
  const duplicates = warnings.filter(({ code }) => code === "duplicate");
  if (duplicates.length > 0) throw new ConfigError(duplicates);
  if (isObject(root.value) && root.value.format === RECORDING_FORMAT)
    failAt(
      { file },
      "invalid_value",
      'is a recording. Name it under "recording" in a case, which says what to "expect"',
    );
  return caseOf(root.value, root.locate, file);
}

async function caseOf(value: unknown, locate: Locator, file?: string): Promise<Case> {
  const written = validate(caseSchema, value, { locate });
  const { recording, expert, message, mayDiverge, matchLoosely } = written;
  const expect = written.expect ?? {};
  if (Object.values(expect).every((each) => each === undefined)) {
    const keys = Object.keys(expectationsSchema.shape).join(", ");
    failAt(
      locate(["expect"]),
      "invalid_value",
      `the case expects nothing, so it cannot fail. Under "expect", give one of ${keys}`,
    );
  }
  const common = { name: written.name ?? (file ? parse(file).name : "case"), file, mayDiverge, expect, locate };
  if (recording === undefined) {
    if (expert === undefined || message === undefined)
      failAt(locate([]), "invalid_value", 'a case needs a "recording", or else an "expert" and a "message"');
    const script = madeUpScript({ ...written, expert, message }, locate);
    return { ...common, script: async () => script };
  }

  const extra = (["expert", "message", "context", "tools"] as const).find((key) => written[key] !== undefined);
  if (extra) failAt(locate([extra]), "invalid_value", `${extra} cannot go with "recording", which has its own`);
  const path = isAbsolute(recording) ? recording : join(dirname(file ?? "."), recording);
  const script = async (): Promise<Script> => ({ ...scriptOf(await readRecording(path)), matchLoosely });
  const { turns } = await script().catch((error: unknown) =>
    failAt(locate(["recording"]), "unreadable", coded(error, "invalid_request", path).message),
  );
  if (!turns.some(({ type }) => type === "run"))
    failAt(locate(["recording"]), "invalid_value", `${path} has no run, so there is nothing to check`);
  return { ...common, script };
}

function madeUpScript(
  { expert, message, context, tools = {} }: z.output<typeof caseSchema> & { expert: string; message: string },
  locate: Locator,
): Script {
  const { tenant, user, roles } = LOCAL_IDENTITY;
  const request = { expert, user, roles, context, messages: [{ role: "user", content: message } as const] };
  const run: ScriptedRun = { type: "run", ...request, tools: new Map(), gaps: [], calls: [], questions: [] };
  for (const [name, given] of Object.entries(tools)) {
    const tool = madeUpTool(given, locate, ["tools", name]);
    // A read asks for no approval, so a tool that has an answer to one is a write.
    const { description = name, parameters = { type: "object" }, readOnly = tool.approved === undefined } = tool;
    run.tools.set(name, { name, description, parameters, readOnly, approval: readOnly ? "never" : "always" });
    run.calls.push(...madeUpCalls(name, tool));
  }
  return { tenant, turns: [run] };
}

/** `given` is either the tool's result or a map of its settings, and a misspelt setting must not pass for a result. */
function madeUpTool(given: unknown, locate: Locator, path: Path): z.output<typeof madeUpToolSchema> {
  const keys = isObject(given) ? Object.keys(given) : [];
  const settings = Object.keys(madeUpToolSchema.shape);
  const isMisspelt = keys.length > 0 && keys.every((key) => settings.some((setting) => isSlipOf(key, setting)));
  if (!isMisspelt && !keys.some((key) => settings.includes(key) || isSlipOf(key, "approved"))) return { result: given };

  const refuse = (problem: string): never => failAt(locate(path), "invalid_value", `${path.join(".")} ${problem}`);
  const asResult = 'If the whole map is what the tool returns, put it under "result"';
  const unknown = keys.find((key) => !settings.includes(key));
  if (unknown !== undefined)
    refuse(`has the unknown key "${unknown}"${didYouMean(unknown, settings) || "."} ${asResult}`);
  const tool = validate(madeUpToolSchema, given, { locate, path });
  const forms = ANSWERS.filter((key) => keys.includes(key));
  if (forms.length > 1) refuse(`has ${forms.join(" and ")}; keep one`);
  if (forms.length === 0 && tool.approved !== false) refuse(`needs "result", "results" or "error". ${asResult}`);
  return tool;
}

function madeUpCalls(name: string, tool: z.output<typeof madeUpToolSchema>): ScriptedCall[] {
  const { error, result = error, results = [result], approved = true } = tool;
  const approval = approved ? undefined : { text: "", answers: [{ answer: { approved }, by: REPLAY_USER }] };
  const outcome = !approved ? "denied" : error === undefined ? "ok" : "error";
  return results.map((data, index) => ({
    id: `${name}/${index}`,
    name,
    result: typeof data === "string" ? { outcome, text: data } : { outcome, text: encodeJson(data) ?? "", data },
    approval,
    isMadeUp: true,
    repeats: index === results.length - 1,
  }));
}
