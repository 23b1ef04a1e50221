import type { z } from "zod";
import type { ExpertGraph } from "../agent-flow.ts";
import { Pattern, patternOptions } from "./pattern.ts";

/** Reasons and calls tools in turn, as any expert does, but after `maxToolRounds` it answers with what it has. */
export abstract class ReactExpert extends Pattern {
  pattern: z.input<typeof patternOptions> = {};

  override build(): ExpertGraph {
    return this.toolLoop(this.readPattern(patternOptions));
  }
}
