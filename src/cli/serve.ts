import { assemble } from "../belay.ts";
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
  out.line(banner(host, url));
  // Node writes its cache on exit, which a service that is killed never reaches.
  flushCompileCache?.();
  return stopped;
}

async function reload(host: Host): Promise<void> {
  try {
    const { experts, servers } = await host.reload(LOCAL_IDENTITY);
    host.logger.info({ experts, servers }, "reloaded");
  } catch (error) {
    host.logger.error({}, `not reloaded, so the last good state is still served: ${messageOf(error)}`);
  }
}

function banner({ experts: { names }, problems, config, store }: Host, url: string): string {
  const [expert, message] = names.includes("sentinel")
    ? ["sentinel", "How are the disks and memory?"]
    : [names[0], "What can you do?"];
  const headers = ["Content-Type: application/json", ...(config.auth ? ["Authorization: Bearer YOUR_KEY"] : [])];
  const request = [
    `curl -s ${url}/api/v1/experts/${expert}/chat`,
    ...headers.map((header) => `-H '${header}'`),
    `-d '{"message": "${message}"}'`,
  ];
  return [
    `\nBelay is listening on ${url}`,
    `Database: ${store.location}${store.isNew ? " (new and empty)" : ""}`,
    `Experts: ${names.join(", ") || "none; add one to experts/"}`,
    ...problems.map(labelProblem),
    ...(expert ? [`\nTry:\n  ${request.join(" \\\n    ")}\n`] : []),
  ].join("\n");
}
