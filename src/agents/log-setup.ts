import type { RunContext } from "../core/context.ts";
import type { Model } from "../core/model.ts";
import { REQUESTS } from "../core/ports.ts";
import type { OfferedTool, Setup } from "../core/requests.ts";
import type { Tool } from "../core/tool.ts";
import { fingerprint } from "../util/json.ts";

/** A tool is described and hashed only once, however many steps offer it. */
const described = new WeakMap<Tool, { offered: OfferedTool; hash: string }>();

/** The latest setup of each model, which most steps repeat. */
const latest = new WeakMap<Model, { tools: readonly Tool[]; setup: Setup }>();

/** Logs the prompt and the tools of this step, unless they are those of the expert's last step in the thread. */
export function logSetup(model: Model, prompt: string, tools: readonly Tool[], ctx: RunContext): void {
  const known = latest.get(model);
  const isSame =
    known?.setup.expert === ctx.expert &&
    known.setup.prompt === prompt &&
    known.tools.length === tools.length &&
    known.tools.every((tool, at) => tool === tools[at]);
  const setup = isSame ? known.setup : setupOf(ctx.expert, prompt, tools);
  if (!isSame) latest.set(model, { tools, setup });
  REQUESTS.of(ctx).logSetup(setup);
}

function setupOf(expert: string, prompt: string, tools: readonly Tool[]): Setup {
  const all = tools.map(describe);
  return {
    type: "setup",
    expert,
    promptHash: fingerprint(prompt),
    toolsHash: fingerprint(all.map(({ hash }) => hash).join()),
    prompt,
    tools: all.map(({ offered }, at) =>
      offered.serverInstructions && offered.server === tools[at - 1]?.server
        ? { ...offered, serverInstructions: undefined }
        : offered,
    ),
  };
}

function describe(tool: Tool): { offered: OfferedTool; hash: string } {
  const known = described.get(tool);
  if (known) return known;
  const { name, description, parameters, readOnly, server, remoteName, serverInstructions, staysInRun } = tool;
  const approval = tool.asksApproval ?? (tool.approval ? "sometimes" : "never");
  const offered = {
    name,
    description,
    parameters,
    readOnly,
    approval,
    server,
    remoteName,
    serverInstructions,
    staysInRun,
  };
  const made = { offered, hash: fingerprint(offered) };
  described.set(tool, made);
  return made;
}
