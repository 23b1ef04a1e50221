import { hasCode } from "../../core/errors.ts";
import type { Tool } from "../../core/tool.ts";
import { Failure } from "../failure.ts";
import type { McpPool } from "../pool.ts";

/** Makes a call that was refused for want of a sign-in report that as a gap, which tells the person what to do. */
export function askingForSignIn(tool: Tool, server: string, pool: McpPool): Tool {
  const call: Tool["call"] = async (args, ctx) => {
    const signIns = pool.signInsTo(server);
    const used = signIns?.idFor(ctx);
    try {
      return await tool.call(args, ctx);
    } catch (error) {
      if (!signIns || !hasCode(error, "tool_not_run")) throw error;
      const { cause } = error;
      const demand =
        cause instanceof Failure && cause.kind === "sign_in" ? cause : await pool.confirmDemandOn(server, ctx);
      if (!demand) throw error;
      // The call was not run, so it is tried again if it went without a sign-in that the store has.
      if (await signIns.hasNewer(ctx, used))
        throw new Failure("unauthorized", demand.message).toToolError(server, "none");
      await signIns.keepChallenge(ctx, demand);
      const failure = signIns.failureFor(ctx, demand);
      ctx.reportGap({ kind: "sign_in", server, reason: failure.message });
      throw failure.toToolError(server);
    }
  };
  return { ...tool, call };
}
