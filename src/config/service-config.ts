import { join } from "node:path";
import type { Problem } from "../core/problem.ts";
import { isObject } from "../util/json.ts";
import { ConfigNode } from "./config-node.ts";
import { readDocument } from "./document.ts";
import { isConfigFile, resolvePath } from "./folders.ts";
import { valueAt } from "./lenient.ts";
import { resolveNetwork, resolveTls } from "./network.ts";
import { ConfigError, failAt, type Locator, type Path } from "./problem.ts";
import { type BelayConfig, type ConfigOverrides, configSchema } from "./settings.ts";
import { validate } from "./validate.ts";
import { type Env, expandAll, usualForms, type VariableSource } from "./variables.ts";

/** The variables that stand for a key of `belay.yaml`. */
export const VARIABLES: Record<string, string> = {
  BELAY_HOST: "host",
  BELAY_PORT: "port",
  BELAY_PUBLIC_URL: "publicUrl",
  BELAY_ALLOWED_HOSTS: "allowedHosts",
  BELAY_ALLOW_UNAUTHENTICATED: "allowUnauthenticated",
  BELAY_DATABASE_URL: "database",
  BELAY_SECRET_KEY: "secretKey",
  BELAY_LOG_LEVEL: "logLevel",
  BELAY_DRAIN_MS: "drainMs",
  BELAY_TEMPORAL_ADDRESS: "temporal.address",
  BELAY_TEMPORAL_NAMESPACE: "temporal.namespace",
  BELAY_TEMPORAL_TASK_QUEUE: "temporal.taskQueue",
  BELAY_TEMPORAL_API_KEY: "temporal.apiKey",
  BELAY_TEMPORAL_TLS: "temporal.tls",
};

/**
 * Lays the environment over `belay.yaml`, and `overrides` over both. `files` are the names in the project folder.
 * The `locate` that it gives finds where a setting came from.
 */
export async function loadConfig(
  files: string[],
  source: VariableSource,
  overrides: ConfigOverrides = {},
): Promise<{ config: BelayConfig; locate: Locator; warnings: Problem[] }> {
  const { root, warnings } = await readConfigFile(files, source.dir);
  const layers = [...environmentLayers(source.env), new ConfigNode(overrides, () => ({ file: "options" }))];
  const overriding = (path: Path): ConfigNode | undefined =>
    layers.findLast((layer) => valueAt(layer.value, path) !== undefined);
  // A value that is overridden does not need its variables.
  const value = expandAll(root, source, (keys, { path }) => (overriding(path) ? [] : usualForms(keys)));
  const merged = layers.reduce((below, layer) => merge(below, layer.value), value);

  const locate: Locator = (path) => {
    const inFile = valueAt(value, path);
    const layer = isObject(inFile) ? undefined : overriding(path);
    const parent = inFile === undefined && !layer && path.length > 1;
    return parent ? { ...locate(path.slice(0, -1)), spelling: undefined } : (layer ?? root).locate(path);
  };
  const config = validate(configSchema, merged, { locate });
  const isOnCall = Object.keys({ ...config.triggers, ...config.notifiers }).length > 0;
  if (isOnCall) await (await import("./check-on-call.ts")).checkOnCall(config, locate);
  const isPath = !/^([a-z][a-z\d+]+:|:memory:$)/i.test(config.database);
  if (isPath) config.database = resolvePath(source.dir, config.database);
  resolveNetworks(config, source);
  return { config, locate, warnings };
}

function resolveNetworks({ models, notifiers, temporal }: BelayConfig, source: VariableSource): void {
  const allModels = Object.values(models).flatMap((model) => (model.fallback ? [model, model.fallback] : model));
  for (const settings of [...allModels, ...Object.values(notifiers)]) resolveNetwork(settings, source);
  if (typeof temporal?.tls === "object") temporal.tls = resolveTls(temporal.tls, source.dir);
}

async function readConfigFile(files: string[], dir: string): Promise<{ root: ConfigNode; warnings: Problem[] }> {
  const [file, other] = files.filter(isConfigFile);
  if (file === undefined) return { root: new ConfigNode({}, () => ({ file: "belay.yaml" })), warnings: [] };
  if (other !== undefined) failAt({ file }, "duplicate", `${other} exists too; keep one`);
  if (/\.txt\s*$/i.test(file)) failAt({ file }, "unreadable", "rename it to belay.yaml");
  const { root, warnings } = await readDocument(join(dir, file), file);
  const duplicates = warnings.filter(({ code }) => code === "duplicate");
  if (duplicates.length > 0) throw new ConfigError(duplicates);
  if (root.value === null || isObject(root.value)) return { root, warnings };
  failAt(root.place, "syntax", 'must be made of "key: value" lines, with the space');
}

function environmentLayers(env: Env): ConfigNode[] {
  return Object.entries(VARIABLES).flatMap(([name, key]) => {
    const text = env[name]?.trim();
    // Kubernetes sets BELAY_PORT=tcp://... in every pod beside a Service named "belay".
    if (!text || (key === "port" && text.startsWith("tcp://"))) return [];
    const setting = key === "allowedHosts" ? text.split(/[\s,]+/).filter(Boolean) : text;
    const value = key.split(".").reduceRight<unknown>((inner, step) => ({ [step]: inner }), setting);
    return [new ConfigNode(value, () => ({ file: name }))];
  });
}

function merge(below: unknown, above: unknown): unknown {
  if (!isObject(above)) return above ?? below ?? null;
  const base = isObject(below) ? below : {};
  const changed = Object.entries(above).filter(([, value]) => value !== undefined);
  return { ...base, ...Object.fromEntries(changed.map(([key, value]) => [key, merge(base[key], value)])) };
}
