import { type NetworkSettings, proxyRulesOf, type TlsSettings } from "../net/settings.ts";
import { resolvePath } from "./folders.ts";
import type { VariableSource } from "./variables.ts";

/** Makes the paths under `tls` absolute, and reads `proxy: env` from the project's variables, which include its `.env`. */
export function resolveNetwork(settings: NetworkSettings, { dir, env }: VariableSource): void {
  if (settings.proxy === "env") settings.proxy = proxyRulesOf(env);
  if (settings.tls) settings.tls = resolveTls(settings.tls, dir);
}

export function resolveTls(tls: TlsSettings, dir: string): TlsSettings {
  return Object.fromEntries(Object.entries(tls).map(([key, path]) => [key, path && resolvePath(dir, path)]));
}
