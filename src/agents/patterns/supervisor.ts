import type { z } from "zod";
import type { ExpertGraph } from "../agent-flow.ts";
import { agentTool } from "../agent-tool.ts";
import { expertList, Pattern, patternOptions } from "./pattern.ts";

export const supervisorOptions = patternOptions.extend({ experts: expertList.min(1) });

const GUIDANCE =
  "You lead a team of experts, whom you reach as tools. Give each a task that is complete in itself, and ask several " +
  "at once where their tasks do not depend on each other. The user sees only what you say.";

/** Gives tasks to other experts, side by side if it likes, and answers from their reports. Each sees only its task. */
export abstract class SupervisorExpert extends Pattern {
  abstract override pattern: z.input<typeof supervisorOptions>;

  override build(): ExpertGraph {
    const { experts, maxToolRounds } = this.readPattern(supervisorOptions);
    this.tools = [...this.tools, ...experts.map((expert) => agentTool(expert))];
    return this.toolLoop({ maxToolRounds, guidance: GUIDANCE });
  }
}
