import { createRequire } from "node:module";
import { BelayError } from "../core/errors.ts";
import { packagePath } from "../util/manifest.ts";

/** Where a checkout of Belay, and its image, keep the packages. */
const IN_CHECKOUT = packagePath("deploy/temporal");

export interface Sdk {
  worker: typeof import("@temporalio/worker");
  client: typeof import("@temporalio/client");
  activity: typeof import("@temporalio/activity");
  version: string;
  /** The `node_modules` folders in which its other packages are found. */
  folders: string[];
}

/** Temporal's SDK, from the first of `places` that has it. The worker package brings the others, in its own version. */
export function loadSdk(places: string[]): Sdk {
  let entry: string;
  try {
    entry = createRequire(import.meta.url).resolve("@temporalio/worker", { paths: places });
  } catch {
    throw new BelayError(
      "invalid_config",
      'BELAY_TEMPORAL_ADDRESS needs Temporal\'s SDK, which is not installed. Run "npm install @temporalio/worker" in ' +
        'your project, or "npm ci --prefix deploy/temporal" in a checkout of Belay.',
    );
  }
  const require = createRequire(entry);
  return {
    worker: require(entry),
    client: require("@temporalio/client"),
    activity: require("@temporalio/activity"),
    version: require("../package.json").version,
    folders: require.resolve.paths("@temporalio/workflow") ?? [],
  };
}

/** Loads the SDK from beside Belay, from Belay's checkout, or from the project's folder. */
export function placesFor(dir: string): string[] {
  return [packagePath(), IN_CHECKOUT, dir];
}
