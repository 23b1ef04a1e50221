import { readFile, rename, writeFile } from "node:fs/promises";
import { packagePath } from "../util/manifest.ts";
import { loadSdk, placesFor, type Sdk } from "./sdk.ts";

const WORKFLOWS = packagePath("dist/cluster/workflows.js");

/** A bundle works only with the version of the SDK that made it. */
const savedFor = (sdk: Sdk): string => packagePath(`dist/cluster/workflows-${sdk.version}.bundle`);

let bundled: Promise<string> | undefined;

async function bundle({ worker, folders }: Sdk): Promise<string> {
  const { code } = await worker.bundleWorkflowCode({
    workflowsPath: WORKFLOWS,
    logger: new worker.DefaultLogger("ERROR"),
    webpackConfigHook: <Config extends { resolve?: { modules?: string[] } }>(config: Config): Config => {
      config.resolve?.modules?.push(...folders);
      return config;
    },
  });
  return code;
}

/** The workflows in the form that a worker runs: as `saveBundle` left them, or else bundled now, which takes seconds. */
export function workflowBundle(sdk: Sdk): Promise<string> {
  bundled ??= readFile(savedFor(sdk), "utf8").catch(() => bundle(sdk));
  return bundled;
}

/** Saves the bundle while an image is built, so that a replica need not make it as it starts. */
export async function saveBundle(): Promise<void> {
  const sdk = loadSdk(placesFor("."));
  // A replica that starts meanwhile must not read half a file.
  const partial = `${savedFor(sdk)}.${process.pid}`;
  await writeFile(partial, await bundle(sdk));
  await rename(partial, savedFor(sdk));
}
