import { assemble, type BelayOptions } from "../belay.ts";
import type { Project } from "../config/project.ts";
import { hasCode } from "../core/errors.ts";
import { allowDrain, held } from "./lifetime.ts";

/**
 * Does the project's service's work in this process, or says why it cannot. It never joins a cluster, where it would be
 * handed other people's runs for as long as it lasts.
 */
export async function startInProcess(
  { dir, config }: Project,
  options: Pick<BelayOptions, "logger" | "database"> = {},
): Promise<Awaited<ReturnType<typeof assemble>> | { refusal: string }> {
  if (config.temporal) return { refusal: "this project's runs belong to its replicas" };
  allowDrain(() => config.drainMs);
  return held(assemble({ dir, ...options }, { briefly: true }), ({ belay }) => belay.close()).catch(
    (error: unknown) => {
      if (hasCode(error, "store_locked")) return { refusal: "another Belay process holds this project's database" };
      throw error;
    },
  );
}
