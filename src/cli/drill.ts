import { loadProject } from "../config/project.ts";
import { admits } from "../core/context.ts";
import { BelayError } from "../core/errors.ts";
import { Drill, type Finding } from "../drill/drill.ts";
import type { JsonObject } from "../util/json.ts";
import { faultPrinter } from "./fault-printer.ts";
import { type InspectFlags, identityOf, scratchHost } from "./inspect.ts";
import { oneLine, out, printErrors } from "./terminal.ts";

const VERDICTS = {
  held: ["green", "held"],
  failed: ["red", "did not hold"],
  not_tried: ["yellow", "not tried"],
  not_applicable: ["dim", "does not apply"],
} as const;

type DrillFlags = InspectFlags & { tool?: string; args?: JsonObject; context?: JsonObject };

/** `belay drill`. */
export async function drill(expert: string, flags: DrillFlags): Promise<void> {
  const { dir, tool, args, context, json } = flags;
  if (args && tool === undefined) throw new BelayError("invalid_request", "--args needs --tool");
  // No model is asked, so the experts must load without a model's key.
  const env = { ...process.env, BELAY_MODEL: "offline" };
  const project = await loadProject({ dir, env });
  const drill = new Drill();
  const options = { env, logger: faultPrinter };
  const host = await scratchHost(project, options, drill.wrapTransport);
  printErrors(host.problems);
  const caller = { ...identityOf(flags), token: project.env.BELAY_API_KEY?.trim() };
  if (!admits(host.experts.served.get(expert)?.expert ?? {}, caller)) {
    throw new BelayError("forbidden", `"${expert}" is only for some callers: say whom with --tenant and --roles`);
  }

  const findings: Finding[] = [];
  for await (const finding of drill.run({ host, expert, caller, context, tool, args })) {
    if (!json) show(finding, findings.at(-1));
    findings.push(finding);
  }
  const count = (verdict: string): number => findings.filter((finding) => finding.verdict === verdict).length;
  const ok = count("held") > 0 && count("failed") === 0;
  if (json) out.json({ expert, ok, findings });
  else if (count("held") + count("failed") === 0) out.line(["red", "\nNo fault could be tried."]);
  else out.line(`\n${count("held")} held, ${count("failed")} did not hold, ${count("not_tried")} not tried.`);
  if (!ok) process.exitCode = 1;
}

function show({ server, tool, fault, verdict, detail }: Finding, previous: Finding | undefined): void {
  if (server !== previous?.server) {
    out.line(previous ? "\n" : "", ["bold", oneLine(server)], ["dim", tool ? `, calling ${tool}` : ""]);
  }
  const [style, word] = VERDICTS[verdict];
  const isOwnLine = tool !== undefined || verdict === "failed";
  out.line("  ", [style, word.padEnd(16)], isOwnLine ? `${fault}: ` : "", oneLine(detail, 400));
}
