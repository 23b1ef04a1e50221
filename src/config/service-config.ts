import { join } from "node:path";
import { isObject } from "../util/json.ts";
import { type Document, readDocument } from "./document.ts";
import { resolvePath } from "./folders.ts";
import { valueAt } from "./lenient.ts";
import { errorFrom, type Locator, orThrow, type Path, type Problem, problemAt } from "./problem.ts";
import { type BelayConfig, type ConfigOverrides, configSchema, EMPTY_AUTH } from "./settings.ts";
import { check } from "./validate.ts";
import { type Env, expand, type Scope, unfilledProblems } from "./variables.ts";

/** The variables that stand for a key of `belay.yaml`. */
const VARIABLES: Record<string, string> = {
  BELAY_HOST: "host",
  BELAY_PORT: "port",
  BELAY_ALLOWED_HOSTS: "allowedHosts",
  BELAY_ALLOW_UNAUTHENTICATED: "allowUnauthenticated",
  BELAY_DATABASE_URL: "database",
  BELAY_SECRET_KEY: "secretKey",
  BELAY_LOG_LEVEL: "logLevel",
  BELAY_TEMPORAL_ADDRESS: "temporal.address",
  BELAY_TEMPORAL_NAMESPACE: "temporal.namespace",
  BELAY_TEMPORAL_TASK_QUEUE: "temporal.taskQueue",
  BELAY_TEMPORAL_API_KEY: "temporal.apiKey",
  BELAY_TEMPORAL_TLS: "temporal.tls",
};

type Layer = Pick<Document, "value" | "locate">;

/**
 * Lays the environment over `belay.yaml`, and `overrides` over both. `files` are the names in the project folder.
 * What is doubtful in the file is added to `warnings`. `locate` finds where a setting was given.
 */
export async function loadConfig(
  files: string[],
  scope: Scope,
  overrides: ConfigOverrides = {},
  warnings: Problem[] = [],
): Promise<{ config: BelayConfig; locate: Locator }> {
  const file = await readConfigFile(files, scope.dir, warnings);
  const above = [...environmentLayers(scope.env), { value: overrides, locate: () => ({ file: "options" }) }];
  const overriding = (path: Path): Layer | undefined =>
    above.findLast((layer) => valueAt(layer.value, path) !== undefined);

  const { value, unfilled } = expand(file.value, scope);
  const problems = unfilledProblems(
    unfilled.filter(({ path }) => !overriding(path)),
    file.locate,
  );
  const merged = above.reduce((below, layer) => merge(below, layer.value), value);
  // Leniency reads a key with nothing under it as left out, which here would open the service to all.
  const bareAuth = isObject(merged) && Object.keys(merged).find((key) => key.trim() === "auth" && !merged[key]);
  if (bareAuth) problems.push(problemAt(file.locate([bareAuth]), `auth ${EMPTY_AUTH}`));
  if (problems.length > 0) throw errorFrom("invalid_config", problems);

  const locate: Locator = (path) => {
    const inFile = valueAt(value, path);
    const layer = isObject(inFile) ? undefined : overriding(path);
    const parent = inFile === undefined && !layer && path.length > 1;
    return parent ? { ...locate(path.slice(0, -1)), spelling: undefined } : (layer ?? file).locate(path);
  };
  const config = orThrow("invalid_config", check(configSchema, merged, locate));
  const isPath = !/^([a-z][a-z\d+]+:|:memory:$)/i.test(config.database);
  return { config: isPath ? { ...config, database: resolvePath(scope.dir, config.database) } : config, locate };
}

async function readConfigFile(files: string[], dir: string, warnings: Problem[]): Promise<Layer> {
  // Near misses count, since to overlook the file would be to start without its authentication.
  const found = files.filter((name) => /^belay\.(ya?ml|jsonc?)(\.txt|\.ya?ml)?$/i.test(name.trim()));
  const [file, other] = found;
  if (file === undefined) return { value: {}, locate: () => ({ file: "belay.yaml" }) };
  if (other !== undefined) throw errorFrom("invalid_config", [problemAt({ file }, `${other} exists too; keep one`)]);
  if (/\.txt\s*$/i.test(file)) throw errorFrom("invalid_config", [problemAt({ file }, "rename it to belay.yaml")]);
  const {
    value,
    locate,
    repeats,
    warnings: doubts,
  } = orThrow("invalid_config", await readDocument(join(dir, file), file));
  if (repeats.length > 0) throw errorFrom("invalid_config", repeats);
  warnings.push(...doubts);
  if (value === null || isObject(value)) return { value: withoutSchemaKey(value ?? {}), locate };
  throw errorFrom("invalid_config", [problemAt(locate([]), 'must be made of "key: value" lines, with the space')]);
}

function withoutSchemaKey({ $schema: _forEditors, ...settings }: Record<string, unknown>): Record<string, unknown> {
  return settings;
}

function environmentLayers(env: Env): Layer[] {
  return Object.entries(VARIABLES).flatMap(([name, key]) => {
    const text = env[name]?.trim();
    // Kubernetes sets BELAY_PORT=tcp://... in every pod beside a Service named "belay".
    if (!text || (key === "port" && text.startsWith("tcp://"))) return [];
    const setting = key === "allowedHosts" ? text.split(/[\s,]+/).filter(Boolean) : text;
    const value = key.split(".").reduceRight<unknown>((inner, step) => ({ [step]: inner }), setting);
    return [{ value, locate: () => ({ file: name }) }];
  });
}

function merge(below: unknown, above: unknown): unknown {
  if (!isObject(above)) return above ?? below;
  const base = isObject(below) ? below : {};
  const changed = Object.entries(above).filter(([, value]) => value !== undefined);
  return { ...base, ...Object.fromEntries(changed.map(([key, value]) => [key, merge(base[key], value)])) };
}
