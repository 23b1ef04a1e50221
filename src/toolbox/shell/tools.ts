import { z } from "zod";
import type { Tool } from "../../core/tool.ts";
import { createTools } from "../../tools/define-tool.ts";
import { restricting } from "../../util/restricting.ts";
import { quoted } from "../../util/text.ts";
import { approvalOption, durationMs, type ProjectSettings, readOptions } from "../options.ts";
import { checkJob, startJob } from "./jobs.ts";
import { ANY, allowList } from "./policy.ts";
import { policyOptions, resultOf, Shell } from "./shell.ts";

export const shellOptions = policyOptions.extend({
  allow: restricting(allowList).describe(`Programs, each perhaps with its first arguments; or "${ANY}" for any.`),
  approval: approvalOption
    .optional()
    .describe(`Whether a person approves each command. Default: if "${ANY}" is allowed.`),
  backgroundTimeoutMs: durationMs.default(10 * 60_000),
});

const schema = z.object({
  command: z.string().min(1).max(20_000),
  cwd: z.string().max(1024).optional().describe("The folder of the workspace to run it in."),
});

/** `shell_exec`, `shell_exec_background` and `shell_job`, in the tenant's workspace. Nothing runs that `allow` does not name. */
export function shellTools(settings: ProjectSettings, options: z.input<typeof shellOptions>): Tool[] {
  const own = readOptions(shellOptions, options, "shellTools");
  const { allow, deny, backgroundTimeoutMs, approval = allow.includes(ANY) } = own;
  const shell = new Shell(settings, own);
  const rules = [
    !allow.includes(ANY) && `A command must start with one of ${quoted(allow)}.`,
    deny.length > 0 && `These are denied: ${quoted(deny)}.`,
    !shell.policy.isOpen && "Quotes, |, &&, || and ; work. Variables, wildcards, redirections and cd do not.",
  ].filter(Boolean);
  return createTools({
    shell_exec: {
      description: [`Runs a shell command in the workspace, for up to ${shell.timeoutMs / 1000} s.`, ...rules].join(
        " ",
      ),
      schema,
      approval,
      // The shell keeps the time, so that it can report the output until then.
      timeoutMs: Infinity,
      run: async ({ command, cwd }, ctx) => resultOf(await shell.run(command, ctx, cwd)),
    },
    shell_exec_background: {
      description: [`Starts a shell command that may take up to ${backgroundTimeoutMs / 1000} s.`, ...rules].join(" "),
      schema,
      approval,
      async run({ command, cwd }, ctx) {
        const id = await startJob(() => shell.start(command, ctx, cwd), backgroundTimeoutMs, ctx);
        return `Started ${id}. Call shell_job for its output.`;
      },
    },
    shell_job: {
      description: "Says how a background command stands, with its new output. It can also wait for it, or stop it.",
      schema: z.object({
        id: z.string(),
        wait_seconds: z.number().min(0).max(50).default(0).describe("How long to wait for it to end."),
        stop: z.boolean().default(false),
      }),
      safe: true,
      run: ({ id, wait_seconds, stop }, ctx) => checkJob(id, { stop, waitMs: wait_seconds * 1000 }, ctx),
    },
  });
}
