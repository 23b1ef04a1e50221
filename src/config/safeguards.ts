import type { Path } from "./problem.ts";

/** How the paths end whose absence allows more than their presence, in any file and in any tool's settings. */
const SAFEGUARDS = [
  // Who may.
  "tenants roles disabled oidc.tenant",
  // What is offered.
  "tools.include tools.exclude mcp.allowed mcp.excluded hosts allow deny filter extensions",
  // What asks first, or is never sent twice.
  "approval approval.role approval.expiresInMs approverRole approvalExpiresMs readOnly safe",
  // What keeps callers apart.
  "inject inject.* injectRequired isolate perTenant perTenant.*.clientId",
  // What confines a command, a connection or the data.
  "sandbox temporal.tls retention.days",
].flatMap((line) => line.split(" ").map((ending) => ending.split(".")));

/** Maps whose keys are names of the user's own. */
const NAMED = ["env", "headers", "extraBody", "experts", "models", "overrides", "perTenant"];

/** Whether to leave out the key at `path` would switch a restriction off. Such a key may not be blank. */
export function isSafeguard(path: Path): boolean {
  const keys = path.map((key) => String(key).trim());
  // The roles of an API key grant, and do not restrict.
  if (keys.includes("apiKeys") || NAMED.includes(keys.at(-2) ?? "")) return false;
  return SAFEGUARDS.some((ending) => ending.every((key, i) => key === "*" || key === keys.at(i - ending.length)));
}
