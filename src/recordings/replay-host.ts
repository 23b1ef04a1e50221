import * as zod from "zod";
import type { AgentFlow, ExpertClass } from "../agents/agent-flow.ts";
import { within } from "../config/folders.ts";
import { resolveModel } from "../config/models.ts";
import { loadProject, type Project } from "../config/project.ts";
import { type Logger, silentLogger } from "../core/logger.ts";
import type { Middleware } from "../core/middleware.ts";
import type { Model } from "../core/model.ts";
import { Host } from "../host/host.ts";
import * as library from "../library.ts";
import type { ServerEntry } from "../mcp/settings.ts";
import { getModel } from "../models/get-model.ts";
import { SafeLogger } from "../safe-logger.ts";
import { openStore } from "../store/open-store.ts";
import { testMcpServer } from "../testing/mcp-server.ts";
import { scriptedModel } from "../testing/scripted-model.ts";

export interface ReplayOptions {
  /** The project folder; the current one if not given. */
  dir?: string;
  /** `process.env` if not given. */
  env?: Readonly<Record<string, string | undefined>>;
  /** Beside those in the project's `experts/`, and in place of the packaged ones. */
  experts?: readonly (ExpertClass | AgentFlow)[];
  /** Beside those in `mcp-config/`. None of them is contacted. */
  mcpServers?: Record<string, ServerEntry>;
  /** Takes the place of every expert's model: a name under `models`, a model id, or a model. */
  model?: string | Model;
  /** Gets what the service would log, such as a fault in an expert's code with its file and line. */
  logger?: Logger;
}

const MODULES = {
  belay: { ...library },
  "belay/tools": () => import("../tools.ts"),
  "belay/testing": { scriptedModel, testMcpServer },
  zod,
};

export async function projectFor({
  dir = ".",
  env = process.env,
  experts,
  mcpServers,
}: ReplayOptions): Promise<Project> {
  const project = await loadProject({ dir, env, servers: mcpServers });
  return { ...project, expertFiles: project.expertFiles.filter((file) => !experts || within(project.dir, file)) };
}

export function modelOf({ config, env }: Project, model: string | Model): Model {
  return typeof model === "string" ? getModel(resolveModel(config, env, model)) : model;
}

/**
 * Gives `work` the project's experts on a store in memory. This is a bare host, and so it has none of what the service
 * puts around one: no routes, cluster, triggers, notifiers or traces.
 */
export async function withReplayHost<T>(
  project: Project,
  options: ReplayOptions & { middleware: Middleware[] },
  work: (host: Host) => Promise<T>,
): Promise<T> {
  const model = options.model === undefined ? undefined : modelOf(project, options.model);
  // An expert may make its model by itself, and then never asks the host for one.
  const replacing: Middleware[] = model
    ? [{ keepsText: true, model: (call, _ctx, next) => next({ ...call, model }) }]
    : [];
  const store = await openStore({ file: ":memory:" });
  const host = new Host({
    project,
    readProject: async () => project,
    store,
    logger: options.logger ? new SafeLogger(options.logger, project) : silentLogger,
    modules: async () => MODULES,
    experts: options.experts,
    model,
    replacesAllModels: true,
    middleware: [...options.middleware, ...replacing],
  });
  try {
    await host.start();
    return await work(host);
  } finally {
    await host.close().finally(() => store.close());
  }
}
