import { isUnwinding, type RunContext } from "../../core/context.ts";
import { MODEL_CALLS, Port } from "../../core/ports.ts";

/** At a first attempt, `report` takes the news that the request was too long. At the second, `share` is how much fits. */
export const OVERFLOW: Port<{ report?(share: number): void; share?: number }> = new Port();

/**
 * Runs a step that builds a reasoner's request and sends it. If the server finds the request too long, the step runs
 * once more and then compacts it. This is how a thread is summarised when its model's window is not known.
 */
export async function retryOnOverflow<T>(ctx: RunContext, step: (ctx: RunContext) => Promise<T>): Promise<T> {
  let share: number | undefined;
  const report = (fits: number): void => {
    share = fits;
  };
  try {
    const result = await step(OVERFLOW.addTo(ctx, { report }));
    if (share === undefined) return result;
    // Middleware has answered in place of the model. If that stood, the thread would stay too long for good.
    MODEL_CALLS.of(ctx).stream({ type: "text.reset" });
  } catch (error) {
    if (share === undefined || isUnwinding(error)) throw error;
  }
  return step(OVERFLOW.addTo(ctx, { share }));
}
