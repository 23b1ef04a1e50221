import { assemble } from "../belay.ts";
import { describeStandIns } from "../config/folders.ts";
import { labelProblem } from "../config/problem.ts";
import { loadProject } from "../config/project.ts";
import { watchProject } from "../config/watch.ts";
import { LOCAL_IDENTITY } from "../core/context.ts";
import { messageOf } from "../core/errors.ts";
import type { Host } from "../host/host.ts";
import { checkExposure } from "../server/listen.ts";
import { flushCompileCache } from "./compile-cache.ts";
import { keepHeapSmall } from "./heap.ts";
import { allowDrain, held, onExit, stopOnSignal } from "./lifetime.ts";
import { type ModelInUse, modelsInUse } from "./models-in-use.ts";
import { recordAddress } from "./service-address.ts";
import { out } from "./terminal.ts";

interface ServeFlags {
  dir: string;
  port?: number;
  host?: string;
  watch?: boolean;
  allowUnauthenticated?: boolean;
}

/** `belay serve`. */
export async function serve({ dir, watch, ...overrides }: ServeFlags): Promise<never> {
  const stopped = stopOnSignal();
  keepHeapSmall();
  // Before any server is started, or any run resumed.
  const { config } = await loadProject({ dir, env: process.env, overrides });
  checkExposure(config);
  allowDrain(() => config.drainMs);
  const { belay, host } = await held(assemble({ dir, ...overrides }), ({ belay }) => belay.close());
  // A reload can change it.
  allowDrain(() => host.config.drainMs);
  // One expert's forgotten promise must not end everyone's runs.
  process.on("unhandledRejection", (error) =>
    host.logger.error({ err: error }, "a promise was rejected, and nothing handled it"),
  );
  const url = await belay.listen();
  const { project } = host;
  onExit(recordAddress(project, url));
  if (watch) onExit(watchProject(project.dir, () => void reload(host)).close);
  const models = modelsInUse(host);
  out.line(banner(host, url, models));
  for (const model of models) void reportModel(model, host);
  // Node writes its cache on exit, which a service that is killed never reaches.
  flushCompileCache?.();
  return stopped;
}

/** Nothing waits for this, and a model that cannot be reached now is still asked when a run needs it. */
async function reportModel({ name, description, check }: ModelInUse, { logger }: Host): Promise<void> {
  logger.info({ model: name }, `model ${name}: ${description}`);
  const problem = await check?.();
  if (!problem) return;
  logger.warn({ model: name }, problem);
  out.line(["yellow", "Warning: "], problem);
}

async function reload(host: Host): Promise<void> {
  try {
    const { experts, servers } = await host.reload(LOCAL_IDENTITY);
    host.logger.info({ experts, servers }, "reloaded");
  } catch (error) {
    host.logger.error({}, `not reloaded, so the last good state is still served: ${messageOf(error)}`);
  }
}

function banner(
  { experts: { names }, problems, config, store, project }: Host,
  url: string,
  models: ModelInUse[],
): string {
  const [expert, message] = names.includes("sentinel")
    ? ["sentinel", "How are the disks and memory?"]
    : [names[0], "What can you do?"];
  const headers = ["Content-Type: application/json", ...(config.auth ? ["Authorization: Bearer YOUR_KEY"] : [])];
  const request = [
    `curl -s ${url}/api/v1/experts/${expert}/chat`,
    ...headers.map((header) => `-H '${header}'`),
    `-d '{"message": "${message}"}'`,
  ];
  const standIns = describeStandIns(project.dir);
  return [
    `\nBelay is listening on ${url}`,
    `Database: ${store.location}${store.isNew ? " (new and empty)" : ""}`,
    ...(standIns ? [`Project: ${standIns}`] : []),
    ...models.map(({ name, description }) => `Model ${name}: ${description}`),
    `Experts: ${names.join(", ") || "none; add one to experts/"}`,
    ...problems.map(labelProblem),
    ...(expert ? [`\nTry:\n  ${request.join(" \\\n    ")}\n`] : []),
  ].join("\n");
}
