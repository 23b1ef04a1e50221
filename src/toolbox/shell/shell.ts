import { delimiter, isAbsolute } from "node:path";
import { z } from "zod";
import type { RunContext } from "../../core/context.ts";
import { BelayError } from "../../core/errors.ts";
import { toolResult } from "../../tools/define-tool.ts";
import { Deadline } from "../../util/abort.ts";
import { restricting } from "../../util/restricting.ts";
import { Workspace, workspaceOptions } from "../files/workspace.ts";
import { durationMs, type ProjectSettings, projectPath, variable, word } from "../options.ts";
import { ANY, allowList, denyList, Policy } from "./policy.ts";
import { describeOutput, type Output, Process } from "./process.ts";
import { findSandbox, type Sandbox, SH } from "./sandbox.ts";
import { parseScript, type Step, writeScript } from "./script.ts";

/** What governs every command, whether a model wrote it or an author did. */
export const policyOptions = workspaceOptions.extend({
  allow: restricting(allowList).default([ANY]).describe("Programs, each perhaps with its first arguments."),
  deny: restricting(denyList).default([]).describe("Programs, each perhaps with arguments that it may not be given."),
  env: z.record(word, z.string()).default({}).describe("The variables that a command gets, besides PATH and HOME."),
  timeoutMs: durationMs.optional().describe("Default: AGENT_SHELL_TIMEOUT, or 30 s."),
  maxOutputBytes: z.int().min(1).optional().describe("Default: AGENT_SHELL_MAX_OUTPUT, or 100 KB."),
  sandbox: restricting(z.enum(["auto", "required", "off"]))
    .default("auto")
    .describe("auto uses bubblewrap where it works."),
  network: z.boolean().default(false).describe("Lets a sandboxed command use the network."),
  mounts: z.array(word).default([]).describe("Further paths that a sandboxed command may read."),
});

type PolicyOptions = z.output<typeof policyOptions>;

export interface Finished extends Output {
  exitCode: number;
}

/** A command line, or steps whose words are settled. */
type Script = string | readonly Step[];

const INHERITED = ["LANG", "LC_ALL", "TZ"];
const MS_IN = { "": 1000, ms: 1, s: 1000, m: 60_000 };
const BYTES_IN = { "": 1, b: 1, kb: 1024, mb: 1024 * 1024 };

/** Runs commands in the tenant's workspace, under one policy. */
export class Shell {
  readonly policy: Policy;
  readonly timeoutMs: number;
  readonly maxBytes: number;
  readonly #workspace: Workspace;
  readonly #ownPath: string[];
  readonly #path: string[];
  #hasWarned = false;

  constructor(
    private readonly settings: ProjectSettings,
    private readonly options: PolicyOptions,
  ) {
    this.#ownPath = foldersOf(variable(settings, "PATH") ?? process.env.PATH ?? "/usr/bin:/bin");
    this.#path = options.env.PATH ? foldersOf(options.env.PATH) : this.#ownPath;
    this.#workspace = new Workspace(settings, options);
    this.policy = new Policy(options, this.#path);
    this.timeoutMs = options.timeoutMs ?? quantity(settings, "AGENT_SHELL_TIMEOUT", MS_IN) ?? 30_000;
    this.maxBytes = options.maxOutputBytes ?? quantity(settings, "AGENT_SHELL_MAX_OUTPUT", BYTES_IN) ?? 100 * 1024;
  }

  /** Throws, with nothing run, if the policy refuses any part of `script`. `cwd` is from the top of the workspace. */
  async start(script: Script, ctx: RunContext, cwd = "."): Promise<Process> {
    const { settings, options, policy } = this;
    const stepsOf = (given: Script): readonly Step[] => (typeof given === "string" ? parseScript(given) : given);
    const text =
      typeof script === "string" && policy.isOpen ? script : writeScript(await policy.admit(stepsOf(script)));
    if (text.includes("\0")) throw new Error("a command cannot hold a NUL character");

    const folder = await this.#workspace.of(ctx);
    if (!(await folder.stat(cwd)).isDirectory()) throw new Error(`"${cwd}" is not a folder`);
    const place = await folder.locate(cwd);
    const prefix = await (await this.#sandbox(ctx))?.({
      workspace: folder.root,
      cwd: place,
      path: this.#path,
      mounts: options.mounts.map((mount) => projectPath(settings, mount)),
      hidden: [projectPath(settings, "."), this.#workspace.root],
      blocked: await policy.deniedFiles(),
      network: options.network,
    });
    const inherited = INHERITED.map((name) => [name, variable(settings, name)]).filter(([, value]) => value);
    const env = {
      ...Object.fromEntries(inherited),
      HOME: folder.root,
      ...options.env,
      PATH: this.#path.join(delimiter),
    };
    ctx.signal.throwIfAborted();
    return Process.start([...(prefix ?? []), SH, "-c", text], { cwd: place, env, maxBytes: this.maxBytes });
  }

  /** Waits for the end. A command that is stopped at the time-out may have done part of its work, and the error says so. */
  async run(script: Script, ctx: RunContext, cwd?: string): Promise<Finished> {
    const started = await this.start(script, ctx, cwd);
    const deadline = new Deadline(this.timeoutMs, () => this.late(), ctx.signal);
    const { exitCode, stopped } = await started.endOrStop(deadline.signal).finally(() => deadline.release());
    const output = started.takeOutput();
    ctx.signal.throwIfAborted();
    if (stopped) throw this.late(describeOutput(output));
    return { exitCode, ...output };
  }

  /** The error for work that ran out of time. */
  late(output = ""): BelayError {
    const soFar = output && `. Its output until then:\n${output}`;
    return new BelayError("tool_may_have_run", `it timed out, and was stopped after ${this.timeoutMs} ms${soFar}`);
  }

  async #sandbox({ log }: RunContext): Promise<Sandbox | undefined> {
    if (this.options.sandbox === "off") return undefined;
    const found = await findSandbox(this.#ownPath);
    if (typeof found !== "string") return found;
    if (this.options.sandbox === "required") throw new BelayError("tool_not_run", `it needs a sandbox, and ${found}`);
    if (!this.#hasWarned) log.warn({}, `shell commands run without a sandbox, since ${found}`);
    this.#hasWarned = true;
    return undefined;
  }
}

/** A tool's result for a command that ended by itself. Any exit code but 0 is an `error`. */
export function resultOf(finished: Finished): unknown {
  const isError = finished.exitCode !== 0;
  const text = [isError && `Exit code ${finished.exitCode}.`, describeOutput(finished)].filter(Boolean).join("\n");
  return toolResult({ text, data: finished, isError });
}

/** A relative folder would be one of the workspace, where a model can put programs. */
function foldersOf(path: string): string[] {
  return path.split(delimiter).filter((folder) => isAbsolute(folder));
}

function quantity(settings: ProjectSettings, name: string, units: Record<string, number>): number | undefined {
  const text = variable(settings, name);
  if (text === undefined) return undefined;
  const [, digits, unit = ""] = /^(\d+(?:\.\d+)?) ?([a-z]*)$/.exec(text.toLowerCase()) ?? [];
  const amount = Math.round(Number(digits) * Number(units[unit]));
  if (amount >= 1) return amount;
  const known = Object.keys(units).filter(Boolean).join(", ");
  throw new BelayError("invalid_config", `${name} must be a number above 0, perhaps with one of the units ${known}`);
}
