import type { ServerEntry } from "../mcp/settings.ts";
import type { ConfigNode } from "./config-node.ts";
import { type Env, expand, type VariableSource } from "./variables.ts";

const WITH_BACKEND = ["opensearch", "prometheus", "alertmanager"];

/** The variable that holds the address of a bundled server's backend, if it has one. */
export function addressVariable(builtin = ""): string | undefined {
  return WITH_BACKEND.includes(builtin) ? `${builtin.toUpperCase()}_URL` : undefined;
}

/** Whether a written entry is a bundled server whose address comes from a variable that is not set. */
export function lacksAddress(entry: ConfigNode, source: VariableSource): boolean {
  const variable = addressVariable(entry.get("builtin").text);
  if (!variable) return false;
  return expand(entry.get("env", variable), source).unfilled.some(({ code }) => code === "unset_variable");
}

/** Whether an entry is a bundled server that has no `env`, and so takes its settings from the project's variables. */
export function takesProjectVariables({ builtin, env, disabled }: ServerEntry): boolean {
  return addressVariable(builtin) !== undefined && env === undefined && !disabled;
}

/**
 * Gives a bundled server its variables, and switches it off if they hold no address. An entry that has its own `env`
 * inherits nothing, so the credentials of one backend never go to another.
 */
export function withBackendSettings(entry: ServerEntry, projectEnv: Env): ServerEntry {
  const variable = addressVariable(entry.builtin);
  if (!variable || entry.disabled) return entry;
  if (entry.env) return entry.env[variable] === "" ? { ...entry, disabled: true } : entry;
  if (!projectEnv[variable]) return { ...entry, disabled: true };
  const prefix = variable.replace(/URL$/, "");
  const own = Object.entries(projectEnv).flatMap(([name, value]) =>
    name.startsWith(prefix) && value ? [[name, value]] : [],
  );
  return { ...entry, env: Object.fromEntries(own) };
}
