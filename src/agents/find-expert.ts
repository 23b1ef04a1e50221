import { admits, type RunContext } from "../core/context.ts";
import { GRAPHS } from "../core/ports.ts";
import { modelSettingsFromEnv } from "../models/settings.ts";
import type { AgentFlow, ExpertRef } from "./agent-flow.ts";
import { ExpertSet } from "./expert-set.ts";

let standalone: ExpertSet<AgentFlow> | undefined;

/** Returns the run's experts. A graph that is invoked on its own gets a set whose settings come from the environment. */
export function expertsOf(ctx: RunContext): ExpertSet<AgentFlow> {
  const { experts } = GRAPHS.of(ctx);
  if (experts instanceof ExpertSet) return experts;
  standalone ??= new ExpertSet(modelSettingsFromEnv(process.env));
  return standalone;
}

/** Returns the expert if this caller may use it. If it is not loaded, this reports a gap that says it cannot do `job`. */
export function usableExpert(ref: ExpertRef, job: "be asked" | "take over", ctx: RunContext): AgentFlow | undefined {
  const expert = expertsOf(ctx).lookUp(ref);
  if (expert) return admits(expert, ctx) ? expert : undefined;
  ctx.reportGap({ kind: "expert_missing", reason: `the expert "${ref}" is not loaded, so it cannot ${job}` });
}
