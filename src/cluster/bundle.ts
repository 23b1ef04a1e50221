import { readFile, rename, writeFile } from "node:fs/promises";
import { extname } from "node:path";
import { fileURLToPath } from "node:url";
import { loadSdk, placesFor, type Sdk } from "./sdk.ts";

const WORKFLOWS = fileURLToPath(new URL(`workflows${extname(import.meta.url)}`, import.meta.url));

/** A bundle works only with the version of the SDK that made it. */
const savedFor = (sdk: Sdk): URL => new URL(`workflows-${sdk.version}.bundle`, import.meta.url);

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
  const partial = new URL(`${savedFor(sdk)}.${process.pid}`);
  await writeFile(partial, await bundle(sdk));
  await rename(partial, savedFor(sdk));
}
